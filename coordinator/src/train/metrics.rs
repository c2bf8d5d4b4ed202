//! How well the held-out targets were forecast.

use std::collections::BTreeMap;
use std::fmt;

use adsl_planner::fit::{Errors, QuantileErrors};
use chrono::{DateTime, NaiveTime};
use serde::{Deserialize, Serialize};

/// Over all folds. Under a `holdout` condition there are no `folds` or `steps`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Metrics {
    #[serde(flatten)]
    pub all: Scores,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folds: Vec<FoldScores>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepScores>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct FoldScores {
    pub origin: Time,
    #[serde(flatten)]
    pub scores: Scores,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct StepScores {
    /// 1 at the origin.
    pub step: usize,
    #[serde(flatten)]
    pub scores: Scores,
}

/// A ratio is not finite, and is written as null, if every target is zero.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Scores {
    pub rows: u64,
    pub wape: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub naive_wape: Option<f64>,
    pub bias: f64,
    pub rmse: f64,
    pub mae: f64,
    /// By quantile output.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub coverage: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pinball: BTreeMap<String, f64>,
}

impl Scores {
    pub fn new(errors: &Errors, quantiles: &[String]) -> Self {
        let mean = |sum: fn(&QuantileErrors) -> f64| {
            quantiles.iter().cloned().zip(errors.quantiles.iter().map(|sums| sum(sums) / sums.rows as f64)).collect()
        };
        Self {
            rows: errors.rows,
            wape: errors.absolute_error / errors.absolute_target,
            naive_wape: errors.naive_absolute_error.map(|error| error / errors.absolute_target),
            bias: errors.error / errors.absolute_target,
            rmse: (errors.squared_error / errors.rows as f64).sqrt(),
            mae: errors.absolute_error / errors.rows as f64,
            coverage: mean(|sums| sums.covered as f64),
            pinball: mean(|sums| sums.pinball),
        }
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, wape, naive_wape, bias, rmse, mae, coverage, .. } = self;
        write!(out, "{rows} rows, WAPE {wape:.4}")?;
        naive_wape.iter().try_for_each(|naive| write!(out, " (naive {naive:.4})"))?;
        write!(out, ", bias {bias:+.4}, RMSE {rmse:.4}, MAE {mae:.4}")?;
        coverage.iter().try_for_each(|(name, share)| write!(out, ", {name} covers {:.1}%", 100.0 * share))
    }
}

/// A value of `evaluate.time`, as its column has it.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Time {
    Number(f64),
    /// In ISO 8601, which sorts as text.
    Date(String),
}

impl Time {
    pub fn new(clock: f64, is_date: bool) -> Self {
        match DateTime::from_timestamp((clock * 86_400.0).round() as i64, 0).filter(|_| is_date) {
            Some(time) if time.time() == NaiveTime::MIN => Self::Date(time.date_naive().to_string()),
            Some(time) => Self::Date(time.naive_utc().to_string()),
            None => Self::Number(clock),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Date(date) => date.fmt(out),
        }
    }
}
