//! Runs tasks on a cluster of workers, knowing nothing of what the tasks are.
//!
//! One port serves Arrow Flight to the workers, and `/metrics`. Behind it, Ballista's scheduler turns each job into
//! tasks and retries those that fail or lose their worker.

mod flight;
mod jobs;
mod metrics;
mod pins;
mod scheduler;
#[cfg(test)]
mod tests;
mod workers;

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use adsl_planner::error::{Context, Error, Result};
use adsl_worker::cluster::plan::ShardsExec;
use adsl_worker::cluster::wire::{LARGEST_MESSAGE, VERSION};
use adsl_worker::net::{ServerFlags, Token};
use adsl_worker::task::{Link, Reply};
use arrow_flight::flight_service_server::FlightServiceServer;
use bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tonic::service::Routes;
use tracing::{error, info};

use self::flight::WorkerService;
use self::jobs::Jobs;
use self::metrics::METRICS;
pub(crate) use self::metrics::{record_round, record_slowest_shard};
use self::scheduler::Scheduler;
use self::workers::Workers;
use crate::opaque::opaque;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub server: ServerFlags,
    pub token: Token,
    /// How long to wait for the workers at the start, and for one whenever all are lost.
    pub patience: Duration,
}

pub(crate) struct Cluster {
    address: SocketAddr,
    patience: Duration,
    scheduler: Scheduler,
    workers: Arc<Workers>,
    jobs: Arc<Jobs>,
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
        let (workers, jobs) = (Arc::new(Workers::default()), Arc::new(Jobs::new()));
        let (listen, patience) = (listen.to_owned(), options.patience);
        let opened = network.runtime().spawn({
            let (workers, jobs) = (workers.clone(), jobs.clone());
            async move {
                let listener = options.server.bind(&listen, options.token).await?;
                let (address, scheduler) = (listener.address(), Scheduler::start(workers.clone()).await?);
                let service = WorkerService { scheduler: opaque(scheduler.clone()), workers, jobs };
                let routes = Routes::new(FlightServiceServer::new(service).max_decoding_message_size(LARGEST_MESSAGE));
                tokio::spawn(async {
                    let served = listener.serve(routes, std::future::pending()).await;
                    served.inspect_err(|cause| error!("{cause}"))
                });
                Ok((address, scheduler))
            }
        });
        let (address, scheduler) = opened.await.or_fault("cannot start the cluster").flatten()?;
        std::sync::LazyLock::force(&METRICS);
        Ok(Self { address, patience, scheduler, workers, jobs, _network: network })
    }

    async fn wait_for(&self, wanted: usize) -> Result<()> {
        let (address, seconds) = (self.address, self.patience.as_secs_f64());
        info!("listening on {address}, waiting for {wanted} worker{}", if wanted == 1 { "" } else { "s" });
        timeout(self.patience, self.workers.until(|roster| roster.len() >= wanted)).await.map_err(|_| {
            Error::Fault(format!(
                "only {} of {wanted} workers joined {address} within {seconds} s; start `adsl-worker --coordinator \
                 HOST:{}`, version {VERSION}, with the same ADSL_TOKEN and TLS, or raise --worker-timeout",
                self.workers.count(),
                address.port(),
            ))
        })
    }

    /// The threads of all workers. A job with this many shards reaches every one of them.
    pub fn threads(&self) -> u32 {
        self.workers.threads().max(1)
    }

    /// Runs `task` on each shard, as one Ballista job, and returns the replies in shard order.
    pub async fn run(&self, task: Bytes, shards: Range<u32>, link: Arc<dyn Link + Send>) -> Result<Vec<Reply>> {
        if shards.is_empty() {
            return Ok(Vec::new());
        }
        let mut job = self.jobs.open(shards.clone(), link);
        let mut submitted = self.scheduler.submit(ShardsExec::new(job.key(), task, shards)).await?;
        let outcome = tokio::select! {
            replies = job.replies() => replies,
            failure = submitted.failure() => Err(job.last_fault().unwrap_or(failure)),
            failure = self.desertion() => Err(failure),
            failure = self.attrition() => Err(failure),
        };
        if outcome.is_err() {
            submitted.cancel().await;
        }
        outcome
    }

    /// Resolves once there has been no worker for too long. Ballista would wait for ever.
    async fn desertion(&self) -> Error {
        loop {
            self.workers.until(|roster| roster.is_empty()).await;
            if timeout(self.patience, self.workers.until(|roster| !roster.is_empty())).await.is_err() {
                return Error::Fault(format!(
                    "all workers were lost, and none joined {} within {} s; start them again, then rerun to resume",
                    self.address,
                    self.patience.as_secs_f64(),
                ));
            }
        }
    }

    /// Resolves if a job keeps killing the workers that a supervisor keeps restarting.
    async fn attrition(&self) -> Error {
        const LIVES: usize = 10;
        let (before, limit) = (self.workers.lost(), LIVES * self.workers.count().max(1));
        self.workers.until(|roster| roster.lost() - before >= limit).await;
        Error::Fault(format!(
            "{limit} workers were lost in one round; if they run out of memory, lower --memory or raise train.shards"
        ))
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
            runtime.shutdown_background();
        }
    }
}
