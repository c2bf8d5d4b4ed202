//! The engine's transport on a cluster.
//!
//! One port serves Arrow Flight to the workers, and `/metrics`. The workers that are there form a team, which
//! takes each request together: as a job of Ballista's scheduler, or a round directly. If a member is lost or has a
//! fault, a new team takes the request.

mod affinity;
mod flight;
mod metrics;
mod pending;
mod relay;
mod scheduler;
#[cfg(test)]
mod tests;
mod workers;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use adsl_engine::dispatch::Transport;
use adsl_engine::protocol::{Reply, Request};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::memory::MemoryBudget;
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::OptionFuture;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tracing::{error, info, warn};

use self::flight::WorkerService;
pub use self::metrics::record_round;
use self::metrics::{METRICS, record_slowest_shard};
use self::pending::PendingRequests;
use self::relay::Relay;
use self::scheduler::Scheduler;
use self::workers::Workers;
use crate::net::{ServerFlags, Token, opaque};
use crate::process::stop_in_background;
use crate::wire::{Order, Task, TaskExec, Team, VERSION, routes};

/// How often a request is tried while it meets faults, and how much longer each further attempt waits for them to pass.
const ATTEMPTS: u32 = 4;
const BACKOFF: Duration = Duration::from_millis(300);
/// So many losses in one request mean that it kills the workers, and that a supervisor keeps restarting them.
const LOSSES_PER_WORKER: usize = 10;

#[derive(Clone, Debug)]
pub struct Options {
    pub server: ServerFlags,
    pub token: Token,
    /// How long to wait for the workers at the start, and for one whenever all are lost.
    pub patience: Duration,
    /// What the coordinator itself may use, in bytes.
    pub memory: Option<usize>,
}

pub struct Cluster {
    address: SocketAddr,
    patience: Duration,
    budget: MemoryBudget,
    scheduler: Scheduler,
    workers: Arc<Workers>,
    pending: Arc<PendingRequests>,
    /// Absent while a request is under way, so that one which is given up takes its team with it.
    team: Mutex<Option<Team>>,
    _network: Network,
}

impl Cluster {
    /// Listens, and waits until `workers` have joined.
    pub async fn start(listen: &str, workers: usize, options: Options) -> Result<Self> {
        let cluster = Self::listen(listen, options).await?;
        cluster.wait_for(workers).await?;
        Ok(cluster)
    }

    async fn listen(listen: &str, options: Options) -> Result<Self> {
        let network = Network::new()?;
        let (workers, pending) = (Arc::new(Workers::default()), Arc::new(PendingRequests::new()));
        let (listen, patience, budget) =
            (listen.to_owned(), options.patience, MemoryBudget::or_default(options.memory));
        let opened = network.runtime().spawn({
            let (workers, pending) = (workers.clone(), pending.clone());
            async move {
                let listener = options.server.bind(&listen, options.token).await?;
                let (address, scheduler) = (listener.address(), Scheduler::start(workers.clone()).await?);
                let service = WorkerService {
                    scheduler: opaque(scheduler.clone()),
                    workers,
                    pending,
                    relay: Arc::new(Relay::new()),
                };
                let routes = routes(Arc::new(service));
                tokio::spawn(async {
                    let served = listener.serve(routes, std::future::pending()).await;
                    served.inspect_err(|cause| error!("{cause}"))
                });
                Ok((address, scheduler))
            }
        });
        let (address, scheduler) = opened.await.or_fault("cannot start the cluster").flatten()?;
        std::sync::LazyLock::force(&METRICS);
        Ok(Self { address, patience, budget, scheduler, workers, pending, team: Mutex::default(), _network: network })
    }

    async fn wait_for(&self, wanted: usize) -> Result<()> {
        let (address, seconds) = (self.address, self.patience.as_secs_f64());
        info!("listening on {address}, waiting for {wanted} worker{}", if wanted == 1 { "" } else { "s" });
        timeout(self.patience, self.workers.until(|members| members.len() >= wanted)).await.map_err(|_| {
            Error::Fault(format!(
                "only {} of {wanted} workers joined {address} within {seconds} s; start `adsl-worker --coordinator \
                 HOST:{}`, version {VERSION}, with the same ADSL_TOKEN and TLS, or raise --worker-timeout",
                self.workers.count(),
                address.port(),
            ))
        })
    }

