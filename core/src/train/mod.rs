//! Training: shards, the steps of a round, the merge of a round's deltas, and the finish.

mod batch;
mod blame;
mod factor;
mod feed;
mod finish;
mod objective;
mod optimizer;
mod paths;
mod plan;
mod round;
mod shard;
mod state;
mod transfer;
mod working;

pub use batch::{Batch, Reached, TileData};
pub use blame::Fault;
pub use factor::rank_one;
pub use finish::Finish;
pub use objective::{Objective, Trained};
pub use plan::{Plan, Workload};
pub use round::{NotFinite, Task, Visit};
pub use shard::{Feed, Lookup, Part, Placement, Shard};
pub use state::{Cells, Change, Delta, State, Sums};
pub use transfer::block_stride;
