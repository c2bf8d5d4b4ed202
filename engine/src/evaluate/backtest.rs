//! The folds that a run has scored.

use adsl_planner::error::{Error, Result};
use tracing::info;

use super::data_summary::{DataSummary, Fold};
use super::metrics::{FoldScores, Metrics, Scores, StepScores};
use super::score::{Errors, Score};
use super::time::Time;

pub struct Backtest {
    /// Oldest first.
    pub folds: Vec<(Fold, Score)>,
    pub times_are_dates: bool,
}

impl Backtest {
    pub(crate) fn new(data: &DataSummary) -> Self {
        Self { folds: Vec::new(), times_are_dates: data.times_are_dates }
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
        let (first, Score { quantiles, .. }) = self.folds.first()?;
        let scores = |errors: Errors| Scores::new(&errors, quantiles);
        let all = scores(self.folds.iter().flat_map(|(_, score)| &score.steps).sum());
        if first.naive_from.is_none() {
            return Some(Metrics { all, folds: Vec::new(), steps: Vec::new() });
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
        Some(Metrics { all, folds, steps })
    }
}
