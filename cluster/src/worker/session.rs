//! Joins a coordinator, serves it for as long as it lasts, and waits for the next.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use adsl_engine::CancellationToken;
use adsl_planner::error::{Error, Result};
use arrow_flight::FlightData;
use ballista_core::serde::protobuf::MultiTaskDefinition;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::transport::Endpoint;
use tonic::{Code, Status};
use tracing::{error, info};

use super::ballista::BallistaExecutor;
use super::client::CoordinatorClient;
use super::handler::Handler;
use super::links::Dialer;
use super::mailboxes::Mailboxes;
use super::port::{PortFlags, resolve};
use crate::net::{ClientFlags, Connection, Token};
use crate::wire::{Call, Frames, HEARTBEAT, Order, routes};

const REDIAL: Duration = Duration::from_millis(100);

pub struct Worker {
    address: String,
    name: String,
    threads: usize,
    /// A connection of its own, so that heartbeats never queue behind record batches. It alone tells if the link is up.
    control: Connection,
    /// Each session connects anew for its record batches, as the last one's connection may be dead without a sign.
    bulk: Endpoint,
    flags: ClientFlags,
    port: PortFlags,
    token: Token,
    handler: Arc<dyn Handler>,
    mailboxes: Arc<Mailboxes>,
}

/// The call that a worker holds open while it belongs to a cluster.
struct Session {
    executor_id: String,
    tasks: Frames,
    reports: UnboundedSender<FlightData>,
}

impl Worker {
    pub fn new(
        name: String,
        address: &str,
        flags: &ClientFlags,
        port: PortFlags,
        token: Token,
        threads: usize,
        handler: Arc<dyn Handler>,
    ) -> Result<Self> {
        Ok(Self {
            address: address.to_owned(),
            name,
            threads,
            control: flags.connect(address, token.clone())?,
            bulk: flags.endpoint(address)?,
            flags: flags.clone(),
            port,
            token,
            handler,
            mailboxes: Arc::default(),
        })
    }

    /// Ends only if a coordinator turns this worker away, which waiting would not mend.
    pub async fn serve(&self) -> Result<Infallible> {
        let (address, mut last_obstacle, mut own_address) = (&self.address, None, None);
        loop {
            if own_address.is_none() {
                own_address = self.open_port().await?;
            }
            match self.join(own_address.clone().flatten()).await {
                Ok(session) => {
                    info!("joined the coordinator at {address}");
                    let Err(end) = self.work(session).await;
                    // A coordinator that has done its job just hangs up.
                    match std::error::Error::source(&end) {
                        Some(_) => {
                            info!("the coordinator at {address} has ended, or the link has: {}", root_cause(&end))
                        }
                        None => info!("left the coordinator at {address}: {}", end.message()),
                    }
                    last_obstacle = None;
                    self.mailboxes.reset(None);
                    self.handler.release().await?;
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
            tokio::time::sleep(REDIAL).await;
        }
    }

    /// The port's address, if there is to be one. `None` while there is no way to the coordinator, which tells it.
    async fn open_port(&self) -> Result<Option<Option<String>>> {
        let Some(coordinator) = resolve(&self.address).await else { return Ok(None) };
        if self.port.no_listen {
            return Ok(Some(None));
        }
        match self.port.open(coordinator, &self.flags, self.token.clone()).await {
            Ok((listener, address)) => {
                let serving = listener.serve(routes(Arc::new(self.mailboxes.clone())), std::future::pending());
                tokio::spawn(serving.map(|served| served.inspect_err(|cause| error!("{cause}"))));
                info!("listening for other workers at {address}");
                Ok(Some(Some(address)))
            }
            Err(obstacle) if self.port.is_required() => Err(obstacle),
            Err(Error::Fault(_)) => Ok(None),
            Err(obstacle) => {
                info!("opening no port for other workers: {obstacle}");
                Ok(Some(None))
            }
        }
    }

    async fn join(&self, address: Option<String>) -> Result<Session, Status> {
        let (reports, outbox) = unbounded();
        let join = Call::Join { name: self.name.clone(), threads: self.threads as u32, address };
        let mut tasks = join.make(self.control.clone(), outbox).await?;
        let welcome = tasks.try_next().await?.ok_or_else(|| Status::unavailable("it hung up"))?;
        Ok(Session { executor_id: String::from_utf8_lossy(&welcome.app_metadata).into(), tasks, reports })
    }

    /// Tasks that are still under way when the session ends are dropped: their team has ended with it.
    async fn work(&self, mut session: Session) -> Result<Infallible, Status> {
        let coordinator = Connection::new(self.bulk.connect_lazy(), self.token.clone());
        let (id, ended) = (session.executor_id, CancellationToken::new());
        let _end_on_drop = ended.clone().drop_guard();
        self.mailboxes.reset(Some(id.clone()));
        let relayed = Call::Inbox { member: id.clone() }.make(coordinator.clone(), stream::empty());
        let mut inbox = Box::pin(async { self.mailboxes.receive(relayed.await?).await });

        let client = Arc::new(CoordinatorClient {
            id: id.clone(),
            handler: self.handler.clone(),
            dialer: Dialer {
                flags: self.flags.clone(),
                token: self.token.clone(),
                coordinator,
                unreachable: Default::default(),
            },
            mailboxes: self.mailboxes.clone(),
            session: ended,
            membership: Default::default(),
        });
        let executor = BallistaExecutor::new(client.clone(), self.threads);
        let (mut stages, mut steps) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        loop {
            let report = tokio::select! {
                _ = heartbeat.tick() => FlightData::new(),
                Some(status) = stages.next() => FlightData::new().with_app_metadata(Message::encode_to_vec(&status)),
                Some(delivered) = steps.next() => {
                    // Nothing else would tell the coordinator that no reply will come.
                    Result::map_err(delivered, |error: Error| Status::unavailable(error.to_string()))?;
                    continue;
                }
                closed = &mut inbox => return Err(closed.err().unwrap_or_else(taken_for_lost)),
                message = session.tasks.try_next() => {
                    match postcard::from_bytes(&message?.ok_or_else(taken_for_lost)?.app_metadata).map_err(undecodable)? {
                        Order::Stage(definition) => {
                            let definition = MultiTaskDefinition::decode(&definition[..]).map_err(undecodable)?;
                            let tasks = executor.decode(definition).map_err(undecodable)?;
                            stages.extend(tasks.into_iter().map(|task| executor.run(id.clone(), task)));
                        }
                        Order::Step(task) => steps.push(client.run(task)),
                    }
                    continue;
                }
            };
            session.reports.unbounded_send(report).map_err(|_| Status::unavailable("it hung up"))?;
        }
    }
}

fn taken_for_lost() -> Status {
    Status::aborted("it took this worker for lost")
}

fn undecodable(error: impl std::fmt::Display) -> Status {
    Status::internal(format!("cannot decode a task: {error}"))
}

fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}
