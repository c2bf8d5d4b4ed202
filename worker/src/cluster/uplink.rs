//! Runs a worker's shards of a job: carries their fetches to the coordinator, and then their replies.

use std::sync::Arc;

use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use arrow_flight::FlightData;
use arrow_flight::flight_service_client::FlightServiceClient;
use bytes::Bytes;
use futures::{Stream, StreamExt, future, stream};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::wire::{Call, JobKey, LARGEST_MESSAGE, receive_parcels, send_parcels};
use crate::net::Connection;
use crate::task::{Link, Runner};

pub(super) struct Uplink {
    worker: String,
    runner: Arc<dyn Runner>,
    client: FlightServiceClient<Connection>,
    /// The runner takes every thread, and a task cannot be interrupted, so a new task waits for an abandoned one.
    turn: Arc<Mutex<()>>,
}

impl Uplink {
    pub(super) fn new(worker: String, runner: Arc<dyn Runner>, connection: Connection) -> Self {
        let client = FlightServiceClient::new(connection).max_decoding_message_size(LARGEST_MESSAGE);
        Self { worker, runner, client, turn: Arc::default() }
    }

    pub(super) async fn run(&self, job: JobKey, task: Bytes, shards: &[u32]) -> Result<()> {
        let link = FlightLink { job, client: self.client.clone(), runtime: Handle::current() };
        let own_shards = shards.to_vec();
        let replies = self.in_turn(move |runner| runner.run(&task, &own_shards, &link)).await.flatten();
        let (shards, parcels) = match replies {
            Ok(replies) => {
                let times = shards.iter().zip(&replies).map(|(&shard, reply)| (shard, reply.seconds)).collect();
                (Ok(times), replies.into_iter().map(|reply| reply.batches).collect())
            }
            Err(Error::Fault(cause)) => (Err(Error::Fault(format!("worker {}: {cause}", self.worker))), Vec::new()),
            Err(error) => (Err(error), Vec::new()),
        };
        let outcome = shards.as_ref().map(drop).map_err(Error::clone);
        let delivered = self.client.clone().do_put(messages(&Call::Reply { job, shards }, parcels)).await;
        outcome.and(delivered.map(drop).or_fault("cannot reply to the coordinator"))
    }

    pub(super) async fn rest(&self) -> Result<()> {
        self.in_turn(|runner| runner.rest()).await
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce(&dyn Runner) -> T + Send + 'static) -> Result<T> {
        let (runner, turn) = (self.runner.clone(), self.turn.clone().lock_owned().await);
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&*runner)
        });
        done.await.or_fault("a bug in Adsl")
    }
}

struct FlightLink {
    job: JobKey,
    client: FlightServiceClient<Connection>,
    runtime: Handle,
}

impl Link for FlightLink {
    fn fetch(&self, request: RecordBatch) -> Result<Vec<RecordBatch>> {
        self.runtime.block_on(async {
            let request = messages(&Call::Fetch { job: self.job }, vec![vec![request]]);
            let answer =
                self.client.clone().do_exchange(request).await.or_fault("cannot fetch from the coordinator")?;
            Ok(receive_parcels(answer.into_inner(), 1).await?.remove(0))
        })
    }
}

/// A call and its parcels. A request cannot carry an error, so one ends it early, which the receiver notices.
fn messages(call: &Call, parcels: Vec<Vec<RecordBatch>>) -> impl Stream<Item = FlightData> + use<> {
    stream::iter([call.message()]).chain(send_parcels(parcels).scan((), |(), message| future::ready(message.ok())))
}
