//! The requests that are waiting for replies. A reply that comes twice, late or from another run finds no place here.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adsl_engine::protocol::{ParameterSource, Reply};
use adsl_planner::error::{Error, Result};
use tokio::sync::oneshot;
use tracing::warn;

use super::metrics::METRICS;
use crate::wire::RequestId;

type Replies = Vec<Reply>;

pub(super) struct PendingRequests {
    run: u128,
    opened: AtomicU64,
    waiting: Mutex<HashMap<RequestId, Waiting>>,
}

struct Waiting {
    shards: Range<u32>,
    parameters: Arc<dyn ParameterSource>,
    replies: BTreeMap<u32, Reply>,
    last_fault: Option<Error>,
    done: oneshot::Sender<Result<Replies>>,
}

impl PendingRequests {
    pub(super) fn new() -> Self {
        Self { run: uuid::Uuid::new_v4().as_u128(), opened: AtomicU64::new(0), waiting: Mutex::default() }
    }

    pub(super) fn open(&self, shards: Range<u32>, parameters: Arc<dyn ParameterSource>) -> Pending<'_> {
        let id = RequestId { run: self.run, number: self.opened.fetch_add(1, Ordering::Relaxed) };
        let (done, outcome) = oneshot::channel();
        let waiting = Waiting { shards, parameters, replies: BTreeMap::new(), last_fault: None, done };
        self.waiting().insert(id, waiting);
        Pending { requests: self, id, outcome }
    }

    pub(super) fn parameters(&self, id: RequestId) -> Option<Arc<dyn ParameterSource>> {
        self.waiting().get(&id).map(|request| request.parameters.clone())
    }

    pub(super) fn accept(&self, id: RequestId, shard: u32, reply: Reply) {
        let mut waiting = self.waiting();
        let wanted = |request: &&mut Waiting| request.shards.contains(&shard) && !request.replies.contains_key(&shard);
        let Some(request) = waiting.get_mut(&id).filter(wanted) else { return METRICS.ignored_replies.inc() };
        request.replies.insert(shard, reply);
        if request.replies.len() == request.shards.len()
            && let Some(request) = waiting.remove(&id)
        {
            // Nobody listens if the request has just been given up.
            let _ = request.done.send(Ok(request.replies.into_values().collect()));
        }
    }

    /// Bad input ends the request. After a fault, the scheduler decides whether to try again.
    pub(super) fn fail(&self, id: RequestId, error: Error) {
        let mut waiting = self.waiting();
        let Entry::Occupied(mut request) = waiting.entry(id) else { return };
        if let Error::Fault(cause) = &error {
            warn!("{cause}");
            request.get_mut().last_fault = Some(error);
        } else {
            let _ = request.remove().done.send(Err(error));
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<RequestId, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Accepts replies until it has them all, or is dropped.
pub(super) struct Pending<'a> {
    requests: &'a PendingRequests,
    id: RequestId,
    outcome: oneshot::Receiver<Result<Replies>>,
}

impl Pending<'_> {
    pub(super) fn id(&self) -> RequestId {
        self.id
    }

    pub(super) async fn replies(&mut self) -> Result<Replies> {
        (&mut self.outcome).await.expect("a request leaves the table with an outcome, or when dropped")
    }

    pub(super) fn last_fault(&self) -> Option<Error> {
        self.requests.waiting().get(&self.id)?.last_fault.clone()
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.requests.waiting().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{Echo, numbers};
    use super::*;

    #[tokio::test]
    async fn a_reply_counts_once_or_not_at_all() {
        let (requests, other_run) = (PendingRequests::new(), PendingRequests::new());
        let stranger = other_run.open(3..5, Arc::new(Echo)).id();
        let mut request = requests.open(3..5, Arc::new(Echo));
        let abandoned = requests.open(3..5, Arc::new(Echo)).id();
        let (id, reply) = (request.id(), |value| Reply { batches: vec![numbers([value])], seconds: 0.0 });
        assert_eq!(stranger.number, id.number);
        for (id, shard, value) in [(stranger, 3, 0), (abandoned, 3, 0), (id, 5, 0), (id, 4, 40), (id, 4, 0)] {
            requests.accept(id, shard, reply(value));
        }
        requests.accept(id, 3, reply(30));
        let replies: Vec<_> = request.replies().await.unwrap().into_iter().map(|reply| reply.batches).collect();
        assert_eq!(replies, [[numbers([30])], [numbers([40])]]);
        assert!(requests.parameters(id).is_none());
    }
}
