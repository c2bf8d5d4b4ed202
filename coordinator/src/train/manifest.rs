//! `manifest.json`, which describes a run's published fit.

use adsl_core::train::Plan;
use adsl_planner::fit::ShardSize;
use serde::Serialize;

use super::Metrics;

#[derive(Debug, Serialize)]
pub(crate) struct Manifest {
    pub format: u64,
    pub run: String,
    pub name: String,
    pub version: &'static str,
    pub fingerprint: String,
    pub observations: usize,
    pub loss: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converged: Option<bool>,
    /// Epochs, and passes of the finish.
    pub passes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
    pub resumed_from_round: Option<u64>,
    pub settings: Plan,
    pub shards: Vec<ShardSize>,
    pub seconds: Seconds,
}

/// Over all of a run's fits.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Seconds {
    pub load: f64,
    pub train: f64,
    pub predict: f64,
    pub total: f64,
}
