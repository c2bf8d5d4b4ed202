//! `check` and `explain`, which plan a fit and do not train it.

use std::sync::Arc;

use adsl_planner::error::Result;
use adsl_planner::fit::{Dataset, Fit, Fold, ShardSize};
use adsl_worker::resources::Resources;
use rayon::prelude::*;
use tracing::warn;

use super::job::{JobFlags, read_model};
use super::print;

#[derive(clap::Args)]
pub(super) struct Check {
    #[command(flatten)]
    planning: Planning,
    /// Also compare the gradient with finite differences, on the job's data
    #[arg(long)]
    gradient: bool,
}

#[derive(clap::Args)]
pub(super) struct Explain {
    #[command(flatten)]
    planning: Planning,
    /// Print the Adsl programs: staging, the loss and its adjoint
    #[arg(long)]
    adsl: bool,
    /// Print the gradient as formulas
    #[arg(long)]
    gradient: bool,
    /// Print the gradient as one SQL query, which `query` runs
    #[arg(long)]
    sql: bool,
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
        let stays_hidden =
            job.evaluate.as_ref().filter(|evaluate| !evaluate.refit).map(|evaluate| evaluate.holdout.is_some());
        let (model, threads) = (read_model(&job)?, self.resources.start_threads()?);
        let dataset = Arc::new(Dataset::load(job, model, threads, self.resources.memory()).await?);
        let fit = Fit::new(dataset.clone(), (stays_hidden == Some(true)).then_some(Fold::HOLDOUT_ORIGIN))?;
        let survey = fit.survey()?;
        survey.warnings.iter().for_each(|warning| warn!("{warning}"));
        match survey.folds.last().filter(|_| stays_hidden == Some(false)) {
            Some(fold) => Fit::new(dataset, Some(fold.origin())),
            None => Ok(fit),
        }
    }
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let fit = self.planning.fit().await?;
        if self.gradient {
            print(fit.check_gradient()?)?;
        }
        let rows: usize = fit.problem.start.parameters.iter().map(|cells| cells.value.len()).sum();
        print(format!("ok: {} observations to train on, {rows} parameter values to fit\n", fit.observations()))
    }
}

impl Explain {
    pub async fn run(self) -> Result<()> {
        let fit = self.planning.fit().await?;
        let mut parts = Vec::new();
        if self.adsl {
            parts.push(fit.explain_adsl());
        }
        if self.gradient {
            parts.push(fit.explain_gradient()?);
        }
        if self.sql {
            parts.push(fit.gradient_sql()?);
        }
        if !parts.is_empty() {
            return print(parts.join("\n"));
        }
        let shards: Vec<ShardSize> =
            (0..fit.plan.shards).into_par_iter().map(|index| ShardSize::of(&fit.stage(index))).collect();
        print(fit.explain(&shards))
    }
}
