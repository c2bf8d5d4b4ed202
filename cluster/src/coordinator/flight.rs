//! Answers the workers' Flight calls, which `crate::wire` describes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use adsl_engine::protocol::Reply;
use adsl_planner::error::{Context, Error};
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use ballista_core::serde::protobuf::TaskStatus;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};
use tracing::{info, warn};

use super::metrics::METRICS;
use super::pending::PendingRequests;
use super::scheduler::Scheduler;
use super::workers::Workers;
use crate::net::Opaque;
use crate::wire::{Call, RequestId, receive_batches, send_batches};

/// How long a worker may miss its heartbeats. They come from a thread that does no computing.
pub(super) const SILENCE: Duration = Duration::from_secs(4);

type Answer<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub(super) struct WorkerService {
    pub scheduler: Opaque<Scheduler>,
    pub workers: Arc<Workers>,
    pub pending: Arc<PendingRequests>,
}

impl WorkerService {
    fn join(&self, name: String, threads: u32, reports: Streaming<FlightData>) -> Messages<FlightData> {
        let (id, tasks) = self.workers.add(&name);
        let welcome = FlightData::new().with_app_metadata(id.clone());
        let service = self.clone();
        tokio::spawn(async move {
            info!(threads, "worker {name} joined");
            let Err(end) = service.relay_reports(&id, threads, reports).await;
            warn!("worker {name} is lost: {}", end.message());
            service.workers.remove(&id);
            service.scheduler.remove_executor(&id, end.message()).await
        });
        stream::iter([welcome]).chain(tasks).map(Ok).boxed()
    }

    /// Passes a worker's reports to the scheduler, for as long as they keep coming.
    async fn relay_reports(
        &self,
        id: &str,
        threads: u32,
        mut reports: Streaming<FlightData>,
    ) -> Result<Infallible, Status> {
        self.scheduler.add_executor(id, threads).await?;
        self.workers.mark_ready(id, threads);
        loop {
            let report = match tokio::time::timeout(SILENCE, reports.message()).await {
                Ok(Ok(Some(report))) => report.app_metadata,
                Ok(_) => return Err(Status::unavailable("its connection closed")),
                Err(_) => return Err(Status::unavailable(format!("it was silent for {} s", SILENCE.as_secs()))),
            };
            let is_heartbeat = report.is_empty();
            if !is_heartbeat {
                let status = TaskStatus::decode(report).map_err(|error| Status::internal(error.to_string()))?;
                self.scheduler.report(id, vec![status]).await?;
            }
        }
    }

    async fn fetch(&self, id: RequestId, request: Streaming<FlightData>) -> Result<Messages<FlightData>, Status> {
        let request = receive_batches(metered(request), 1).await.map_err(data_loss)?.remove(0).pop();
        let request = request.ok_or_else(|| Status::invalid_argument("the fetch asks for nothing"))?;
        let parameters = self.pending.parameters(id).ok_or_else(|| Status::not_found("the round is over"))?;
        match tokio::task::spawn_blocking(move || parameters.fetch(request)).await.or_fault("a bug in Adsl").flatten() {
            Ok(answer) => Ok(send_batches(vec![answer]).err_into().boxed()),
            Err(error) => Err(Status::internal(error.to_string())),
        }
    }

    async fn reply(
        &self,
        id: RequestId,
        shards: Result<Vec<(u32, f64)>, Error>,
        groups: Streaming<FlightData>,
    ) -> Result<(), Status> {
        let shards = shards.map_err(|error| self.pending.fail(id, error)).unwrap_or_default();
        let groups = receive_batches(metered(groups), shards.len()).await.map_err(data_loss)?;
        for ((shard, seconds), batches) in shards.into_iter().zip(groups) {
            self.pending.accept(id, shard, Reply { batches, seconds });
        }
        Ok(())
    }
}

fn metered(messages: Streaming<FlightData>) -> Messages<FlightData> {
    messages.inspect_ok(|received| METRICS.received_bytes.inc_by(received.encoded_len() as u64)).boxed()
}

fn data_loss(error: Error) -> Status {
    Status::data_loss(error.to_string())
}

fn not_served<T>() -> Answer<T> {
    Err(Status::unimplemented("this port is for adsl-worker; to read results, use `serve`"))
}

#[tonic::async_trait]
impl FlightService for WorkerService {
    type DoExchangeStream = Messages<FlightData>;
    type DoPutStream = Messages<PutResult>;
    type DoGetStream = Messages<FlightData>;
    type DoActionStream = Messages<arrow_flight::Result>;
    type HandshakeStream = Messages<HandshakeResponse>;
    type ListActionsStream = Messages<ActionType>;
    type ListFlightsStream = Messages<FlightInfo>;

    async fn do_exchange(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        let mut messages = request.into_inner();
        let call = Call::receive(&mut messages).await.inspect_err(|refusal| warn!("refused: {}", refusal.message()));
        let answer = match call? {
            Call::Join { name, threads } => self.join(name, threads, messages),
            Call::Fetch { request: id } => self.fetch(id, messages).await?,
            Call::Reply { .. } => return not_served(),
        };
        Ok(Response::new(answer.inspect_ok(|sent| METRICS.sent_bytes.inc_by(sent.encoded_len() as u64)).boxed()))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let mut messages = request.into_inner();
        let Call::Reply { request: id, shards } = Call::receive(&mut messages).await? else { return not_served() };
        self.reply(id, shards, messages).await?;
        Ok(Response::new(stream::empty().boxed()))
    }

    async fn do_get(&self, _: Request<Ticket>) -> Answer<Self::DoGetStream> {
        not_served()
    }

    async fn do_action(&self, _: Request<Action>) -> Answer<Self::DoActionStream> {
        not_served()
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Answer<Self::HandshakeStream> {
        not_served()
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Self::ListActionsStream> {
        not_served()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        not_served()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        not_served()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        not_served()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        not_served()
    }
}
