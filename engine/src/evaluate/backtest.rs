//! The folds that a run has scored.

use std::sync::Arc;

use adsl_planner::error::{Error, Result};
use adsl_planner::kept::{Keeper, Kept};
use adsl_planner::memory::MemoryBudget;
use bytes::Bytes;
use tracing::info;

use super::data_summary::DataSummary;
use super::errors::Errors;
use super::folds::Fold;
use super::metrics::{FoldScores, Metrics, Scores, StepScores};
use super::score::Score;
use super::time::Time;

pub struct Backtest {
    /// Oldest first.
    pub folds: Vec<(Fold, Score)>,
    pub times_are_dates: bool,
    season: Option<u32>,
    /// The folds' rows as Parquet files, which wait for the run to be stored.
    rows: (Arc<Keeper>, Vec<Kept<Bytes>>),
}

impl Backtest {
    pub(crate) fn new(data: &DataSummary) -> Self {
        // They are outside the job's budget, and one this small sends all but 8 MiB to disk.
        let rows = (Keeper::new(&MemoryBudget::new(64 << 20), "the backtest's rows"), Vec::new());
        Self { folds: Vec::new(), times_are_dates: data.times_are_dates, season: data.season, rows }
    }

    pub(crate) fn keep_rows(&mut self, file: Bytes) -> Result<()> {
        self.rows.0.keep(file).map(|file| self.rows.1.push(file))
    }

    /// Each is a Parquet file.
    pub fn rows(&self) -> impl Iterator<Item = Result<Bytes>> {
        self.rows.1.iter().map(|file| file.get().map(Arc::unwrap_or_clone))
    }

    pub fn warnings(&self) -> Vec<String> {
        let Some(Metrics { all, .. }) = self.metrics() else { return Vec::new() };
        let warning = |(name, left_out)| {
            format!(
                "the quantile `{name}` is unknown on {left_out} of the {} held-out rows, which its coverage and pinball loss leave out; say what stands in for it, with `??`",
                all.rows
            )
        };
        all.unscored.iter().map(warning).collect()
    }

    pub fn time(&self, clock: f64) -> Time {
        Time::new(clock, self.times_are_dates)
    }

    pub(crate) fn add(&mut self, fold: &Fold, score: Score) -> Result<()> {
        let scores = Scores::new(&score.steps.iter().sum(), &score.quantiles);
        if scores.rows == 0 {
            return Err(Error::Invalid(
                "the holdout has no known target to score; check the condition under [evaluate]".to_owned(),
            ));
        }
        match fold.naive_from {
            Some(_) => info!("held out from {}: {scores}", self.time(fold.origin())),
            None => info!("held out: {scores}"),
        }
        self.folds.push((fold.clone(), score));
        Ok(())
    }

    /// The series that a report shows: the last fold's largest, then its worst.
    pub fn notable_series(&self) -> Vec<Vec<u8>> {
        let last = self.folds.last().into_iter();
        last.flat_map(|(_, score)| score.largest.iter().chain(&score.worst))
            .map(|notable| notable.series.clone())
            .collect()
    }

    pub fn metrics(&self) -> Option<Metrics> {
        let (first, Score { quantiles, total, .. }) = self.folds.first()?;
        let scores = |errors: Errors| Scores::new(&errors, quantiles);
        let all = scores(self.folds.iter().flat_map(|(_, score)| &score.steps).sum());
        if first.naive_from.is_none() {
            return Some(Metrics { all, season: None, horizon_total: None, folds: Vec::new(), steps: Vec::new() });
        }
        let fold = |(fold, score): &(Fold, Score)| FoldScores {
            origin: self.time(fold.origin()),
            scores: scores(score.steps.iter().sum()),
        };
        let step = |step: usize| StepScores {
            step: step + 1,
            scores: scores(self.folds.iter().map(|(_, score)| &score.steps[step]).sum()),
        };
        let (folds, steps) = (self.folds.iter().map(fold).collect(), (0..first.times.len()).map(step).collect());
        let totals = self.folds.iter().filter_map(|(_, score)| Some(&score.total.as_ref()?.0));
        let horizon_total = total.as_ref().map(|(_, quantiles)| Scores::new(&totals.sum(), quantiles));
        Some(Metrics { all, season: self.season, horizon_total, folds, steps })
    }
}
