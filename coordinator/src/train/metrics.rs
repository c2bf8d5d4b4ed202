//! How well the held-out targets were forecast.

use adsl_planner::error::{Error, Result};
use adsl_planner::fit::Errors;
use serde::Serialize;

/// A ratio is not finite, and is written as null, if every target is zero.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Metrics {
    pub rows: u64,
    pub wape: f64,
    pub bias: f64,
    pub rmse: f64,
    pub mae: f64,
}

impl Metrics {
    pub fn new(errors: Errors) -> Result<Self> {
        if errors.rows == 0 {
            return Err(Error::Invalid(
                "the holdout has no known target to score; check the condition under [evaluate]".to_owned(),
            ));
        }
        Ok(Self {
            rows: errors.rows,
            wape: errors.absolute_error / errors.absolute_target,
            bias: errors.error / errors.absolute_target,
            rmse: (errors.squared_error / errors.rows as f64).sqrt(),
            mae: errors.absolute_error / errors.rows as f64,
        })
    }
}

impl std::fmt::Display for Metrics {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rows, wape, bias, rmse, mae } = self;
        write!(out, "{rows} rows, WAPE {wape:.4}, bias {bias:+.4}, RMSE {rmse:.4}, MAE {mae:.4}")
    }
}
