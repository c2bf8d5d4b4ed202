//! What every Adsl process shares on the network: the token, TLS and metrics.

mod causes;
mod client;
mod metrics;
mod opaque;
mod server;
mod token;

pub use client::{ClientFlags, Connection};
pub use opaque::{Opaque, opaque};
pub(crate) use server::FRAME;
pub use server::{Listener, ServerFlags};
pub use token::Token;
