//! The workers that are with us now, and the way to each of them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_flight::FlightData;
use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::MultiTaskDefinition;
use ballista_core::serde::scheduler::ExecutorMetadata;
use ballista_scheduler::state::executor_manager::ExecutorManager;
use ballista_scheduler::state::task_manager::TaskLauncher;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use prost::Message;
use tokio::sync::watch;

use super::metrics::METRICS;

#[derive(Default)]
pub(super) struct Workers {
    members: watch::Sender<Members>,
    joined: AtomicU64,
}

#[derive(Default)]
pub(super) struct Members {
    inboxes: HashMap<String, UnboundedSender<FlightData>>,
    /// The threads of each that the scheduler knows of too.
    ready: HashMap<String, u32>,
    lost: usize,
}

impl Members {
    pub(super) fn len(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    pub(super) fn lost(&self) -> usize {
        self.lost
    }
}

impl Workers {
    /// Returns the worker's executor id, and what is sent to it. The id is new each time that it joins, so that
    /// nothing meant for one stay reaches another.
    pub(super) fn add(&self, name: &str) -> (String, UnboundedReceiver<FlightData>) {
        let id = format!("{name} #{}", self.joined.fetch_add(1, Ordering::Relaxed));
        let (inbox, messages) = unbounded();
        self.members.send_modify(|members| drop(members.inboxes.insert(id.clone(), inbox)));
        (id, messages)
    }

    pub(super) fn mark_ready(&self, id: &str, threads: u32) {
        self.members.send_modify(|members| {
            members.ready.insert(id.to_owned(), threads);
            METRICS.workers.set(members.len() as i64);
        });
    }

    pub(super) fn remove(&self, id: &str) {
        self.members.send_modify(|members| {
            members.inboxes.remove(id);
            members.ready.remove(id);
            members.lost += 1;
            METRICS.workers.set(members.len() as i64);
            METRICS.workers_lost.inc();
        });
    }

    pub(super) fn count(&self) -> usize {
        self.members.borrow().len()
    }

    pub(super) fn threads(&self) -> u32 {
        self.members.borrow().ready.values().sum()
    }

    pub(super) fn lost(&self) -> usize {
        self.members.borrow().lost
    }

    pub(super) async fn until(&self, condition: impl FnMut(&Members) -> bool) {
        self.members.subscribe().wait_for(condition).await.map(drop).expect("we hold the sender");
    }
}

#[async_trait::async_trait]
impl TaskLauncher for Workers {
    async fn launch_tasks(
        &self,
        executor: &ExecutorMetadata,
        tasks: Vec<MultiTaskDefinition>,
        _: &ExecutorManager,
    ) -> Result<HashSet<JobId>, BallistaError> {
        let gone = || BallistaError::General(format!("worker {} has left", executor.id));
        let inbox = self.members.borrow().inboxes.get(&executor.id).cloned().ok_or_else(gone)?;
        for task in tasks {
            // No task reads DataFusion's settings, and they are most of the message.
            let task = MultiTaskDefinition { props: Vec::new(), ..task };
            inbox.unbounded_send(FlightData::new().with_app_metadata(task.encode_to_vec())).map_err(|_| gone())?;
        }
        Ok(HashSet::new())
    }
}
