//! The seam between what a shard computes and what carries the work to it.

use adsl_planner::error::Result;
use arrow::array::RecordBatch;

/// Runs a task on one shard. It blocks, and it is deterministic, so that running it twice is harmless.
pub trait Runner: Send + Sync {
    /// All batches of the reply share one schema.
    fn run(&self, task: &[u8], shard: u32, coordinator: &dyn Link) -> Result<Vec<RecordBatch>>;
}

/// What a running shard may ask of the coordinator: given row numbers, say, those rows' parameters.
pub trait Link: Sync {
    /// All batches of the answer share one schema.
    fn fetch(&self, request: RecordBatch) -> Result<Vec<RecordBatch>>;
}