    /// Has a team run `request`, and another if that one fails.
    async fn submit(&self, request: Vec<u8>, is_step: bool, attachments: Arc<Vec<Bytes>>) -> Result<Vec<Reply>> {
        let (lost_before, most_losses) = (self.workers.lost(), LOSSES_PER_WORKER * self.workers.count().max(1));
        let mut faults = 0;
        loop {
            let team = self.muster().await?;
            let fault = match self.attempt(&team, &request, is_step, &attachments).await {
                Ok(replies) => {
                    let named = replies
                        .into_iter()
                        .zip(&team.members)
                        .map(|(reply, member)| Reply { worker: member.name.clone(), ..reply });
                    let replies = named.collect();
                    *self.team() = Some(team);
                    return Ok(replies);
                }
                Err(Error::Fault(fault)) => fault,
                Err(bad_input) => return Err(bad_input),
            };
            // A worker may notice the loss of another before we do.
            if timeout(BACKOFF * (faults + 1), self.workers.until(|members| !members.has_all(&team))).await.is_err() {
                warn!("{fault}");
                faults += 1;
                if faults == ATTEMPTS {
                    return Err(Error::Fault(fault));
                }
            }
            if self.workers.lost() - lost_before >= most_losses {
                return Err(Error::Fault(format!(
                    "{most_losses} workers were lost in one round; if they run out of memory, lower --memory or raise train.shards"
                )));
            }
            METRICS.retries.inc();
        }
    }

    /// The last request's team if it is whole, and otherwise all who are there.
    async fn muster(&self) -> Result<Team> {
        if let Some(team) = self.team().take().filter(|team| self.workers.has_all(team)) {
            return Ok(team);
        }
        loop {
            if let members @ [_, ..] = &self.workers.ready()[..] {
                return Ok(Team { id: self.pending.next_name(), members: members.to_vec() });
            }
            timeout(self.patience, self.workers.until(|members| !members.is_empty())).await.map_err(|_| {
                Error::Fault(format!(
                    "all workers were lost, and none joined {} within {} s; start them again, then rerun to resume",
                    self.address,
                    self.patience.as_secs_f64(),
                ))
            })?;
        }
    }

    async fn attempt(
        &self,
        team: &Team,
        request: &[u8],
        is_step: bool,
        attachments: &Arc<Vec<Bytes>>,
    ) -> Result<Vec<Reply>> {
        let mut pending = self.pending.open(team.members.len(), attachments.clone());
        let task = Task { id: pending.id, team: team.clone(), request: request.to_vec() };
        let mut job = None;
        if is_step {
            let order = Order::Step(task).message();
            team.members.iter().for_each(|member| _ = self.workers.send(&member.id, order.clone()));
        } else {
            job = Some(self.scheduler.submit(TaskExec::new(task)).await?);
        }
        let outcome = tokio::select! {
            replies = pending.replies() => replies,
            Some(failure) = OptionFuture::from(job.as_mut().map(|job| job.failure())) => Err(failure),
            () = self.workers.until(|members| !members.has_all(team)) => Err(Error::Fault("a worker was lost".to_owned())),
        };
        if let Some(job) = job.filter(|_| outcome.is_err()) {
            job.cancel().await;
        }
        outcome
    }

    fn team(&self) -> MutexGuard<'_, Option<Team>> {
        self.team.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Transport for Cluster {
    async fn run(&self, request: Request, attachments: Arc<Vec<Bytes>>) -> Result<Vec<Reply>> {
        self.submit(request.encode()?, request.is_step(), attachments)
            .await
            .inspect(|replies| record_slowest_shard(replies))
    }

    fn threads(&self) -> usize {
        self.workers.ready().iter().map(|member| member.threads as usize).sum::<usize>().max(1)
    }

    fn is_cluster(&self) -> bool {
        true
    }

    fn budget(&self) -> Option<&MemoryBudget> {
        Some(&self.budget)
    }

    fn has_newcomers(&self) -> bool {
        self.team().as_ref().is_some_and(|team| self.workers.has_all(team) && self.workers.count() > team.members.len())
    }

    fn regroup(&self) {
        self.team().take_if(|team| self.workers.count() > team.members.len());
    }
}

/// The threads that serve the workers. They are not the caller's, whose work must not delay a heartbeat.
struct Network(Option<Runtime>);

impl Network {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("cluster").enable_all().build();
        Ok(Self(Some(runtime.or_fault("cannot start the cluster's threads")?)))
    }

    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A plain drop blocks, which async code may not.
        if let Some(runtime) = self.0.take() {
            stop_in_background(runtime);
        }
    }
}
