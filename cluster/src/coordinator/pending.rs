//! The requests that are waiting for replies. A reply that comes twice, late or from another run finds no place here.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adsl_engine::protocol::Reply;
use adsl_planner::error::Result;
use bytes::Bytes;
use tokio::sync::oneshot;

use super::metrics::METRICS;
use crate::wire::Sequence;

pub(super) struct PendingRequests {
    run: u128,
    named: AtomicU64,
    waiting: Mutex<HashMap<Sequence, Waiting>>,
}

struct Waiting {
    attachments: Arc<Vec<Bytes>>,
    /// By rank.
    replies: Vec<Option<Reply>>,
    done: oneshot::Sender<Result<Vec<Reply>>>,
}

impl PendingRequests {
    pub(super) fn new() -> Self {
        Self { run: uuid::Uuid::new_v4().as_u128(), named: AtomicU64::new(0), waiting: Mutex::default() }
    }

    /// One that is later than any before.
    pub(super) fn next_name(&self) -> Sequence {
        Sequence { run: self.run, number: self.named.fetch_add(1, Ordering::Relaxed) }
    }

    pub(super) fn open(&self, members: usize, attachments: Arc<Vec<Bytes>>) -> Pending<'_> {
        let (id, (done, outcome)) = (self.next_name(), oneshot::channel());
        self.waiting().insert(id, Waiting { attachments, replies: (0..members).map(|_| None).collect(), done });
        Pending { requests: self, id, outcome }
    }

    pub(super) fn attachments(&self, id: Sequence) -> Option<Arc<Vec<Bytes>>> {
        self.waiting().get(&id).map(|request| request.attachments.clone())
    }

    /// The first error ends the request, as the other members would wait for ever for the one that has it.
    pub(super) fn accept(&self, id: Sequence, rank: usize, reply: Result<Reply>) {
        let mut waiting = self.waiting();
        let Some(request) = waiting.get_mut(&id).filter(|request| matches!(request.replies.get(rank), Some(None)))
        else {
            return METRICS.ignored_replies.inc();
        };
        let outcome = reply.map(|reply| request.replies[rank] = Some(reply));
        if (outcome.is_err() || request.replies.iter().all(Option::is_some))
            && let Some(Waiting { replies, done, .. }) = waiting.remove(&id)
        {
            // Nobody listens if the request has just been given up.
            let _ = done.send(outcome.map(|()| replies.into_iter().flatten().collect()));
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<Sequence, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Accepts replies until it has them all, or is dropped.
pub(super) struct Pending<'a> {
    requests: &'a PendingRequests,
    pub id: Sequence,
    outcome: oneshot::Receiver<Result<Vec<Reply>>>,
}

impl Pending<'_> {
    pub(super) async fn replies(&mut self) -> Result<Vec<Reply>> {
        (&mut self.outcome).await.expect("a request leaves the table with an outcome, or when dropped")
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.requests.waiting().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reply_counts_once_or_not_at_all() {
        let (requests, other_run) = (PendingRequests::new(), PendingRequests::new());
        let stranger = other_run.open(2, Arc::default()).id;
        let mut request = requests.open(2, Arc::default());
        let (id, abandoned) = (request.id, requests.open(2, Arc::default()).id);
        assert_eq!(stranger.number, id.number);
        for (id, rank, worker) in
            [(stranger, 0, ""), (abandoned, 0, ""), (id, 2, ""), (id, 1, "b"), (id, 1, ""), (id, 0, "a")]
        {
            requests.accept(id, rank, Ok(Reply { worker: worker.to_owned(), ..Reply::default() }));
        }
        assert_eq!(Vec::from_iter(request.replies().await.unwrap().into_iter().map(|reply| reply.worker)), ["a", "b"]);
        assert!(requests.attachments(id).is_none());
    }
}
