//! The command without a name: train, score and publish one run.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adsl_cluster::coordinator::{Cluster, Options, record_round};
use adsl_cluster::net::{ServerFlags, Token};
use adsl_cluster::process::{ResourceFlags, stop_signal};
use adsl_engine::dispatch::{Dispatcher, Transport};
use adsl_engine::{CancellationToken, Device, Progress};
use adsl_planner::error::{Context, Error, Result};
use adsl_runs::run::Run;
use adsl_runs::store::Store;
use futures::FutureExt;

use crate::job::JobFlags;
use crate::progress::show_progress;
use crate::stdout::print;

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: ResourceFlags,
    /// Print the manifest on stdout
    #[arg(long)]
    json: bool,
    /// Ignore an unfinished run, and start from the beginning
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "On a cluster")]
struct ClusterFlags {
    /// Train on the adsl-worker processes that connect here, and serve /metrics
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// How many workers to wait for; more may join later
    #[arg(long, value_name = "N", default_value = "1", requires = "listen")]
    workers: NonZeroUsize,
    /// How long to wait for them, and for one whenever all are lost
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "listen")]
    worker_timeout: u32,
    #[command(flatten)]
    server: ServerFlags,
}

impl Train {
    pub async fn run(self) -> Result<()> {
        let started = Instant::now();
        self.resources.tune_allocator();
        let job = self.job.required_job()?;
        let model = job.read_model()?;
        let store = Store::open(&job.store).await?.lock().await?;
        let (mut stop, stopped) = (Box::pin(stop_signal()?), |signal| Error::Cancelled(format!("stopped by {signal}")));
        let transport = tokio::select! {
            transport = self.transport() => transport?,
            signal = &mut stop => return Err(stopped(signal)),
        };

        let cancellation = CancellationToken::new();
        let signal = tokio::spawn({
            let cancellation = cancellation.clone();
            stop.inspect(move |_| cancellation.cancel())
        });
        let dispatcher = Arc::new(Dispatcher::new(transport, cancellation, job, model));
        let on_progress = &report_progress();
        let outcome =
            Run { dispatcher: &dispatcher, store: &store, on_progress, fresh: self.fresh, started }.execute().await;
        // The process is about to end, and freeing its tables one by one would only delay that.
        std::mem::forget(dispatcher);
        let manifest = match outcome {
            Err(Error::Cancelled(_)) => return Err(stopped(signal.await.or_fault("cannot catch signals")?)),
            outcome => outcome?,
        };
        if self.json {
            print(serde_json::to_string_pretty(&manifest).or_fault("cannot write the manifest")? + "\n")?;
        }
        manifest.verdict()
    }

    async fn transport(&self) -> Result<Box<dyn Transport>> {
        let ClusterFlags { listen: Some(listen), workers, worker_timeout, server } = &self.cluster else {
            return Ok(Box::new(self.resources.executor()?));
        };
        if self.resources.device != Device::Cpu {
            return Err(Error::Invalid("with --listen only the workers train, so give --device to them".to_owned()));
        }
        let patience = Duration::from_secs((*worker_timeout).into());
        let options =
            Options { server: server.clone(), token: Token::from_env()?, patience, memory: self.resources.memory() };
        Ok(Box::new(Cluster::start(listen, workers.get(), options).await?))
    }
}

/// To people, and to Prometheus.
fn report_progress() -> impl Fn(&Progress) + Sync {
    let show = show_progress();
    move |progress| {
        if !progress.has_ended {
            record_round(progress.elapsed, progress.visited);
        }
        show(progress);
    }
}
