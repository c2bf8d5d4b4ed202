//! The jobs that are waiting for replies. A reply that comes twice, late or from another run finds no place here.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adsl_planner::error::{Error, Result};
use adsl_worker::cluster::wire::JobKey;
use adsl_worker::task::{Link, Reply};
use tokio::sync::oneshot;
use tracing::warn;

use super::metrics::METRICS;

type Replies = Vec<Reply>;

pub(super) struct Jobs {
    run: u128,
    opened: AtomicU64,
    waiting: Mutex<HashMap<JobKey, Waiting>>,
}

struct Waiting {
    shards: Range<u32>,
    link: Arc<dyn Link + Send>,
    replies: BTreeMap<u32, Reply>,
    last_fault: Option<Error>,
    done: oneshot::Sender<Result<Replies>>,
}

impl Jobs {
    pub(super) fn new() -> Self {
        Self { run: uuid::Uuid::new_v4().as_u128(), opened: AtomicU64::new(0), waiting: Mutex::default() }
    }

    pub(super) fn open(&self, shards: Range<u32>, link: Arc<dyn Link + Send>) -> Job<'_> {
        let key = JobKey { run: self.run, number: self.opened.fetch_add(1, Ordering::Relaxed) };
        let (done, outcome) = oneshot::channel();
        let waiting = Waiting { shards, link, replies: BTreeMap::new(), last_fault: None, done };
        self.waiting().insert(key, waiting);
        Job { jobs: self, key, outcome }
    }

    pub(super) fn link(&self, key: JobKey) -> Option<Arc<dyn Link + Send>> {
        self.waiting().get(&key).map(|job| job.link.clone())
    }

    pub(super) fn accept(&self, key: JobKey, shard: u32, reply: Reply) {
        let mut waiting = self.waiting();
        let wanted = |job: &&mut Waiting| job.shards.contains(&shard) && !job.replies.contains_key(&shard);
        let Some(job) = waiting.get_mut(&key).filter(wanted) else { return METRICS.ignored_replies.inc() };
        job.replies.insert(shard, reply);
        if job.replies.len() == job.shards.len()
            && let Some(job) = waiting.remove(&key)
        {
            // Nobody listens if the job has just been given up.
            let _ = job.done.send(Ok(job.replies.into_values().collect()));
        }
    }

    /// Bad input ends the job. After a fault, the scheduler decides whether to try again.
    pub(super) fn fail(&self, key: JobKey, error: Error) {
        let mut waiting = self.waiting();
        let Entry::Occupied(mut job) = waiting.entry(key) else { return };
        if let Error::Fault(cause) = &error {
            warn!("{cause}");
            job.get_mut().last_fault = Some(error);
        } else {
            let _ = job.remove().done.send(Err(error));
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<JobKey, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Accepts replies until it has them all, or is dropped.
pub(super) struct Job<'a> {
    jobs: &'a Jobs,
    key: JobKey,
    outcome: oneshot::Receiver<Result<Replies>>,
}

impl Job<'_> {
    pub(super) fn key(&self) -> JobKey {
        self.key
    }

    pub(super) async fn replies(&mut self) -> Result<Replies> {
        (&mut self.outcome).await.expect("a job leaves the table with an outcome, or when dropped")
    }

    pub(super) fn last_fault(&self) -> Option<Error> {
        self.jobs.waiting().get(&self.key)?.last_fault.clone()
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.jobs.waiting().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{Echo, numbers};
    use super::*;

    #[tokio::test]
    async fn a_reply_counts_once_or_not_at_all() {
        let (jobs, other_run) = (Jobs::new(), Jobs::new());
        let stranger = other_run.open(3..5, Arc::new(Echo)).key();
        let mut job = jobs.open(3..5, Arc::new(Echo));
        let abandoned = jobs.open(3..5, Arc::new(Echo)).key();
        let (key, reply) = (job.key(), |value| Reply { batches: vec![numbers([value])], seconds: 0.0 });
        assert_eq!(stranger.number, key.number);
        for (key, shard, value) in [(stranger, 3, 0), (abandoned, 3, 0), (key, 5, 0), (key, 4, 40), (key, 4, 0)] {
            jobs.accept(key, shard, reply(value));
        }
        jobs.accept(key, 3, reply(30));
        let replies: Vec<_> = job.replies().await.unwrap().into_iter().map(|reply| reply.batches).collect();
        assert_eq!(replies, [[numbers([30])], [numbers([40])]]);
        assert!(jobs.link(key).is_none());
    }
}
