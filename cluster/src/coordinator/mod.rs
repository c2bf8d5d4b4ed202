//! The engine's transport on a cluster.
//!
//! One port serves Arrow Flight to the workers, and `/metrics`. Behind it, Ballista's scheduler turns each request
//! into a job of tasks, and retries those that fail or lose their worker.

mod affinity;
mod flight;
mod metrics;
mod pending;
mod scheduler;
#[cfg(test)]
mod tests;
mod workers;

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use adsl_engine::dispatch::Transport;
use adsl_engine::protocol::{ParameterSource, Reply, Request};
use adsl_planner::error::{Context, Error, Result};
use arrow_flight::flight_service_server::FlightServiceServer;
use async_trait::async_trait;
use bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tonic::service::Routes;
use tracing::{error, info};

use self::flight::WorkerService;
pub use self::metrics::record_round;
use self::metrics::{METRICS, record_slowest_shard};
use self::pending::PendingRequests;
use self::scheduler::Scheduler;
use self::workers::Workers;
use crate::net::{ServerFlags, Token, opaque};
use crate::wire::{LARGEST_MESSAGE, ShardsExec, VERSION};

#[derive(Clone, Debug)]
pub struct Options {
    pub server: ServerFlags,
    pub token: Token,
    /// How long to wait for the workers at the start, and for one whenever all are lost.
    pub patience: Duration,
}

pub struct Cluster {
    address: SocketAddr,
    patience: Duration,
    scheduler: Scheduler,
    workers: Arc<Workers>,
    pending: Arc<PendingRequests>,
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
        let (listen, patience) = (listen.to_owned(), options.patience);
        let opened = network.runtime().spawn({
            let (workers, pending) = (workers.clone(), pending.clone());
            async move {
                let listener = options.server.bind(&listen, options.token).await?;
                let (address, scheduler) = (listener.address(), Scheduler::start(workers.clone()).await?);
                let service = WorkerService { scheduler: opaque(scheduler.clone()), workers, pending };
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
        Ok(Self { address, patience, scheduler, workers, pending, _network: network })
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

    /// Runs `request` on each shard, as one Ballista job, and returns the replies in shard order.
    async fn submit(
        &self,
        request: Bytes,
        shards: Range<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>> {
        if shards.is_empty() {
            return Ok(Vec::new());
        }
        let mut pending = self.pending.open(shards.clone(), parameters);
        let mut submitted = self.scheduler.submit(ShardsExec::new(pending.id(), request, shards)).await?;
        let outcome = tokio::select! {
            replies = pending.replies() => replies,
            failure = submitted.failure() => Err(pending.last_fault().unwrap_or(failure)),
            failure = self.no_workers() => Err(failure),
            failure = self.crash_loop() => Err(failure),
        };
        if outcome.is_err() {
            submitted.cancel().await;
        }
        outcome
    }

    /// Resolves once there has been no worker for too long. Ballista would wait for ever.
    async fn no_workers(&self) -> Error {
        loop {
            self.workers.until(|members| members.is_empty()).await;
            if timeout(self.patience, self.workers.until(|members| !members.is_empty())).await.is_err() {
                return Error::Fault(format!(
                    "all workers were lost, and none joined {} within {} s; start them again, then rerun to resume",
                    self.address,
                    self.patience.as_secs_f64(),
                ));
            }
        }
    }

    /// Resolves if a request keeps killing the workers that a supervisor keeps restarting.
    async fn crash_loop(&self) -> Error {
        const LOSSES_PER_WORKER: usize = 10;
        let (before, limit) = (self.workers.lost(), LOSSES_PER_WORKER * self.workers.count().max(1));
        self.workers.until(|members| members.lost() - before >= limit).await;
        Error::Fault(format!(
            "{limit} workers were lost in one round; if they run out of memory, lower --memory or raise train.shards"
        ))
    }
}

#[async_trait]
impl Transport for Cluster {
    async fn run(
        &self,
        request: Request,
        numbers: Range<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>> {
        let replies = self.submit(request.encode()?.into(), numbers, parameters).await?;
        if request.trains() {
            record_slowest_shard(&replies);
        }
        Ok(replies)
    }

    fn worker_threads(&self) -> Option<u32> {
        Some(self.workers.threads().max(1))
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
