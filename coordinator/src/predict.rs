//! `predict`, which computes outputs on today's tables with a stored run's parameters.

use std::path::PathBuf;

use adsl_cluster::process::ResourceFlags;
use adsl_engine::Result;
use adsl_runs::export::write_outputs;
use adsl_runs::predict::predict;
use adsl_runs::store::Store;
use tracing::info;

use crate::job::JobFlags;

#[derive(clap::Args)]
pub struct Predict {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: ResourceFlags,
    /// The run whose parameters to use [default: the latest]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// The folder for the outputs, each as TABLE.parquet
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Predict {
    pub async fn run(self) -> Result<()> {
        let job = self.job.required_job()?;
        let (store, model) = (Store::open(&job.store).await?, job.read_model()?);
        let run = store.run_or_latest(self.run.as_deref()).await?;
        let (manifest, engine) = (run.manifest.clone()?, self.job.engine(&self.resources)?);
        let outputs = predict(&engine, (&job, &model), &manifest, &run.parameters(true).await?)?;
        for file in write_outputs(&outputs, &self.out)? {
            info!("wrote {} with the parameters of run {}", file.display(), run.id);
        }
        Ok(())
    }
}
