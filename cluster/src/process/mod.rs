//! What both programs have in common: logs, the flags for threads and memory, and the signal to stop.

mod logs;
mod resources;
mod signal;

pub use self::logs::LogFlags;
pub use self::resources::ResourceFlags;
pub use self::signal::stop_signal;
