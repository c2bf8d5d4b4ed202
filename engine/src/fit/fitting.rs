//! One fit, from its start values to its last round, and what can be read of it then.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::train::{Descent, Row, Status};
use adsl_planner::codec::{decode, encode, slice_bytes};
use adsl_planner::error::{Context, Result};
use adsl_planner::job::Job;
use adsl_planner::memory::Pinned;
use adsl_planner::staging::ShardSize;
use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use bytes::Bytes;
use fixedbitset::FixedBitSet;
use futures::{StreamExt, TryStreamExt, stream};
use tracing::info;

use super::checkpoints::{Checkpoints, FitKey, SavedFit};
use super::findings::{Findings, ParameterFindings};
use super::progress::Progress;
use super::rounds::Rounds;
use crate::chunks::Chunks;
use crate::dispatch::Dispatcher;
use crate::evaluate::{Backtest, Fold, OutputTable, ParameterTable, ReportData, Score, join_keys, piece_ranges};
use crate::parameters::{
    ERROR_SUFFIX, ParameterRows, Parameters, PreviousRun, attach_values, fingerprint, floats_of, state_table,
};
use crate::parquet_file::KeyFiles;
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
    pub findings: Findings,
    /// After a warm start, for each trained parameter: the rows that an earlier fit has trained.
    pub(super) inherited: Option<Vec<FixedBitSet>>,
    /// Names the fitted values to the executors.
    name: u128,
    memory: Vec<Pinned>,
}

impl Fitting {
    /// Plans a fit with the targets from `origin` on hidden, and stages its shards. It stands at its start values.
    pub(crate) async fn prepare(dispatcher: Arc<Dispatcher>, origin: Option<f64>) -> Result<Self> {
        let nothing = Arc::default();
        let summary: FitSummary = dispatcher.ask(origin, Operation::Plan, &nothing).await?;
        let rows = summary.parameter_rows.iter().sum::<usize>();
        // Beside what an executor has of a row: its start value, and its fitted one with the state to publish.
        let bytes = rows * (bytes_per_row(&summary.plan, rows) + size_of::<Row<f64>>());
        let memory = Vec::from_iter(pin(&dispatcher, &format!("{rows} parameter rows"), bytes)?);
        let fresh = |(parameter, given): (usize, Part)| {
            let values = match (floats_of::<f64>(given.into_bytes()?), summary.parameter_rows[parameter]) {
                (given, rows) if given.len() < rows => vec![given[0]; rows].into(),
                (given, _) => given,
            };
            Ok(ParameterRows::fresh(values, summary.plan.precision))
        };
        let state = dispatcher
            .run(origin, Operation::StartValues, &nothing)
            .await?
            .into_iter()
            .map(fresh)
            .collect::<Result<_>>()?;
        let Staged { shards, owned_rows, shared_rows, .. } = dispatcher.ask(origin, Operation::Stage, &nothing).await?;
        let (keys, descent, findings, inherited) = Default::default();
        let (name, reached_rows) = (uuid::Uuid::new_v4().as_u128(), owned_rows + shared_rows);
        Ok(Self {
            dispatcher,
            origin,
            summary,
            keys,
            shards,
            reached_rows,
            descent,
            state,
            findings,
            inherited,
            name,
            memory,
        })
    }

