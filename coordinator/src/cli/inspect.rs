//! `check` and `explain`, which plan a fit and do not train it.

use std::sync::Arc;

use adsl_planner::error::Result;
use adsl_planner::fit::{Dataset, Fit, ShardSize};
use adsl_worker::resources::Resources;
use rayon::prelude::*;
use tracing::warn;

use super::job::{JobFlags, read_model};
use super::print;

#[derive(clap::Args)]
pub(super) struct Check {
    #[command(flatten)]
    planning: Planning,
}

#[derive(clap::Args)]
pub(super) struct Explain {
    #[command(flatten)]
    planning: Planning,
    /// Print the Adsl programs: staging, the loss and its adjoint
    #[arg(long)]
    adsl: bool,
}

#[derive(clap::Args)]
struct Planning {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: Resources,
}

impl Planning {
    /// The fit that a run would publish.
    async fn fit(&self) -> Result<Fit> {
        let job = self.job.required_job()?;
        let origin =
            job.evaluate.as_ref().filter(|evaluate| evaluate.holdout.is_some() && !evaluate.refit).map(|_| 1.0);
        let (model, threads) = (read_model(&job)?, self.resources.start_threads()?);
        let fit = Fit::new(Arc::new(Dataset::load(job, model, threads, self.resources.memory()).await?), origin)?;
        fit.warnings().iter().for_each(|warning| warn!("{warning}"));
        Ok(fit)
    }
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let fit = self.planning.fit().await?;
        let rows: usize = fit.problem.start.parameters.iter().map(|cells| cells.value.len()).sum();
        print(format!("ok: {} observations to train on, {rows} parameter values to fit\n", fit.observations()))
    }
}

impl Explain {
    pub async fn run(self) -> Result<()> {
        let fit = self.planning.fit().await?;
        if self.adsl {
            return print(fit.explain_adsl());
        }
        let shards: Vec<ShardSize> =
            (0..fit.plan.shards).into_par_iter().map(|index| ShardSize::of(&fit.stage(index))).collect();
        print(fit.explain(&shards))
    }
}
