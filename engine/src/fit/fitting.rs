//! One fit, from its start values to its last round, and what can be read of it then.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::settings::Optimizer;
use adsl_core::train::{Descent, Row, Trained};
use adsl_planner::error::{Context, Result};
use adsl_planner::memory::Pinned;
use adsl_planner::staging::ShardSize;
use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use bytes::Bytes;
use tracing::{info, warn};

use super::checkpoints::{Checkpoints, FitKey, SavedFit};
use super::progress::Progress;
use super::rounds::Rounds;
use crate::dispatch::Dispatcher;
use crate::evaluate::{Fold, OutputTable, ReportData, Score, join_keys};
use crate::parameters::{ParameterRows, Parameters, PreviousRun, attach_values, fingerprint, floats_of, state_table};
use crate::protocol::{Evaluation, FitSummary, Operation, Part, Saved, Staged};
use crate::training::bytes_per_row;

pub struct Fitting {
    dispatcher: Arc<Dispatcher>,
    origin: Option<f64>,
    pub summary: FitSummary,
    /// The key columns of each of the summary's parameter tables. A fold has no need of them.
    pub keys: Vec<RecordBatch>,
    pub shards: Vec<ShardSize>,
    /// Of the trained parameters, those that any shard reaches.
    reached_rows: usize,
    pub descent: Descent,
    /// Each parameter as the fit begins, and after its end as it ended. In between, the executors have the rows.
    pub state: Vec<ParameterRows>,
    /// Whether the fit begins elsewhere than at the model's start values.
    pub(super) is_warm: bool,
    /// Names the fitted values to the executors.
    name: u128,
    memory: Vec<Pinned>,
}

impl Fitting {
    /// Plans a fit with the targets from `origin` on hidden, and stages its shards. It stands at its start values.
    pub(crate) async fn prepare(dispatcher: Arc<Dispatcher>, origin: Option<f64>) -> Result<Self> {
        let nothing = Arc::default();
        let summary: FitSummary = dispatcher.ask(origin, Operation::Plan, &nothing).await?;
        let rows = summary.parameter_rows;
        // Beside what an executor has of a row: its start value, and its fitted one with the state to publish.
        let bytes = rows * (bytes_per_row(&summary.plan, rows) + size_of::<Row<f64>>());
        let memory = Vec::from_iter(pin(&dispatcher, &format!("{rows} parameter rows"), bytes)?);
        let fresh = |(_, values): (usize, Part)| {
            Ok(ParameterRows::fresh(floats_of(values.into_bytes()?), summary.plan.precision))
        };
        let state = dispatcher
            .run(origin, Operation::StartValues, &nothing)
            .await?
            .into_iter()
            .map(fresh)
            .collect::<Result<_>>()?;
        let Staged { shards, owned_rows, shared_rows } = dispatcher.ask(origin, Operation::Stage, &nothing).await?;
        let (keys, descent, is_warm) = Default::default();
        let (name, reached_rows) = (uuid::Uuid::new_v4().as_u128(), owned_rows + shared_rows);
        Ok(Self { dispatcher, origin, summary, keys, shards, reached_rows, descent, state, is_warm, name, memory })
    }

    pub(super) async fn fetch_keys(&mut self) -> Result<()> {
        for table in &self.summary.parameter_tables {
            let pieces = self.dispatcher.run(self.origin, Operation::Keys(table.clone()), &Arc::default()).await?;
            let keys = join_keys(&pieces.into_iter().map(|(_, keys)| keys.into_batch()).collect::<Result<Vec<_>>>()?)?;
            let bytes = keys.columns().iter().map(|key| key.to_data().get_slice_memory_size().unwrap_or(0)).sum();
            self.memory.extend(pin(&self.dispatcher, &format!("the keys of {}", table.name), bytes)?);
            self.keys.push(keys);
        }
        Ok(())
    }

    pub(super) async fn train(
        &mut self,
        mut checkpoints: Option<&mut Checkpoints<'_>>,
        on_progress: &(dyn Fn(&Progress) + Sync),
    ) -> Result<()> {
        let plan = self.summary.plan;
        info!(
            "fitting {} observations{}: epochs = {}, batch = {}, shards = {}, rounds = {}, finish = {}",
            self.summary.observations,
            if self.origin.is_some() { " with targets held out" } else { "" },
            plan.epochs,
            plan.batch,
            plan.shards,
            plan.rounds,
            plan.finish
        );
        let earlier = match checkpoints.as_deref_mut() {
            Some(checkpoints) => checkpoints.resume(FitKey::new(self.origin, &plan, &self.state)?).await?,
            None => None,
        };
        match earlier {
            Some(SavedFit { descent, has_ended: true, parts }) => {
                self.state = parts
                    .as_chunks()
                    .0
                    .iter()
                    .map(|parts| ParameterRows::of_parts(parts.clone(), plan.precision))
                    .collect();
                self.descent = descent;
            }
            earlier => self.descend(earlier, checkpoints.as_deref_mut(), on_progress).await?,
        }
        if let Some(checkpoints) = checkpoints {
            let parts = self.state.iter().flat_map(ParameterRows::to_parts).collect();
            checkpoints.note(SavedFit { descent: self.descent.clone(), has_ended: true, parts });
        }
        on_progress(&Progress { has_ended: true, ..Progress::new(&plan, &self.descent) });
        self.convergence_warnings().iter().for_each(|warning| warn!("{warning}"));
        Ok(())
    }

