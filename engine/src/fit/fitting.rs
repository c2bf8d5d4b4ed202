//! One fit, from its start values to its last round, and what can be read of it then.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use adsl_core::settings::Optimizer;
use adsl_core::train::{Descent, ParameterRows, State, Task, Trained};
use adsl_planner::error::{Context, Result};
use adsl_planner::staging::ShardSize;
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Float64Type;
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use super::checkpoints::{Checkpoints, FitKey};
use super::progress::Progress;
use crate::dispatch::Dispatcher;
use crate::evaluate::{Fold, OutputTable, ReportData, Score};
use crate::parameters::{Parameters, PreviousRun, fingerprint, state_table};
use crate::protocol::{FitSummary, Operation, column, decode_delta};

pub struct Fitting {
    dispatcher: Arc<Dispatcher>,
    origin: Option<f64>,
    pub summary: FitSummary,
    /// The key columns of each of the summary's parameter tables.
    pub keys: Vec<RecordBatch>,
    pub shards: Vec<ShardSize>,
    pub descent: Descent,
}

impl Fitting {
    /// Plans a fit with the targets from `origin` on hidden, and stages its shards. It stands at its start values.
    pub(super) async fn prepare(dispatcher: Arc<Dispatcher>, origin: Option<f64>) -> Result<Self> {
        let nothing = Arc::default();
        let summary: FitSummary =
            dispatcher.ask(origin, Operation::Plan, dispatcher.every_executor(), &nothing).await?.remove(0);
        let tables = 0..summary.parameter_tables.len() as u32;
        let replies = dispatcher.run(origin, Operation::StartValues, tables, &nothing).await?;
        let (mut parameters, mut keys) = (Vec::new(), Vec::new());
        for (table, reply) in summary.parameter_tables.iter().zip(&replies) {
            for (id, name) in &table.parameters {
                parameters.push((*id, ParameterRows::fresh(column::<Float64Type>(reply, name)?.into_owned())));
            }
            keys.push(
                table.keys(&concat_batches(&reply[0].schema(), reply).or_fault("cannot join a table's batches")?),
            );
        }
        parameters.sort_by_key(|(id, _)| *id);
        let descent = Descent::new(State { parameters: parameters.into_iter().map(|(_, rows)| rows).collect() });
        let shards = dispatcher.ask(origin, Operation::Stage, 0..summary.plan.shards, &nothing).await?;
        Ok(Self { dispatcher, origin, summary, keys, shards, descent })
    }

    pub(super) async fn train(
        &mut self,
        checkpoints: Option<&mut Checkpoints<'_>>,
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
        match checkpoints {
            Some(checkpoints) => self.descend_with_checkpoints(checkpoints, on_progress).await?,
            None => {
                while let Some(progress) = self.run_round().await? {
                    on_progress(&progress);
                }
            }
        }
        on_progress(&Progress { has_ended: true, ..Progress::new(&plan, &self.descent) });
        self.convergence_warnings().iter().for_each(|warning| warn!("{warning}"));
        Ok(())
    }

    async fn descend_with_checkpoints(
        &mut self,
        checkpoints: &mut Checkpoints<'_>,
        on_progress: &(dyn Fn(&Progress) + Sync),
    ) -> Result<()> {
        let key = FitKey::new(self.origin, &self.summary.plan, &self.descent)?;
        if let Some(descent) = checkpoints.resume(key).await? {
            self.descent = descent;
        }
        let descend = async {
            while let Some(progress) = self.run_round().await? {
                checkpoints.save_if_due(key, &self.descent).await?;
                on_progress(&progress);
            }
            Ok(())
        };
        let outcome = descend.await;
        checkpoints.note(key, &self.descent);
        outcome
    }

