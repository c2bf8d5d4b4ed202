//! Training: shards, the steps of a round, the merge of a round's deltas, and the finish.

mod assembly;
mod batch;
mod blame;
mod descent;
mod device;
mod factor;
mod finish;
mod inlining;
mod kinks;
mod local;
mod merge;
mod objective;
mod optimizer;
mod pass;
mod paths;
mod plan;
mod runner;
mod segment;
mod shape;
mod shard;
mod slots;
mod speculation;
mod state;
mod task;
mod tile;
mod transfer;
mod uniformity;

pub use assembly::{Hessian, Pattern};
pub use batch::{Batch, Reached, TileData};
pub use blame::Fault;
pub use descent::{Descent, Outcome, Step, Verdict};
pub use device::{DeviceProgram, DeviceRound};
pub use factor::rank_one;
pub use finish::{Finish, Halt, Layout, Passes, Problem, Segment, StandardErrors, Status, Sums};
pub use merge::{Branch, Change, Merge, children, cover};
pub use objective::Objective;
pub use optimizer::is_at_full_speed;
pub use pass::Pass;
pub use plan::{Plan, Workload, even_batch};
pub use shape::{Role, Shape};
pub use shard::{BlockLayout, Lookup, ReachedRows, ShardRound, StagedColumn};
pub use state::{Delta, Row, Trained};
pub use task::{NotFinite, PassOrder, ShardTask, Start, Steps, Task};

pub use crate::kernel::wide::{block_stride, is_wide};
