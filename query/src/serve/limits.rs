//! Runs a call's work on the query threads, until it ends, its time is up, or its client leaves.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::metrics::{Call, METRICS};

/// How far a query may run ahead of its client, in messages.
const READ_AHEAD: usize = 4;

/// What one query may take.
pub struct Limits {
    pub memory: usize,
    pub time: Duration,
}

pub(super) struct TimeLimit {
    queries: Handle,
    limit: Duration,
}

impl TimeLimit {
    pub fn new(queries: Handle, limit: Duration) -> Self {
        LazyLock::force(&METRICS);
        Self { queries, limit }
    }

    /// The work starts at once. Dropping the result, as the server does when a client leaves, cancels it.
    pub fn run<T, W>(&self, work: W) -> impl Future<Output = Result<T, Status>> + use<T, W>
    where
        T: Send + 'static,
        W: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let (deadline, limit) = (Instant::now() + self.limit, self.limit);
        let too_long =
            move |_| Status::deadline_exceeded(format!("the query passed the time limit of {limit:?} (--timeout)"));
        let mut task = JoinSet::new();
        // The deadline is kept on both sides: the work may be too busy to see it, or the client too slow to ask.
        let work = async move {
            let call = Call::start();
            let outcome = timeout_at(deadline, work).await.map_err(too_long).flatten();
            call.end(&outcome);
            outcome
        };
        task.spawn_on(work, &self.queries);
        async move {
            let joined = timeout_at(deadline, task.join_next()).await.map_err(too_long)?;
            joined
                .expect("a task was spawned")
                .map_err(|panic| Status::internal(format!("the query failed: {panic}")))?
        }
    }

    /// As [`Self::run`], for work that yields a stream. The stream is drawn only as fast as the client reads.
    pub fn stream<T, S, W>(&self, work: W) -> impl Stream<Item = Result<T, Status>> + use<T, S, W>
    where
        T: Send + 'static,
        S: Stream<Item = Result<T, Status>> + Send + 'static,
        W: Future<Output = Result<S, Status>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        let finished = self.run(async move {
            let mut items = pin!(work.await?);
            while let Some(item) = items.try_next().await? {
                sender.send(item).await.map_err(|_| Status::cancelled("the client left"))?;
            }
            Ok(())
        });
        let failure = stream::once(finished).filter_map(|outcome| std::future::ready(outcome.err()));
        stream::select(tokio_stream::wrappers::ReceiverStream::new(receiver).map(Ok), failure.map(Err))
    }
}
