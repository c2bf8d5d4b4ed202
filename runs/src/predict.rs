//! Outputs on today's tables, with the parameters of an earlier run.

use adsl_engine::evaluate::History;
use adsl_engine::{Engine, Outputs, Parameters, Result};
use adsl_planner::job::Job;
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use crate::manifest::{model_hash, model_vars};

/// Warns of what has changed since the run that `manifest` describes. `job` and `model` are the engine's.
pub fn predict(
    engine: &Engine,
    (job, model): (&Job, &str),
    manifest: &Value,
    parameters: &Parameters,
) -> Result<Outputs> {
    let run = manifest["run"].as_str().unwrap_or_default();
    if manifest["model"].as_str().is_some_and(|hash| hash != model_hash(model)) {
        warn!("the model has changed since run {run} was trained");
    }
    for (name, now) in model_vars(job, model) {
        if let Some(then) = manifest["vars"][&name].as_f64().filter(|&then| then != now) {
            warn!("`${name}` is {now}, and was {then} when run {run} was trained");
        }
    }
    let outputs = engine.predict(parameters)?;
    if let Ok(then) = History::deserialize(&manifest["history"]) {
        for column in engine.history(then.through)?.iter().flat_map(|now| now.changed_since(&then)) {
            warn!(
                "`{column}` differs from run {run}'s in the past as well, where the targets stay as they were, so states \
                 that are learned from the past change too; for a what-if, change only the future rows"
            );
        }
    }
    Ok(outputs)
}
