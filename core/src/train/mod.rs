//! Training: shards, the steps of a round, the merge of a round's deltas, and the finish.

mod batch;
mod blame;
mod descent;
mod factor;
mod finish;
mod local;
mod merge;
mod objective;
mod optimizer;
mod paths;
mod plan;
mod shard;
mod state;
mod task;
mod tile;
mod transfer;

pub use batch::{Batch, Reached, TileData};
pub use blame::Fault;
pub use descent::Descent;
pub use factor::rank_one;
pub use finish::Finish;
pub use objective::Objective;
pub use plan::{Plan, Workload};
pub use shard::{Lookup, RoundBatches, RowLayout, Shard, StagedColumn};
pub use state::{Change, Delta, ParameterRows, State, Sums, Trained};
pub use task::{NotFinite, ShardTask, Task};
pub use transfer::block_stride;
