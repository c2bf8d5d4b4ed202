//! `predict`, which computes outputs on today's tables with a stored run's parameters.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adsl_core::settings::Optimizer;
use adsl_core::train::State;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::fit::{Dataset, OutputTable, Problem};
use adsl_worker::resources::Resources;
use parquet::arrow::ArrowWriter;
use rayon::prelude::*;
use tracing::{info, warn};

use super::job::{JobFlags, read_model};
use crate::store::{Store, parquet_properties};
use crate::train::{Inheritance, model_hash};

#[derive(clap::Args)]
pub(super) struct Predict {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    resources: Resources,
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
        let (store, model) = (Store::open(&job.store).await?, read_model(&job)?);
        let run = match self.run {
            Some(run) => run,
            None => store.latest().await?.ok_or_else(|| {
                Error::Invalid(format!("the store {} has no published run; train one first", store.location()))
            })?,
        };
        if store.manifest(&run).await?["model"].as_str().is_some_and(|hash| hash != model_hash(&model)) {
            warn!("the model has changed since run {run} was trained");
        }
        let threads = self.resources.start_threads()?;
        let problem = Problem::untrained(Arc::new(Dataset::load(job, model, threads, self.resources.memory()).await?))?;
        let outputs = problem.output_tables();
        if outputs.is_empty() {
            return Err(Error::Invalid("the model has no `predict` or `output` to compute".to_owned()));
        }
        let state = parameters(&problem, &store, &run).await?;

        // Files are moved in only when all are whole, so that a failure leaves the last ones as they were.
        let cannot_write = format!("cannot write to {}", self.out.display());
        let aside = fs::create_dir_all(&self.out).and_then(|()| tempfile::tempdir_in(&self.out));
        let aside = aside.or_invalid(&cannot_write)?;
        let file = |table: &OutputTable| format!("{}.parquet", table.name);
        outputs.iter().try_for_each(|table| write(&problem, table, &state, &aside.path().join(file(table))))?;
        for name in outputs.iter().map(file) {
            fs::rename(aside.path().join(&name), self.out.join(&name)).or_fault(&cannot_write)?;
            info!("wrote {} with the parameters of run {run}", self.out.join(name).display());
        }
        Ok(())
    }
}

async fn parameters(problem: &Problem, store: &Store, run: &str) -> Result<State> {
    let tables = problem.parameter_tables();
    let starts = tables.iter().map(|table| problem.start_table(table)).collect::<Result<Vec<_>>>()?;
    let inheritance = Inheritance::read(store, run, &tables, &starts, true).await?;
    let (_, untrained) = inheritance.kept_and_new();
    if !untrained.is_empty() {
        return Err(Error::Invalid(format!(
            "run {run} has no values for `{}`; train this model first, or name a run of it with --run",
            untrained.join("`, `")
        )));
    }
    for (table, changes) in inheritance.key_changes()?.into_iter().filter(|(_, changes)| changes.new > 0) {
        warn!("keys of `{table}` that are new since run {run}, and take start values: {}", changes.new);
    }
    let mut state = problem.start.clone();
    inheritance.hand_down(&mut state, Optimizer::Sgd);
    for cells in &mut state.parameters {
        // As in training, a start value that today's data cannot give is the mean of the others.
        let known = cells.value.iter().filter(|value| !value.is_nan());
        let mean = known.clone().sum::<f64>() / known.count() as f64;
        cells.value.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = mean);
    }
    Ok(state)
}

fn write(problem: &Problem, table: &OutputTable, state: &State, path: &Path) -> Result<()> {
    let cannot_write = format!("cannot write {}", path.display());
    let first = problem.outputs(table.table, 0, state)?;
    let (file, properties) = (File::create(path).or_fault(&cannot_write)?, parquet_properties(&first.schema()));
    let mut writer = ArrowWriter::try_new(file, first.schema(), Some(properties)).or_fault(&cannot_write)?;
    writer.write(&first).or_fault(&cannot_write)?;
    for pieces in Vec::from_iter(1..table.pieces).chunks(4 * rayon::current_num_threads()) {
        for batch in pieces.par_iter().map(|&piece| problem.outputs(table.table, piece, state)).collect::<Vec<_>>() {
            writer.write(&batch?).or_fault(&cannot_write)?;
        }
    }
    writer.into_inner().or_fault(&cannot_write)?.sync_all().or_fault(&cannot_write)
}
