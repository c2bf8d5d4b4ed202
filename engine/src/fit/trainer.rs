//! The order of a job's fits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use adsl_planner::error::{Error, Result};
use serde::Serialize;
use tracing::{info, warn};

use super::checkpoints::Checkpoints;
use super::fitting::Fitting;
use super::progress::Progress;
use super::warm_start::{self, WarmStart};
use crate::dispatch::Dispatcher;
use crate::evaluate::{Backtest, DataSummary, Fold};
use crate::parameters::{KeyChanges, Parameters, PreviousRun};

pub struct Trainer<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    on_progress: &'a (dyn Fn(&Progress) + Sync),
    pub checkpoints: Option<Checkpoints<'a>>,
    /// Whether a backtest keeps the rows that it scores.
    pub keeps_rows: bool,
    pub seconds: Seconds,
}

/// Where the final fit begins.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// At the model's start values. The result is compared with `previous`.
    Cold {
        previous: Option<&'a Parameters>,
    },
    Warm(&'a Parameters),
}

/// All that a job's fits give.
pub struct Fitted {
    pub data_summary: DataSummary,
    pub backtest: Backtest,
    /// The final fit: on all known targets, or without `refit` the last fold's.
    pub fit: Fitting,
    pub previous: Option<PreviousRun>,
    /// By parameter table, since the previous run.
    pub key_changes: BTreeMap<String, KeyChanges>,
    pub warm_start: Option<WarmStart>,
}

/// Over all of a job's fits.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Seconds {
    pub load: f64,
    pub train: f64,
    pub predict: f64,
    pub total: f64,
}

impl<'a> Trainer<'a> {
    pub fn new(
        dispatcher: &'a Arc<Dispatcher>,
        on_progress: &'a (dyn Fn(&Progress) + Sync),
        checkpoints: Option<Checkpoints<'a>>,
    ) -> Self {
        Self { dispatcher, on_progress, checkpoints, keeps_rows: false, seconds: Seconds::default() }
    }

    /// Backtests the model, if the job asks for that, and then fits it.
    pub async fn fit(&mut self, start: Start<'_>) -> Result<Fitted> {
        let job = self.dispatcher.job();
        if matches!(start, Start::Warm(_)) && !job.refits() {
            return Err(Error::Invalid(
                "a fold always starts cold, so a warm start needs `evaluate.refit = true`".to_owned(),
            ));
        }
        let (backtest, last_fold) = self.backtest().await?;
        let mut fit = match last_fold.filter(|_| !job.refits()) {
            Some(fit) => fit,
            None => self.prepare(None).await?,
        };
        timed(&mut self.seconds.load, fit.fetch_keys()).await?;
        let previous = timed(&mut self.seconds.load, async { match_previous(start, &fit) }).await?;
        let key_changes = previous.as_ref().map(PreviousRun::key_changes).transpose()?.unwrap_or_default();
        for (table, KeyChanges { new, returned, missing }) in &key_changes {
            if new + returned + missing > 0 {
                info!("keys of `{table}`: {new} new, {returned} returned, {missing} missing");
            }
        }
        let mut warm_start = None;
        if job.refits() {
            if let (Start::Warm(parameters), Some(previous)) = (start, &previous) {
                info!("warm start from {}", parameters.source());
                warm_start = Some(warm_start::start(&mut fit, previous, &job.train));
            }
            self.train(&mut fit).await?;
        }
        fit.warnings().iter().for_each(|warning| warn!("{warning}"));
        let data_summary = self.data_summary().await?.clone();
        Ok(Fitted { data_summary, backtest, fit, previous, key_changes, warm_start })
    }

    /// Fits and scores each fold, and gives the last one's fit too.
    pub async fn backtest(&mut self) -> Result<(Backtest, Option<Fitting>)> {
        let data = self.data_summary().await?;
        let (mut backtest, mut last) = (Backtest::new(data), None);
        // Folds start cold: an earlier run has seen the targets that they hide.
        for fold in &data.folds {
            drop(last.take());
            let fit = last.insert(self.prepare(Some(fold.origin())).await?);
            self.train(fit).await?;
            let is_final = !self.dispatcher.job().refits() && data.folds.last() == Some(fold);
            fit.warnings().iter().filter(|_| !is_final).for_each(|warning| warn!("with targets held out, {warning}"));
            backtest.add(fold, timed(&mut self.seconds.predict, fit.score(fold)).await?)?;
            if self.keeps_rows {
                timed(&mut self.seconds.predict, fit.keep_rows(fold, &mut backtest)).await?;
            }
        }
        if let Some(metrics) = backtest.metrics().filter(|metrics| metrics.folds.len() > 1) {
            info!("over {} folds: {}", metrics.folds.len(), metrics.all);
        }
        if let Some(totals) = backtest.metrics().and_then(|metrics| metrics.horizon_total) {
            info!("each series' total in each fold: {totals}");
        }
        backtest.warnings().iter().for_each(|warning| warn!("{warning}"));
        Ok((backtest, last))
    }

    async fn data_summary(&mut self) -> Result<&'a DataSummary> {
        let dispatcher = self.dispatcher;
        timed(&mut self.seconds.load, dispatcher.data_summary(Fold::holdout_origin(dispatcher.job()))).await
    }

    async fn prepare(&mut self, origin: Option<f64>) -> Result<Fitting> {
        timed(&mut self.seconds.load, Fitting::prepare(self.dispatcher.clone(), origin)).await
    }

    async fn train(&mut self, fit: &mut Fitting) -> Result<()> {
        timed(&mut self.seconds.train, fit.train(self.checkpoints.as_mut(), self.on_progress)).await
    }
}

impl Fitted {
    /// The final fit's parameters, with what the next warm start needs.
    pub fn parameters(&self) -> Result<Parameters> {
        self.fit.parameters(self.previous.as_ref().filter(|_| self.warm_start.is_some()))
    }
}

fn match_previous(start: Start, fit: &Fitting) -> Result<Option<PreviousRun>> {
    let matched = |previous| PreviousRun::new(previous, &fit.summary.parameter_tables, &fit.keys);
    match start {
        Start::Warm(previous) => matched(previous).map(Some),
        Start::Cold { previous } => Ok(previous.map(matched).and_then(Start::only_compared)),
    }
}

impl Start<'_> {
    /// A cold fit only compares itself with the previous run, so it can do without one that is damaged.
    pub fn only_compared<T>(previous: Result<T>) -> Option<T> {
        previous.inspect_err(|error| warn!("the report will not compare this run with the latest: {error}")).ok()
    }
}

/// Adds the time that `work` takes to `seconds`.
pub async fn timed<T>(seconds: &mut f64, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = work.await;
    *seconds += started.elapsed().as_secs_f64();
    outcome
}
