//! The threads and the loaded tables of one call on a job.

use std::num::NonZeroUsize;
use std::sync::Arc;

use adsl_engine::dispatch::Dispatcher;
use adsl_engine::executor::Executor;
use adsl_engine::{Engine, Progress, Result};
use adsl_planner::error::Context;
use bytesize::ByteSize;
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::call::Call;
use crate::job::Source;
use crate::tables::Rows;

/// `adsl._job.Work`.
#[derive(FromPyObject)]
pub struct Work(Source, Vec<(String, Rows)>, Option<NonZeroUsize>, Option<String>, String);

pub struct Session {
    pub dispatcher: Arc<Dispatcher>,
    pub on_progress: Arc<dyn Fn(&Progress) + Send + Sync>,
    pub runtime: Runtime,
    executor: Executor,
}

impl Session {
    pub fn new(call: &Call, Work(source, tables, threads, memory, device): Work) -> Result<Self> {
        let (job, model) = source.check(tables)?;
        let memory =
            memory.map(|size| size.parse::<ByteSize>().or_invalid("`memory` is a size, as in \"2GiB\"")).transpose()?;
        let executor = Executor::new(threads, memory.map(|size| size.as_u64() as usize), device.parse()?)?;
        let dispatcher = Arc::new(Dispatcher::new(Box::new(executor.clone()), call.cancellation.clone(), job, model));
        Ok(Self { dispatcher, on_progress: call.on_progress(), runtime: adsl_planner::threads::runtime(1)?, executor })
    }

    pub fn engine(&self) -> Engine {
        Engine::on(self.executor.clone(), self.dispatcher.clone(), self.on_progress.clone())
    }
}

impl Drop for Session {
    /// Waits for any work that was abandoned. It reads Python's buffers, so it must end before the interpreter does.
    fn drop(&mut self) {
        drop(self.runtime.block_on(self.executor.clear()));
    }
}
