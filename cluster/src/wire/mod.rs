//! What travels between the processes of a cluster: Flight calls, their messages, and the plan in Ballista's tasks.

mod body;
mod calls;
mod frames;
mod plan;
mod service;

pub(crate) use self::body::Frames;
pub(crate) use self::calls::{Call, HEARTBEAT, Member, Order, Outcome, Sequence, Task, Team, VERSION, not_served};
pub(crate) use self::frames::{Assembler, frames, receive_chunks, receive_message};
pub(crate) use self::plan::{TaskExec, codec};
pub(crate) use self::service::{Answer, Calls, routes};
