//! `query`.

use std::io::{Write, stdout};

use adsl_planner::error::{Context, Result};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use super::job::JobFlags;
use super::{print, printed};
use crate::query::{Catalog, Engine, Failure, Format, Printer, Statement, query_runtime};
use crate::store::Store;

#[derive(clap::Args)]
pub(super) struct Query {
    #[command(flatten)]
    job: JobFlags,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// One statement, over parameters.TABLE, outputs.TABLE, history.TABLE, runs and the job's tables
    #[arg(allow_hyphen_values = true)]
    sql: String,
}

impl Query {
    pub async fn run(self) -> Result<()> {
        let runtime = query_runtime()?;
        let answered = runtime.spawn(self.answer()).await;
        runtime.shutdown_background();
        answered.or_fault("the query failed")?
    }

    async fn answer(self) -> Result<()> {
        let statement = &Statement::parse(&self.sql)?;
        // One query would not repay a cache.
        let catalog = Catalog::new(self.job.store().await?.unwrap_or_else(Store::empty), 0);
        let engine = &Engine::new(&Engine::session(), self.job.job()?);
        let plan = catalog
            .read(|snapshot| async move { engine.prepare(&snapshot, statement).await?.plan(Vec::new()).await })
            .await?;

        let mut printer = Printer::new(self.format, plan.schema());
        let mut batches = execute_stream(plan, engine.state().task_ctx()).map_err(Failure::from)?;
        while let Some(batch) = batches.try_next().await.map_err(Failure::from)? {
            if let Err(error) = stdout().write_all(&printer.batch(&batch)?) {
                return printed(Err(error));
            }
        }
        print(printer.end()?)
    }
}
