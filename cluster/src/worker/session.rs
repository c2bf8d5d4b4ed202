//! Joins a coordinator, serves it for as long as it lasts, and waits for the next.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adsl_planner::error::{Error, Result};
use arrow_flight::FlightData;
use arrow_flight::flight_service_client::FlightServiceClient;
use ballista_core::serde::protobuf::MultiTaskDefinition;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::FuturesUnordered;
use prost::Message;
use tonic::transport::Endpoint;
use tonic::{Code, Status, Streaming};
use tracing::info;

use super::ballista::BallistaExecutor;
use super::client::CoordinatorClient;
use super::handler::Handler;
use crate::net::{ClientFlags, Connection, Token};
use crate::wire::{Call, HEARTBEAT, LARGEST_MESSAGE};

const REDIAL: Duration = Duration::from_millis(100);

/// How long a worker without a coordinator keeps its shards, in case it is only the link that is down.
const LINGER: Duration = Duration::from_secs(60);

pub struct Worker {
    address: String,
    name: String,
    threads: usize,
    /// A connection of its own, so that heartbeats never queue behind record batches. It alone tells if the link is up.
    control: FlightServiceClient<Connection>,
    /// Each session connects anew for its record batches, as the last one's connection may be dead without a sign.
    bulk: Endpoint,
    token: Token,
    handler: Arc<dyn Handler>,
}

/// The call that a worker holds open while it belongs to a cluster.
struct Session {
    executor_id: String,
    tasks: Streaming<FlightData>,
    reports: UnboundedSender<FlightData>,
}

impl Worker {
    pub fn new(
        name: String,
        address: &str,
        flags: &ClientFlags,
        token: Token,
        threads: usize,
        handler: Arc<dyn Handler>,
    ) -> Result<Self> {
        let control = FlightServiceClient::new(flags.connect(address, token.clone())?);
        Ok(Self {
            address: address.to_owned(),
            name,
            threads,
            control: control.max_decoding_message_size(LARGEST_MESSAGE),
            bulk: flags.endpoint(address)?,
            token,
            handler,
        })
    }

    /// Ends only if a coordinator turns this worker away, which waiting would not mend.
    pub async fn serve(&self) -> Result<Infallible> {
        let (address, mut last_obstacle, mut left_at) = (&self.address, None, None);
        loop {
            match self.join().await {
                Ok(session) => {
                    info!("joined the coordinator at {address}");
                    let Err(end) = self.work(session).await;
                    info!("left the coordinator at {address}: {}", root_cause(&end));
                    (last_obstacle, left_at) = (None, Some(Instant::now()));
                }
                Err(refusal) if matches!(refusal.code(), Code::Unauthenticated | Code::FailedPrecondition) => {
                    let reason = refusal.message();
                    return Err(Error::Invalid(format!("the coordinator at {address} refused this worker: {reason}")));
                }
                Err(obstacle) => {
                    let obstacle = root_cause(&obstacle);
                    if last_obstacle.as_ref() != Some(&obstacle) {
                        info!("waiting for a coordinator at {address}: {obstacle}");
                    }
                    last_obstacle = Some(obstacle);
                }
            }
            if left_at.take_if(|left_at| left_at.elapsed() > LINGER).is_some() {
                self.handler.release().await?;
            }
            tokio::time::sleep(REDIAL).await;
        }
    }

    async fn join(&self) -> Result<Session, Status> {
        let (reports, outbox) = unbounded();
        let join = Call::Join { name: self.name.clone(), threads: self.threads as u32 };
        let request = futures::stream::iter([join.message()]).chain(outbox);
        let mut tasks = self.control.clone().do_exchange(request).await?.into_inner();
        let welcome = tasks.message().await?.ok_or_else(|| Status::unavailable("it hung up"))?;
        Ok(Session { executor_id: String::from_utf8_lossy(&welcome.app_metadata).into(), tasks, reports })
    }

    /// Tasks that are still queued when the session ends are dropped: the scheduler has given them to others.
    async fn work(&self, mut session: Session) -> Result<Infallible, Status> {
        let bulk = Connection::new(self.bulk.connect_lazy(), self.token.clone());
        let client = CoordinatorClient::new(self.name.clone(), self.handler.clone(), bulk);
        let executor = BallistaExecutor::new(Arc::new(client), self.threads);
        let mut running = FuturesUnordered::new();
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        loop {
            let report = tokio::select! {
                _ = heartbeat.tick() => FlightData::new(),
                Some(status) = running.next() => FlightData::new().with_app_metadata(Message::encode_to_vec(&status)),
                message = session.tasks.message() => {
                    let message = message?.ok_or_else(|| Status::aborted("it took this worker for lost"))?;
                    let definition = MultiTaskDefinition::decode(message.app_metadata).map_err(undecodable)?;
                    let tasks = executor.decode(definition).map_err(undecodable)?;
                    running.extend(tasks.into_iter().map(|task| executor.run(session.executor_id.clone(), task)));
                    continue;
                }
            };
            session.reports.unbounded_send(report).map_err(|_| Status::unavailable("it hung up"))?;
        }
    }
}

fn undecodable(error: impl std::fmt::Display) -> Status {
    Status::internal(format!("cannot decode a task: {error}"))
}

fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}
