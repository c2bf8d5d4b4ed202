//! Runs one shard: carries its fetches to the coordinator, and then its reply.

use std::sync::Arc;
use std::time::Instant;

use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use arrow_flight::FlightData;
use arrow_flight::flight_service_client::FlightServiceClient;
use bytes::Bytes;
use futures::{Stream, StreamExt, future, stream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::wire::{Call, JobKey, receive_parcel, send_parcel};
use crate::net::Connection;
use crate::task::{Link, Runner};

pub(super) struct Uplink {
    worker: String,
    runner: Arc<dyn Runner>,
    client: FlightServiceClient<Connection>,
    /// A shard holds a thread while it computes, and not while its reply travels.
    threads: Arc<Semaphore>,
}

impl Uplink {
    pub(super) fn new(worker: String, runner: Arc<dyn Runner>, connection: Connection, threads: usize) -> Self {
        let client = FlightServiceClient::new(connection).max_decoding_message_size(usize::MAX);
        Self { worker, runner, client, threads: Arc::new(Semaphore::new(threads)) }
    }

    pub(super) async fn run(self: Arc<Self>, job: JobKey, task: Bytes, shard: u32) -> Result<()> {
        let thread = self.threads.clone().acquire_owned().await.or_fault("the worker is stopping")?;
        let link = FlightLink { job, client: self.client.clone(), runtime: Handle::current() };
        let (runner, started) = (self.runner.clone(), Instant::now());
        let computed = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            runner.run(&task, shard, &link)
        });
        let reply = computed.await.or_fault("a bug in Adsl").flatten().map_err(|error| match error {
            Error::Fault(cause) => Error::Fault(format!("worker {}, shard {shard}: {cause}", self.worker)),
            other => other,
        });
        let outcome = reply.as_ref().map(drop).map_err(Error::clone);
        let call = Call::Reply { job, shard, seconds: started.elapsed().as_secs_f64() };
        let delivered = self.client.clone().do_put(messages(&call, reply)).await;
        outcome.and(delivered.map(drop).or_fault("cannot reply to the coordinator"))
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
            let request = messages(&Call::Fetch { job: self.job }, Ok(vec![request]));
            let answer =
                self.client.clone().do_exchange(request).await.or_fault("cannot fetch from the coordinator")?;
            receive_parcel(answer.into_inner().boxed()).await?
        })
    }
}

/// A call and its parcel. A request cannot carry an error, so one ends it early, which the receiver notices.
fn messages(call: &Call, contents: Result<Vec<RecordBatch>>) -> impl Stream<Item = FlightData> + use<> {
    stream::iter([call.message()]).chain(send_parcel(contents).scan((), |(), message| future::ready(message.ok())))
}
