//! Runs a worker's shards of a request: carries their fetches to the coordinator, and then their replies.

use std::sync::Arc;

use adsl_engine::CancellationToken;
use adsl_engine::protocol::ParameterSource;
use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use arrow_flight::FlightData;
use arrow_flight::flight_service_client::FlightServiceClient;
use bytes::Bytes;
use futures::{Stream, StreamExt, future, stream};
use tokio::runtime::Handle;

use super::handler::Handler;
use crate::net::Connection;
use crate::wire::{Call, LARGEST_MESSAGE, RequestId, receive_batches, send_batches};

pub(super) struct CoordinatorClient {
    worker: String,
    handler: Arc<dyn Handler>,
    client: FlightServiceClient<Connection>,
}

impl CoordinatorClient {
    pub(super) fn new(worker: String, handler: Arc<dyn Handler>, connection: Connection) -> Self {
        let client = FlightServiceClient::new(connection).max_decoding_message_size(LARGEST_MESSAGE);
        Self { worker, handler, client }
    }

    pub(super) async fn run(&self, id: RequestId, request: Bytes, shards: &[u32]) -> Result<()> {
        let (client, runtime, abandoned) = (self.client.clone(), Handle::current(), CancellationToken::new());
        let _cancel_on_drop = abandoned.clone().drop_guard();
        let parameters = Arc::new(RemoteParameters { id, client, runtime, abandoned });
        let replies = self.handler.handle(&request, shards.to_vec(), parameters).await;
        let (shards, groups) = match replies {
            Ok(replies) => {
                let times = shards.iter().zip(&replies).map(|(&shard, reply)| (shard, reply.seconds)).collect();
                (Ok(times), replies.into_iter().map(|reply| reply.batches).collect())
            }
            Err(Error::Fault(cause)) => (Err(Error::Fault(format!("worker {}: {cause}", self.worker))), Vec::new()),
            Err(error) => (Err(error), Vec::new()),
        };
        let outcome = shards.as_ref().map(drop).map_err(Error::clone);
        let delivered = self.client.clone().do_put(messages(&Call::Reply { request: id, shards }, groups)).await;
        outcome.and(delivered.map(drop).or_fault("cannot reply to the coordinator"))
    }
}

struct RemoteParameters {
    id: RequestId,
    client: FlightServiceClient<Connection>,
    runtime: Handle,
    /// Frees a thread that waits on a dead link, once the session has ended.
    abandoned: CancellationToken,
}

impl ParameterSource for RemoteParameters {
    fn fetch(&self, wanted: RecordBatch) -> Result<Vec<RecordBatch>> {
        let fetch = async {
            let call = messages(&Call::Fetch { request: self.id }, vec![vec![wanted]]);
            let answer = self.client.clone().do_exchange(call).await.or_fault("cannot fetch from the coordinator")?;
            Ok(receive_batches(answer.into_inner(), 1).await?.remove(0))
        };
        self.runtime.block_on(self.abandoned.run_until_cancelled(fetch)).unwrap_or_else(|| Err(Error::cancelled()))
    }
}

/// A call and its groups. The stream cannot carry an error, so one ends it early, which the receiver notices.
fn messages(call: &Call, groups: Vec<Vec<RecordBatch>>) -> impl Stream<Item = FlightData> + use<> {
    stream::iter([call.message()]).chain(send_batches(groups).scan((), |(), message| future::ready(message.ok())))
}
