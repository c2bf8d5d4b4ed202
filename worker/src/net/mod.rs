//! What every Adsl process shares on the network: the token, TLS, metrics and logs.

mod client;
mod logs;
mod metrics;
mod server;
mod token;

pub use client::{ClientFlags, Connection};
pub use logs::LogFlags;
pub use server::{Listener, ServerFlags};
pub use token::Token;

/// An error with all of its causes, as transport errors keep the useful part at the bottom.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut messages: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
