//! `check` and `explain`, which plan a fit and do not train it.

use std::num::NonZeroUsize;

use adsl_cluster::process::ResourceFlags;
use adsl_engine::{Checked, Explanation, Result};

use crate::job::JobFlags;
use crate::stdout::print;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: ResourceFlags,
    /// Also compare the gradient with finite differences, on the job's data
    #[arg(long)]
    gradient: bool,
}

#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: ResourceFlags,
    /// Print the Adsl programs: staging, the loss and its adjoint
    #[arg(long)]
    adsl: bool,
    /// Print the gradient as formulas
    #[arg(long)]
    gradient: bool,
    /// Print the gradient as one SQL query, which `query` runs
    #[arg(long)]
    sql: bool,
    /// In the plan, show what each of this many workers would read, hold and exchange
    #[arg(long, value_name = "N", default_value = "1", conflicts_with_all = ["adsl", "gradient", "sql"])]
    workers: NonZeroUsize,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let engine = self.job.engine(&self.resources)?;
        let Checked { observations, parameter_values, .. } = engine.check()?;
        if self.gradient {
            print(engine.check_gradient()?)?;
        }
        print(format!("ok: {observations} observations to train on, {parameter_values} parameter values to fit\n"))
    }
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let engine = self.job.engine(&self.resources)?;
        let choices = [
            (self.adsl, Explanation::Adsl),
            (self.gradient, Explanation::Gradient),
            (self.sql, Explanation::GradientSql),
            (!(self.adsl || self.gradient || self.sql), Explanation::Plan),
        ];
        let chosen = choices.into_iter().filter(|(is_chosen, _)| *is_chosen);
        let explain = |(_, what)| match what {
            Explanation::Plan => Ok(engine.explain(what)? + "\n" + &engine.explain_workers(self.workers)?),
            _ => engine.explain(what),
        };
        print(chosen.map(explain).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}
