//! Threads that log where the one that starts them does, so that two fits in one process can keep their logs apart.

use tokio::runtime::{Builder, Runtime};
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use crate::error::{Context, Result};
use crate::source::limits::STACK_BYTES;

/// For each new thread to call first.
pub fn inherit_logs() -> impl Fn() + Send + Sync + 'static {
    // Without a subscriber, the threads are left to a global one that may yet be set.
    let logs = Some(tracing::dispatcher::get_default(Dispatch::clone)).filter(|logs| !logs.is::<NoSubscriber>());
    move || std::mem::forget(logs.as_ref().map(tracing::dispatcher::set_default))
}

/// One that can plan and run a job's SQL.
pub fn runtime(threads: usize) -> Result<Runtime> {
    let mut runtime = Builder::new_multi_thread();
    runtime.worker_threads(threads).thread_stack_size(STACK_BYTES).on_thread_start(inherit_logs());
    runtime.enable_all().build().or_fault("cannot start the threads")
}
