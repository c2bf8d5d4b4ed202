//! What both programs have in common: logs, the flags for threads and memory, and the signal to stop.

#[allow(unsafe_code)]
mod allocator;
mod logs;
mod resources;
mod runtime;
#[allow(unsafe_code)]
mod scheduling;
mod signal;

pub use self::logs::LogFlags;
pub use self::resources::ResourceFlags;
pub use self::runtime::stop_in_background;
pub use self::signal::{catch_file_size_limit, stop_signal};
