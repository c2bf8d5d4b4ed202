//! Answers requests on threads of its own: in the process that asks, or in a cluster's worker.

mod fit_cache;
mod operations;

use std::any::Any;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use adsl_core::kernel::Simd;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::memory::MemoryBudget;
use adsl_planner::peers::Peers;
use adsl_planner::source::limits::STACK_BYTES;
use adsl_planner::threads::inherit_logs;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

pub(crate) use self::fit_cache::{FitCache, LoadedJob};
use crate::gpu::{Device, Gpu};
use crate::protocol::{Attachments, Reply, Request};

#[derive(Clone)]
pub struct Executor {
    threads: Arc<ThreadPool>,
    /// Whoever holds it has all the threads, so new work waits for any that was abandoned.
    cache: Arc<Mutex<FitCache>>,
    alone: Arc<Peers>,
    memory: usize,
}

impl Executor {
    /// By default there is a thread for each core, and three quarters of the memory. What does not fit goes to disk.
    pub fn new(threads: Option<NonZeroUsize>, memory: Option<usize>, device: Device) -> Result<Self> {
        log_instruction_set();
        let gpu = (device == Device::Cuda).then(Gpu::open).transpose()?.map(Arc::new);
        let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
        let inherit_logs = inherit_logs();
        let pool = pool.start_handler(move |_| inherit_logs()).build().or_fault("cannot start the threads")?;
        let budget = MemoryBudget::or_default(memory);
        let (memory, cache) = (budget.limit(), Arc::new(Mutex::new(FitCache::new(budget, gpu))));
        Ok(Self { threads: Arc::new(pool), cache, alone: Arc::new(Peers::alone()), memory })
    }

    pub fn on_each_thread(&self, work: impl Fn() + Sync) {
        self.threads.broadcast(|_| work());
    }

    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory
    }

    /// The team that has no other member.
    pub(crate) fn alone(&self) -> Arc<Peers> {
        self.alone.clone()
    }

    /// Answers a request together with `peers`. What it keeps serves only further requests with those very peers.
    pub async fn execute(
        &self,
        request: Request,
        peers: Arc<Peers>,
        attachments: Arc<dyn Attachments>,
    ) -> Result<Reply> {
        self.compute(move |cache, abandoned| {
            peers.work_until(abandoned.clone());
            let job = cache.job(&request.assignment, peers).map_err(|error| match error {
                Error::Invalid(cause) if request.digest.is_some() => Error::Invalid(format!(
                    "the tables were loaded once in this run, but not again for a new team, so a source may have changed: {cause}"
                )),
                other => other,
            })?;
            operations::execute(job, &request, &*attachments)
        })
        .await
    }

    /// Frees the tables and the shards, as no further request is expected.
    pub async fn clear(&self) -> Result<()> {
        self.compute(|cache, _| {
            cache.clear();
            Ok(())
        })
        .await
    }

    /// Does `work` on the threads, when its turn comes. Its token is cancelled if the future is dropped.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut FitCache, &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut cache = self.cache.clone().lock_owned().await;
        let (abandoned, (sender, outcome)) = (CancellationToken::new(), oneshot::channel());
        let _cancel_on_drop = abandoned.clone().drop_guard();
        self.threads.spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut cache, &abandoned))).unwrap_or_else(bug);
            drop(cache);
            drop(sender.send(outcome));
        });
        outcome.await.or_fault("the threads have stopped")?
    }
}

fn log_instruction_set() {
    let chosen = Simd::chosen().name();
    tracing::debug!("the instruction set is {chosen}");
    if let Some(name) = Simd::requested().filter(|name| name != chosen) {
        let available = Vec::from_iter(Simd::available().into_iter().map(Simd::name)).join(", ");
        tracing::warn!("ADSL_SIMD is {name:?}, which is not among this CPU's {available}; using {chosen}");
    }
}

/// A panic, as an error.
pub fn bug<T>(panic: Box<dyn Any + Send>) -> Result<T> {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    Err(Error::Fault(format!("a bug in Adsl: {}", message.unwrap_or("a thread panicked"))))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_panic_is_an_error_and_the_executor_goes_on() {
        let executor = Executor::new(NonZeroUsize::new(3), None, Device::Cpu).unwrap();
        let outcome = executor.compute::<()>(|_, _| panic!("on purpose")).await;
        assert_eq!(outcome, Err(Error::Fault("a bug in Adsl: on purpose".to_owned())));
        assert_eq!(executor.compute(|_, _| Ok(rayon::current_num_threads())).await, Ok(3));
    }

    #[tokio::test]
    async fn abandoned_work_is_told_so_and_ends_before_the_next_begins() {
        let executor = Executor::new(NonZeroUsize::new(2), None, Device::Cpu).unwrap();
        let (ended, ending) = std::sync::mpsc::channel();
        let endless = executor.compute(move |_, abandoned| {
            pollster::block_on(abandoned.cancelled());
            ended.send(()).or_fault("nobody listens")
        });
        assert!(endless.now_or_never().is_none());
        assert_eq!(executor.compute(move |_, _| Ok(ending.try_recv().is_ok())).await, Ok(true));
    }
}