    pub(super) async fn fetch_keys(&mut self) -> Result<()> {
        for table in &self.summary.parameter_tables {
            let pieces = self.dispatcher.run(self.origin, Operation::Keys(table.clone()), &Arc::default()).await?;
            let keys = join_keys(&pieces.into_iter().map(|(_, keys)| keys.into_batch()).collect::<Result<Vec<_>>>()?)?;
            self.memory.extend(pin(&self.dispatcher, &format!("the keys of {}", table.name), slice_bytes(&keys))?);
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
            Some(SavedFit { descent, has_ended: true, mut parts }) => {
                self.findings = decode(&parts.pop().unwrap_or_default())?;
                self.state = parts
                    .as_chunks()
                    .0
                    .iter()
                    .map(|parts| ParameterRows::of_parts(parts.clone(), plan.precision))
                    .collect();
                self.descent = descent;
            }
            earlier => {
                self.descend(earlier, checkpoints.as_deref_mut(), on_progress).await?;
                self.settle_untrained_rows().await?;
            }
        }
        if let Some(checkpoints) = checkpoints {
            let parts = self.state.iter().flat_map(ParameterRows::to_parts).chain([encode(&self.findings)?]).collect();
            checkpoints.note(SavedFit { descent: self.descent.clone(), has_ended: true, parts });
        }
        on_progress(&Progress { has_ended: true, ..Progress::new(&plan, &self.descent) });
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
            None if self.inherited.is_some() => (
                Saved::WarmStart,
                trained.iter().map(|trained| self.state[trained.id.index()].to_rows()).collect(),
                Descent::default(),
            ),
            None => (Saved::Start, Vec::new(), Descent::default()),
        };
        let mut rounds =
            Rounds::new(&self.dispatcher, self.origin, &self.summary, saved, self.reached_rows * size_of::<Row<f32>>());
        let ((notes, given), mut parts) =
            (rounds.run(checkpoints, on_progress).await?, vec![Vec::new(); 3 * trained.len()]);
        for (number, part) in given {
            parts[number - 1].push(part.into_chunks()?);
        }
        self.descent = { rounds }.descent;
        let unknown = |rows: &ParameterRows| notes.as_ref().map(|_| vec![f64::NAN; rows.value.len()]);
        let found = self.state.iter().map(|rows| ParameterFindings { errors: unknown(rows), ..Default::default() });
        self.findings =
            Findings { parameters: found.collect(), is_on_kink: notes.as_ref().is_some_and(|notes| notes.1) };
        for (place, (trained, [numbers, rows, found])) in trained.iter().zip(parts.as_chunks_mut().0).enumerate() {
            let (state, findings) =
                (&mut self.state[trained.id.index()], &mut self.findings.parameters[trained.id.index()]);
            let [numbers, found] = [numbers, found].map(|parts| Vec::from_iter(parts.drain(..).map(Chunks::join)));
            findings.take_in(state.value.len(), &numbers, &found)?;
            findings.noise = notes.as_ref().and_then(|(noise, _)| noise[place]);
            state.overwrite(numbers.into_iter().zip(rows.drain(..)).collect());
        }
        Ok(())
    }

    /// Moves each to the minimum of its penalty, or else finds out whether an output reads it. A job that chooses its
    /// epochs gets only what those give.
    async fn settle_untrained_rows(&mut self) -> Result<()> {
        let (mut penalized, mut unpenalized, is_ours) = (Vec::new(), Vec::new(), self.job().train.epochs.is_none());
        for (place, trained) in self.summary.trained.iter().enumerate() {
            let rows = self.findings.parameters[trained.id.index()].rows.entry(Status::Untrained).or_default();
            let (is_penalized, inherited) =
                (self.summary.are_penalized[place], self.inherited.as_ref().map(|all| &all[place]));
            // What an earlier fit has learned still stands, unless a penalty takes its place.
            rows.retain(|&row| is_penalized && is_ours || inherited.is_none_or(|rows| !rows[row as usize]));
            if !rows.is_empty() && trained.rate > 0.0 && is_ours {
                if is_penalized { &mut penalized } else { &mut unpenalized }.push((trained.id, rows.clone()));
            }
        }
        if !penalized.is_empty() {
            let minima: Vec<Vec<f64>> = self.ask(Evaluation::PenaltyMinima(penalized.clone())).await?;
            penalized
                .iter()
                .zip(minima)
                .for_each(|((id, rows), values)| self.state[id.index()].set_values(rows, &values));
            self.name = uuid::Uuid::new_v4().as_u128();
        }
        if !unpenalized.is_empty() {
            let read: Vec<Vec<u32>> = self.ask(Evaluation::ReadByOutputs(unpenalized.clone())).await?;
            unpenalized
                .iter()
                .zip(read)
                .for_each(|((id, _), rows)| self.findings.parameters[id.index()].read_untrained = rows);
        }
        Ok(())
    }

    pub(super) fn job(&self) -> &Job {
        self.dispatcher.job()
    }

    /// The parameters as they stand, with what a warm start needs. `warm` is what this fit started from.
    pub(super) fn parameters(&self, warm: Option<&PreviousRun>) -> Result<Parameters> {
        let (state, mut parameters) = (&self.state, Parameters::default());
        for (place, (table, keys)) in self.summary.parameter_tables.iter().zip(&self.keys).enumerate() {
            let names = keys.schema_ref().fields().iter().map(|field| field.name().clone());
            let values = table.parameters.iter().flat_map(|(id, name)| {
                let own =
                    (name.clone(), Arc::new(Float64Array::new(state[id.index()].value.clone(), None)) as ArrayRef);
                let errors = self.findings.parameters[id.index()].errors.as_ref().map(|errors| {
                    let errors =
                        Float64Array::from_iter(errors.iter().map(|error| error.is_finite().then_some(*error)));
                    (format!("{name}{ERROR_SUFFIX}"), Arc::new(errors) as ArrayRef)
                });
                [own].into_iter().chain(errors)
            });
            let columns = names.zip(keys.columns().iter().cloned()).chain(values);
            let values = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)));
            parameters.values.insert(table.name.clone(), values.or_fault("cannot assemble a table")?);
            let untrained = Vec::from_iter(self.findings.parameters.iter().map(ParameterFindings::untrained));
            let state =
                state_table(table, keys, state, &untrained, &self.summary.plan, warm.map(|warm| &warm.tables[place]));
            parameters.state.insert(table.name.clone(), state.or_fault("cannot assemble the optimiser's state")?);
        }
        Ok(parameters)
    }

    pub fn fingerprint(&self) -> Result<String> {
        let errors = self.findings.parameters.iter().flat_map(|found| found.errors.as_deref());
        fingerprint(&self.summary.parameter_tables, &self.keys, &self.state, errors)
    }

    /// For the parameter table of this `name`.
    pub fn key_files(&self, name: &str) -> KeyFiles<'_> {
        let mut tables = self.summary.parameter_tables.iter().zip(&self.keys);
        let Some((&ParameterTable { table: Some(table), ref key_files, .. }, keys)) =
            tables.find(|(table, _)| table.name == name)
        else {
            return KeyFiles::none();
        };
        let encode = move |pieces| async move {
            let parts = self.dispatcher.run(self.origin, Operation::KeyFiles { table, pieces }, &Arc::default()).await;
            parts.map(|parts| stream::iter(parts).map(|(_, file)| file.into_chunks()))
        };
        let runs = stream::iter(piece_ranges(key_files.len(), self.dispatcher.transport.threads()));
        KeyFiles { columns: keys.num_columns(), rows: key_files, files: runs.then(encode).try_flatten().boxed() }
    }

    /// The runs of a table's pieces that the executors can compute at once.
    pub fn piece_ranges(&self, table: &OutputTable) -> impl Iterator<Item = Range<usize>> + use<> {
        table.piece_ranges(self.dispatcher.transport.threads())
    }

    pub async fn outputs(&self, table: &OutputTable, pieces: Range<usize>) -> Result<Vec<RecordBatch>> {
        let parts = self.evaluate(Evaluation::Outputs { table: table.clone(), pieces, as_parquet: false }).await?;
        parts.map(Part::into_batch).collect()
    }

    /// Each piece as a Parquet file.
    pub async fn output_files(&self, table: &OutputTable, pieces: Range<usize>) -> Result<Vec<Chunks>> {
        let parts = self.evaluate(Evaluation::Outputs { table: table.clone(), pieces, as_parquet: true }).await?;
        parts.map(Part::into_chunks).collect()
    }

    pub(super) async fn score(&self, fold: &Fold) -> Result<Score> {
        self.ask(Evaluation::Score(fold.clone())).await
    }

    /// Adds the rows that a fold is scored on to those of its backtest.
    pub(super) async fn keep_rows(&self, fold: &Fold, backtest: &mut Backtest) -> Result<()> {
        let Some(table) = &self.summary.backtest_table else { return Ok(()) };
        for pieces in piece_ranges(self.summary.pieces, self.dispatcher.transport.threads()) {
            let mut files =
                self.evaluate(Evaluation::BacktestRows { fold: fold.clone(), table: table.clone(), pieces }).await?;
            files.try_for_each(|file| backtest.keep_rows(file.into_bytes()?))?;
        }
        Ok(())
    }

    /// `series` are those that the report draws.
    pub async fn report_data(&self, series: Vec<Vec<u8>>) -> Result<ReportData> {
        self.ask(Evaluation::ReportData(series)).await
    }

    async fn ask<T: serde::de::DeserializeOwned>(&self, what: Evaluation) -> Result<T> {
        self.dispatcher.ask(self.origin, self.operation(what), &self.values()).await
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