    /// Runs the next round or pass of the finish on every shard, and merges their deltas. `None` after the last.
    async fn run_round(&mut self) -> Result<Option<Progress>> {
        let FitSummary { plan, trained, observations, .. } = &self.summary;
        let Some(task) = self.descent.next_task(plan, trained) else { return Ok(None) };
        let started = Instant::now();
        let replies = self.run(Operation::Train(task), 0..plan.shards).await?;
        let deltas = replies.iter().map(|reply| decode_delta(reply, trained.len())).collect::<Result<Vec<_>>>()?;
        self.descent.absorb(&deltas, plan, trained, *observations);
        let visited = observations / if let Task::Round(_) = task { plan.rounds as usize } else { 1 };
        Ok(Some(Progress { visited, elapsed: started.elapsed(), ..Progress::new(plan, &self.descent) }))
    }

    /// Signs that the fit ended too soon.
    pub(crate) fn convergence_warnings(&self) -> Vec<String> {
        let FitSummary { plan, trained, parameter_tables, .. } = &self.summary;
        let still_moving = |trained: &Trained| {
            let (moving, stepped) = self.descent.state.parameters[trained.id.index()].still_moving(trained);
            let name = parameter_tables.iter().find_map(|table| table.qualified(trained.id)).unwrap_or_default();
            (moving * 10 > stepped).then(|| format!(
                "`{name}` was still moving at full speed in {moving} of its {stepped} rows; raise `epochs` or its `rate`, or set `finish`"
            ))
        };
        match &self.descent.finish {
            Some(finish) if !finish.has_converged() => {
                vec![format!(
                    "the objective was still falling after {} passes of the finish; raise `finish`",
                    finish.passes
                )]
            }
            None if plan.optimizer == Optimizer::Adam => trained.iter().filter_map(still_moving).collect(),
            _ => Vec::new(),
        }
    }

    /// The parameters as they stand, with what a warm start needs. `warm` is what this fit started from.
    pub(super) fn parameters(&self, warm: Option<&PreviousRun>) -> Result<Parameters> {
        let (state, mut parameters) = (&*self.descent.state, Parameters::default());
        for (place, (table, keys)) in self.summary.parameter_tables.iter().zip(&self.keys).enumerate() {
            let names = keys.schema_ref().fields().iter().map(|field| field.name().clone());
            let columns = names.zip(keys.columns().iter().cloned()).chain(table.values(state));
            let values = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)));
            parameters.values.insert(table.name.clone(), values.or_fault("cannot assemble a table")?);
            let state = state_table(table, keys, state, &self.summary.plan, warm.map(|warm| &warm.tables[place]));
            parameters.state.insert(table.name.clone(), state.or_fault("cannot assemble the optimiser's state")?);
        }
        Ok(parameters)
    }

    pub fn fingerprint(&self) -> Result<String> {
        fingerprint(&self.summary.parameter_tables, &self.keys, &self.descent.state).or_fault("cannot hash the keys")
    }

    /// One of [`OutputTable::piece_ranges`].
    pub async fn outputs(&self, table: &OutputTable, pieces: Range<u32>) -> Result<Vec<RecordBatch>> {
        Ok(self.run(Operation::Outputs(table.clone()), pieces).await?.concat())
    }

    pub(super) async fn score(&self, fold: &Fold) -> Result<Score> {
        self.ask(Operation::Score(fold.clone())).await
    }

    /// `series` numbers those that the report draws.
    pub async fn report_data(&self, series: Vec<u32>) -> Result<ReportData> {
        self.ask(Operation::ReportData(series)).await
    }

    /// Runs an operation with the parameters as they stand.
    async fn run(&self, operation: Operation, numbers: Range<u32>) -> Result<Vec<Vec<RecordBatch>>> {
        self.dispatcher.run(self.origin, operation, numbers, &self.descent.state).await
    }

    /// As [`Self::run`], for an operation that has one small answer.
    async fn ask<T: DeserializeOwned>(&self, operation: Operation) -> Result<T> {
        Ok(self.dispatcher.ask(self.origin, operation, 0..1, &self.descent.state).await?.remove(0))
    }
}
