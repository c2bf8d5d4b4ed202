//! What a dispatcher asks of its executors, and what it gets back. It is the same in one process as in a cluster.

mod reply;
mod request;

pub use self::reply::{Attachments, Part, Reply, Usage};
pub(crate) use self::reply::{ErrorNotes, Progressed, RowFindings, Staged, in_order};
pub(crate) use self::request::{Assignment, Digest, Evaluation, Operation, Position, Saved};
pub use self::request::{FitSummary, Request};
