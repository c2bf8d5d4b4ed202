//! The command without a name: train, score and publish one run.

use std::sync::Arc;
use std::time::Instant;

use adsl_planner::error::{Context, Result};
use adsl_worker::resources::Resources;

use super::job::{JobFlags, read_model};
use super::print;
use crate::store::Store;
use crate::train::{self, Carrier, Crew};

#[derive(clap::Args)]
pub(super) struct Train {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: Resources,
    /// Print the manifest on stdout
    #[arg(long)]
    json: bool,
}

impl Train {
    pub async fn run(self) -> Result<()> {
        let started = Instant::now();
        let job = self.job.required_job()?;
        let model = read_model(&job)?;
        let store = Store::open(&job.store).await?.lock().await?;
        let crew = Crew::new(Carrier::Embedded(Arc::new(self.resources.workshop()?)), &job, model)?;
        let manifest = train::run(&job, &crew, &store, started).await?;
        // The process is about to end, and freeing its tables one by one would only delay that.
        std::mem::forget(crew);
        if self.json {
            print(serde_json::to_string_pretty(&manifest).or_fault("cannot write the manifest")? + "\n")
        } else {
            Ok(())
        }
    }
}
