//! `manifest.json`, which describes a run's published fit.

use std::collections::BTreeMap;

use adsl_core::settings::Infer;
use adsl_core::train::{Plan, Trained};
use adsl_engine::evaluate::{Feed, Metrics, Time};
use adsl_engine::fit::{Fitting, Seconds, WarmStart};
use adsl_engine::parameters::KeyChanges;
use adsl_engine::protocol::Usage;
use adsl_planner::error::{Error, Result};
use adsl_planner::staging::ShardSize;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
pub struct Manifest {
    pub format: u64,
    pub run: String,
    pub name: String,
    pub version: &'static str,
    pub fingerprint: String,
    /// A hash of the model's text.
    pub model: String,
    /// Why the gates refused the run, if they did.
    pub refused: Vec<String>,
    pub warnings: Vec<String>,
    pub feed: FeedRecord,
    pub observations: usize,
    pub loss: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converged: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infer: Option<Inference>,
    /// The objective after each pass of the finish.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objectives: Vec<f64>,
    /// Epochs, and passes of the finish.
    pub passes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
    /// The run that was the latest when this one began.
    pub previous: Option<String>,
    /// By parameter table, since that run.
    pub keys: BTreeMap<String, KeyChanges>,
    pub warm_start: Option<WarmStart>,
    pub resumed_from_round: Option<u64>,
    pub settings: Plan,
    pub shards: Vec<ShardSize>,
    /// Those that saw the run to its end.
    pub workers: Vec<Usage>,
    pub seconds: Seconds,
}

/// The data that a run was given, as its manifest has them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeedRecord {
    #[serde(flatten)]
    pub feed: Feed,
    /// The last `evaluate.time` with a known target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_time: Option<Time>,
}

/// How the standard errors came about.
#[derive(Debug, Serialize)]
pub struct Inference {
    #[serde(flatten)]
    pub asked: Infer,
    /// For each parameter whose errors are estimates: how far off they typically are, as a share.
    pub estimated: BTreeMap<String, f64>,
}

impl Inference {
    pub(crate) fn new(asked: Infer, fit: &Fitting) -> Self {
        let noise =
            |trained: &Trained| Some((fit.name_of(trained.id), fit.findings.parameters[trained.id.index()].noise?));
        Self { asked, estimated: fit.summary.trained.iter().filter_map(noise).collect() }
    }
}

impl Manifest {
    /// Fails if the gates refused the run.
    pub fn verdict(&self) -> Result<()> {
        if self.refused.is_empty() {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "run {run} is kept, but not published: {}. Look at its report; to publish it anyway, `promote` {run}",
            self.refused.join("; "),
            run = self.run
        )))
    }
}

pub fn model_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex().to_string()
}
