//! How much of the machine a process may use.

use std::num::NonZeroUsize;

use adsl_planner::error::{Context, Result};
use bytesize::ByteSize;

use crate::workshop::Workshop;

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Resources {
    /// How many threads compute [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How much memory the job's SQL, its crosses and its shards may use before they spill to TMPDIR, as in 2GiB
    /// [default: three quarters of the machine's, or of the container's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

impl Resources {
    /// Starts the process's compute threads, and returns their number. Call it once.
    pub fn start_threads(&self) -> Result<usize> {
        let threads = self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().or_fault("cannot start the threads")?;
        Ok(threads)
    }

    pub fn memory(&self) -> Option<usize> {
        let default = || {
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            let bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
            (bytes > 0).then_some(bytes / 4 * 3)
        };
        self.memory.map(|size| size.as_u64()).or_else(default).map(|bytes| bytes as usize)
    }

    /// Starts the threads, for a workshop that reads its sources on the current runtime.
    pub fn workshop(&self) -> Result<Workshop> {
        Ok(Workshop::new(tokio::runtime::Handle::current(), self.start_threads()?, self.memory()))
    }
}
