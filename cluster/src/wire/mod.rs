//! What travels between a coordinator and its workers: Flight messages, and the plan in Ballista's tasks.

mod messages;
mod plan;

pub(crate) use self::messages::{Call, HEARTBEAT, LARGEST_MESSAGE, RequestId, VERSION, receive_batches, send_batches};
pub(crate) use self::plan::{ShardsExec, codec};
