//! The command without a name: train, score and publish one run.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adsl_planner::error::{Context, Error, Result};
use adsl_worker::net::{ServerFlags, Token};
use adsl_worker::resources::Resources;
use adsl_worker::signal::stop_signal;
use futures::FutureExt;

use super::job::{JobFlags, read_model};
use super::print;
use crate::cluster::{Cluster, Options};
use crate::store::Store;
use crate::train::{self, Carrier, Checkpoints, Crew, Stop};

#[derive(clap::Args)]
pub(super) struct Train {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: Resources,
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
        let job = self.job.required_job()?;
        let model = read_model(&job)?;
        let store = Store::open(&job.store).await?.lock().await?;
        let stop: Stop = stop_signal()?.map(|signal| Error::Fault(format!("stopped by {signal}"))).boxed().shared();
        let carrier = tokio::select! {
            carrier = self.carrier() => carrier?,
            stopped = stop.clone() => return Err(stopped),
        };
        let crew = Crew::new(carrier, stop, &job, model.clone())?;
        let mut checkpoints = Checkpoints::new(&store, &crew, &job, &model, self.fresh)?;
        let outcome = train::run(&job, &crew, &mut checkpoints, &store, started).await;
        checkpoints.conclude(&outcome).await;
        // The process is about to end, and freeing its tables one by one would only delay that.
        std::mem::forget(crew);
        let manifest = outcome?;
        if self.json {
            print(serde_json::to_string_pretty(&manifest).or_fault("cannot write the manifest")? + "\n")?;
        }
        manifest.verdict()
    }

    async fn carrier(&self) -> Result<Carrier> {
        let ClusterFlags { listen: Some(listen), workers, worker_timeout, server } = &self.cluster else {
            return Ok(Carrier::Embedded(Arc::new(self.resources.workshop()?)));
        };
        let patience = Duration::from_secs((*worker_timeout).into());
        let options = Options { server: server.clone(), token: Token::from_env()?, patience };
        Cluster::start(listen, workers.get(), options).await.map(Carrier::Cluster)
    }
}
