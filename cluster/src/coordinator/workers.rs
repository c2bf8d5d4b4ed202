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
use crate::wire::{Member, Order, Team};

#[derive(Default)]
pub(super) struct Workers {
    members: watch::Sender<Members>,
    joined: AtomicU64,
}

#[derive(Default)]
pub(super) struct Members {
    inboxes: HashMap<String, UnboundedSender<FlightData>>,
    /// Those that the scheduler knows of too, in the order in which they came.
    pub ready: Vec<Member>,
    lost: usize,
}

impl Members {
    pub(super) fn len(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    pub(super) fn has_all(&self, team: &Team) -> bool {
        team.members.iter().all(|member| self.inboxes.contains_key(&member.id))
    }
}

impl Workers {
    /// Returns the worker's id, and what is sent to it.
    pub(super) fn add(&self, name: &str) -> (String, UnboundedReceiver<FlightData>) {
        let id = format!("{name} #{}", self.joined.fetch_add(1, Ordering::Relaxed));
        let (inbox, messages) = unbounded();
        self.members.send_modify(|members| drop(members.inboxes.insert(id.clone(), inbox)));
        (id, messages)
    }

    pub(super) fn mark_ready(&self, member: Member) {
        self.members.send_modify(|members| {
            members.ready.push(member);
            METRICS.workers.set(members.len() as i64);
        });
    }

    pub(super) fn remove(&self, id: &str) {
        self.members.send_modify(|members| {
            members.inboxes.remove(id);
            members.ready.retain(|member| member.id != id);
            members.lost += 1;
            METRICS.workers.set(members.len() as i64);
            METRICS.workers_lost.inc();
        });
    }

    pub(super) fn count(&self) -> usize {
        self.members.borrow().len()
    }

    pub(super) fn ready(&self) -> Vec<Member> {
        self.members.borrow().ready.clone()
    }

    pub(super) fn has_all(&self, team: &Team) -> bool {
        self.members.borrow().has_all(team)
    }

    /// Returns whether the worker is still there.
    pub(super) fn send(&self, id: &str, order: FlightData) -> bool {
        self.members.borrow().inboxes.get(id).is_some_and(|inbox| inbox.unbounded_send(order).is_ok())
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
        for task in tasks {
            // No task reads DataFusion's settings, and they are most of the message.
            let task = MultiTaskDefinition { props: Vec::new(), ..task };
            if !self.send(&executor.id, Order::Stage(task.encode_to_vec()).message()) {
                return Err(BallistaError::General(format!("worker {} has left", executor.id)));
            }
        }
        Ok(HashSet::new())
    }
}
