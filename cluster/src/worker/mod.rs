//! A worker in a cluster: a Ballista executor that dials its coordinator, and exchanges rows with its team.
//!
//! Ballista's own executor process listens for tasks on a port that takes neither a token nor TLS. Here the worker
//! holds one Flight call open instead, down which the scheduler's tasks come, and up which their statuses go. The
//! call is also the worker's lease: when it ends, both sides know at once.

mod ballista;
mod client;
mod handler;
mod links;
mod mailboxes;
mod port;
mod session;

pub use handler::Handler;
pub use port::PortFlags;
pub use session::Worker;
