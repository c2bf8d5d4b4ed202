//! One fit, from its start values to its last round.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use adsl_core::settings::Optimizer;
use adsl_core::train::{Cells, State, Task};
use adsl_planner::error::{Context, Result};
use adsl_planner::fit::ShardSize;
use adsl_worker::exchange::{column, decode_delta};
use adsl_worker::order::{Request, Summary};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Float64Type;
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use super::Crew;
use super::checkpoints::{Checkpoints, FitKey};
use super::descent::Descent;
use super::progress::Progress;
use crate::cluster::record_round;

pub(super) struct Fitting<'a> {
    crew: &'a Crew,
    origin: Option<f64>,
    pub summary: Summary,
    /// For each of the summary's parameter tables, its keys and start values.
    pub start_tables: Vec<RecordBatch>,
    pub shards: Vec<ShardSize>,
    pub descent: Descent,
}

impl<'a> Fitting<'a> {
    /// Readies a fit with the targets from `origin` on hidden, at the model's start values.
    pub async fn prepare(crew: &'a Crew, origin: Option<f64>) -> Result<Self> {
        let nothing = Arc::default();
        let summary: Summary = crew.ask(origin, Request::Summarize, crew.everyone(), &nothing).await?.remove(0);
        let replies = crew.run(origin, Request::Start, 0..summary.parameter_tables.len() as u32, &nothing).await?;
        let mut parameters = Vec::new();
        for (table, reply) in summary.parameter_tables.iter().zip(&replies) {
            for (id, name) in &table.parameters {
                parameters.push((*id, Cells::fresh(column::<Float64Type>(reply, name)?.into_owned())));
            }
        }
        parameters.sort_by_key(|(id, _)| *id);
        let descent = Descent::new(State { parameters: parameters.into_iter().map(|(_, cells)| cells).collect() });
        let whole = |reply: &Vec<RecordBatch>| {
            concat_batches(&reply[0].schema(), reply).or_fault("cannot join a table's batches")
        };
        let start_tables = replies.iter().map(whole).collect::<Result<_>>()?;
        let shards = crew.ask(origin, Request::Stage, 0..summary.plan.shards, &nothing).await?;
        Ok(Self { crew, origin, summary, start_tables, shards, descent })
    }

    pub async fn train(&mut self, checkpoints: &mut Checkpoints<'_>) -> Result<()> {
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
        self.resume_and_descend(checkpoints).await?;
        self.warn_if_unsettled();
        Ok(())
    }

    async fn resume_and_descend(&mut self, checkpoints: &mut Checkpoints<'_>) -> Result<()> {
        let key = FitKey::new(self.origin, &self.summary.plan, &self.descent)?;
        if let Some(descent) = checkpoints.resume(key).await? {
            self.descent = descent;
        }
        let outcome = self.descend(checkpoints, key).await;
        checkpoints.note(key, &self.descent);
        outcome
    }

    async fn descend(&mut self, checkpoints: &mut Checkpoints<'_>, key: FitKey) -> Result<()> {
        let mut progress = Progress::new(self.summary.plan);
        while let Some(task) = self.descent.next_task(&self.summary) {
            let started = Instant::now();
            let replies = self.run(Request::Train(task), 0..self.summary.plan.shards).await?;
            let deltas = replies.iter().map(|reply| decode_delta(reply, self.summary.trained.len()));
            self.descent.absorb(&deltas.collect::<Result<Vec<_>>>()?, &self.summary);
            let parts = if let Task::Round(_) = task { self.summary.plan.rounds } else { 1 };
            record_round(started.elapsed(), self.summary.observations / parts as usize);
            checkpoints.save_if_due(key, &self.descent).await?;
            progress.show(&self.descent);
        }
        progress.end(&self.descent);
        Ok(())
    }

    /// Runs a request with the parameters as they stand.
    pub async fn run(&self, request: Request, numbers: Range<u32>) -> Result<Vec<Vec<RecordBatch>>> {
        self.crew.run(self.origin, request, numbers, &self.descent.state).await
    }

    /// As [`Self::run`], for a request that has one small answer.
    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        Ok(self.crew.ask(self.origin, request, 0..1, &self.descent.state).await?.remove(0))
    }

    fn warn_if_unsettled(&self) {
        let Summary { plan, trained, parameter_tables, .. } = &self.summary;
        match &self.descent.finish {
            Some(finish) if !finish.has_converged() => {
                warn!("the objective was still falling after {} passes of the finish; raise `finish`", finish.passes);
            }
            None if plan.optimizer == Optimizer::Adam => {
                for trained in trained {
                    let (moving, stepped) = self.descent.state.parameters[trained.id.index()].still_moving(trained);
                    let name =
                        parameter_tables.iter().find_map(|table| table.qualified(trained.id)).unwrap_or_default();
                    if moving * 10 > stepped {
                        warn!(
                            "`{name}` was still moving at full speed in {moving} of its {stepped} rows; raise `epochs` or its `rate`, or set `finish`"
                        );
                    }
                }
            }
            _ => {}
        }
    }
}
