//! The seam between what a shard computes and what carries the work to it.

use std::time::Instant;

use adsl_planner::error::Result;
use arrow::array::RecordBatch;

/// Runs a task on some shards. It blocks, and each shard's reply depends on the task alone, so that running it twice,
/// or in other company, is harmless.
pub trait Runner: Send + Sync {
    /// Gives one reply for each shard. A worker's shards come together, so that one fetch can serve them all.
    fn run(&self, task: &[u8], shards: &[u32], coordinator: &dyn Link) -> Result<Vec<Reply>>;

    /// Frees whatever was kept for further tasks, as none is expected.
    fn rest(&self) {}
}

pub struct Reply {
    /// All of one schema.
    pub batches: Vec<RecordBatch>,
    pub seconds: f64,
}

impl Reply {
    pub fn timed(work: impl FnOnce() -> Result<Vec<RecordBatch>>) -> Result<Self> {
        let started = Instant::now();
        Ok(Self { batches: work()?, seconds: started.elapsed().as_secs_f64() })
    }
}

/// What a running shard may ask of the coordinator: given row numbers, say, those rows' parameters.
pub trait Link: Sync {
    /// All batches of the answer share one schema.
    fn fetch(&self, request: RecordBatch) -> Result<Vec<RecordBatch>>;
}