    async fn descend(
        &mut self,
        earlier: Option<SavedFit>,
        checkpoints: Option<&mut Checkpoints<'_>>,
        on_progress: &(dyn Fn(&Progress) + Sync),
    ) -> Result<()> {
        let trained = &self.summary.trained;
        let saved = match earlier {
            Some(SavedFit { descent, parts, .. }) => (Saved::Snapshot(descent.steps()), parts, descent),
            None if self.is_warm => (
                Saved::WarmStart,
                trained.iter().map(|trained| self.state[trained.id.index()].to_rows()).collect(),
                Descent::default(),
            ),
            None => (Saved::Start, Vec::new(), Descent::default()),
        };
        let mut rounds =
            Rounds::new(&self.dispatcher, self.origin, &self.summary, saved, self.reached_rows * size_of::<Row<f32>>());
        let mut parts = vec![Vec::new(); 2 * trained.len()];
        for (number, part) in rounds.run(checkpoints, on_progress).await? {
            parts[number - 1].push(part.into_bytes()?);
        }
        self.descent = { rounds }.descent;
        for (trained, [numbers, rows]) in trained.iter().zip(parts.as_chunks_mut().0) {
            self.state[trained.id.index()]
                .overwrite(numbers.drain(..).zip(rows.drain(..)).map(<[Bytes; 2]>::from).collect());
        }
        Ok(())
    }

    /// Signs that the fit ended too soon.
    pub(crate) fn convergence_warnings(&self) -> Vec<String> {
        let FitSummary { plan, trained, parameter_tables, .. } = &self.summary;
        let still_moving = |trained: &Trained| {
            let (moving, stepped) =
                self.state[trained.id.index()].still_moving(trained, |moving, stepped| moving * 10 > stepped)?;
            let name = parameter_tables.iter().find_map(|table| table.qualified(trained.id)).unwrap_or_default();
            Some(format!(
                "`{name}` was still moving at full speed in {moving} of its {stepped} rows; raise `epochs` or its `rate`, or set `finish`"
            ))
        };
        match self.descent.converged() {
            Some(false) => {
                let passes = self.descent.objectives.len();
                vec![format!("the objective was still falling after {passes} passes of the finish; raise `finish`")]
            }
            None if plan.optimizer == Optimizer::Adam => trained.iter().filter_map(still_moving).collect(),
            _ => Vec::new(),
        }
    }

    /// The parameters as they stand, with what a warm start needs. `warm` is what this fit started from.
    pub(super) fn parameters(&self, warm: Option<&PreviousRun>) -> Result<Parameters> {
        let (state, mut parameters) = (&self.state, Parameters::default());
        for (place, (table, keys)) in self.summary.parameter_tables.iter().zip(&self.keys).enumerate() {
            let names = keys.schema_ref().fields().iter().map(|field| field.name().clone());
            let values = table.parameters.iter().map(|(id, name)| {
                (name.clone(), Arc::new(Float64Array::new(state[id.index()].value.clone(), None)) as ArrayRef)
            });
            let columns = names.zip(keys.columns().iter().cloned()).chain(values);
            let values = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)));
            parameters.values.insert(table.name.clone(), values.or_fault("cannot assemble a table")?);
            let state = state_table(table, keys, state, &self.summary.plan, warm.map(|warm| &warm.tables[place]));
            parameters.state.insert(table.name.clone(), state.or_fault("cannot assemble the optimiser's state")?);
        }
        Ok(parameters)
    }

    pub fn fingerprint(&self) -> Result<String> {
        fingerprint(&self.summary.parameter_tables, &self.keys, &self.state)
    }

    /// The runs of a table's pieces that the executors can compute at once.
    pub fn piece_ranges(&self, table: &OutputTable) -> impl Iterator<Item = Range<usize>> + use<> {
        table.piece_ranges(self.dispatcher.transport.threads())
    }

    pub(crate) async fn outputs(&self, table: &OutputTable, pieces: Range<usize>) -> Result<Vec<RecordBatch>> {
        let parts = self.evaluate(Evaluation::Outputs { table: table.clone(), pieces, as_parquet: false }).await?;
        parts.map(Part::into_batch).collect()
    }

    /// Each piece as a Parquet file.
    pub async fn output_files(&self, table: &OutputTable, pieces: Range<usize>) -> Result<Vec<Bytes>> {
        let parts = self.evaluate(Evaluation::Outputs { table: table.clone(), pieces, as_parquet: true }).await?;
        parts.map(Part::into_bytes).collect()
    }

    pub(super) async fn score(&self, fold: &Fold) -> Result<Score> {
        self.dispatcher.ask(self.origin, self.operation(Evaluation::Score(fold.clone())), &self.values()).await
    }

    /// `series` are those that the report draws.
    pub async fn report_data(&self, series: Vec<Vec<u8>>) -> Result<ReportData> {
        self.dispatcher.ask(self.origin, self.operation(Evaluation::ReportData(series)), &self.values()).await
    }

    async fn evaluate(&self, what: Evaluation) -> Result<impl Iterator<Item = Part> + use<>> {
        Ok(self
            .dispatcher
            .run(self.origin, self.operation(what), &self.values())
            .await?
            .into_iter()
            .map(|(_, part)| part))
    }

    fn operation(&self, what: Evaluation) -> Operation {
        Operation::Evaluate { values: self.name, what }
    }

    fn values(&self) -> Arc<Vec<Bytes>> {
        Arc::new(attach_values(&self.state))
    }
}

/// Counts what a cluster's coordinator holds. On one machine, the executor has counted it.
fn pin(dispatcher: &Dispatcher, what: &str, bytes: usize) -> Result<Option<Pinned>> {
    let what = format!("in the coordinator, {what}");
    dispatcher.transport.budget().map(|budget| budget.pin(&what, bytes, "fit fewer parameters")).transpose()
}
