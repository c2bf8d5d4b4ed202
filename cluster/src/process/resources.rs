//! How much of the machine a process may use.

use std::num::NonZeroUsize;

use adsl_engine::executor::Executor;
use adsl_engine::{Builder, Device};
use adsl_planner::error::Result;
use adsl_planner::memory::MemoryBudget;
use bytesize::ByteSize;

use super::allocator::keep_freed_pages;
use super::scheduling::prefer_long_turns;

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct ResourceFlags {
    /// How many threads compute [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How much memory to use, as in 2GiB. Facts, shards and SQL spill to TMPDIR beyond it [default: three quarters of
    /// the machine's, or of the container's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// What runs the epochs: cpu, or cuda for an NVIDIA GPU. The results are the same
    #[arg(long, value_name = "DEVICE", default_value = "cpu")]
    pub device: Device,
}

impl ResourceFlags {
    /// For the whole process.
    pub fn tune_allocator(&self) {
        keep_freed_pages(MemoryBudget::or_default(self.memory()).limit());
    }

    pub fn executor(&self) -> Result<Executor> {
        Executor::new(self.threads, self.memory(), self.device)
    }

    /// A worker's machine may have other workers, or other work.
    pub fn worker_executor(&self) -> Result<Executor> {
        self.executor().inspect(|executor| executor.on_each_thread(prefer_long_turns))
    }

    pub fn memory(&self) -> Option<usize> {
        self.memory.map(|size| size.as_u64() as usize)
    }

    pub fn apply(&self, engine: Builder) -> Builder {
        let engine = engine.threads(self.threads.map_or(0, NonZeroUsize::get)).device(self.device);
        match self.memory() {
            Some(bytes) => engine.memory(bytes),
            None => engine,
        }
    }
}
