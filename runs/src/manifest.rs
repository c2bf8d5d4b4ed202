//! `manifest.json`, which describes a run's published fit.

use std::collections::BTreeMap;

use adsl_core::settings::Infer;
use adsl_core::syntax::variables;
use adsl_core::train::{Plan, Trained};
use adsl_engine::evaluate::{BacktestTable, Feed, History, Metrics, Time};
use adsl_engine::fit::{Fitting, Seconds, WarmStart};
use adsl_engine::parameters::KeyChanges;
use adsl_engine::protocol::{FitSummary, Usage};
use adsl_planner::error::{Error, Result};
use adsl_planner::job::{Job, TableSpec, fold};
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
    /// The numbers from `[vars]` that the model reads.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<String, f64>,
    /// Why the gates refused the run, if they did.
    pub refused: Vec<String>,
    pub warnings: Vec<String>,
    pub feed: FeedRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backtest: Option<BacktestTable>,
    /// The run that was the latest when this one began, or the last intact one before it.
    pub previous: Option<String>,
    /// Those of its stored tables that have a key, in lower case.
    pub tables: BTreeMap<String, TableKeys>,
    /// By parameter table, since `previous`.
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

/// How a stored table joins the others.
#[derive(Debug, Serialize, Deserialize)]
pub struct TableKeys {
    pub key: Vec<String>,
    /// For each other stored table, the columns of this key that hold that one's.
    pub references: BTreeMap<String, Vec<String>>,
}

impl TableKeys {
    pub(crate) fn of_stored(job: &Job, fit: &FitSummary) -> BTreeMap<String, Self> {
        let names = fit.parameter_tables.iter().map(|it| &it.name).chain(fit.output_tables.iter().map(|it| &it.name));
        let stored =
            BTreeMap::from_iter(names.filter_map(|name| job.table(name).ok()).filter(|(_, it)| !it.key.is_empty()));
        let keys = |(name, table): (&&str, &&TableSpec)| {
            let reference = |(other_name, other): (&&str, &&TableSpec)| {
                // Two tables may each have a key called `id`, so a whole key counts only if the job says so.
                let by_name = Some(&other.key).filter(|key| key.len() < table.key.len());
                let columns = table.references.get(*other_name).or(by_name)?;
                columns.iter().all(|column| table.key.contains(column)).then(|| (fold(other_name), columns.clone()))
            };
            (fold(name), Self { key: table.key.clone(), references: stored.iter().filter_map(reference).collect() })
        };
        stored.iter().map(keys).collect()
    }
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

pub(crate) fn model_vars(job: &Job, text: &str) -> BTreeMap<String, f64> {
    let read = Vec::from_iter(variables(text).map(fold));
    let vars = job.model_settings(None).vars.into_iter().filter(|(name, _)| read.contains(&fold(name)));
    vars.filter_map(|(name, number)| Some((fold(name), number?))).collect()
}
