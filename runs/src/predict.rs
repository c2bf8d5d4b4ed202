//! Outputs on today's tables, with the parameters of an earlier run.

use adsl_engine::evaluate::History;
use adsl_engine::{Engine, Outputs, Parameters, Result};
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use crate::manifest::model_hash;

/// Warns of what has changed since the run that `manifest` describes. `model` is the text of the engine's.
pub fn predict(engine: &Engine, model: &str, manifest: &Value, parameters: &Parameters) -> Result<Outputs> {
    let run = manifest["run"].as_str().unwrap_or_default();
    if manifest["model"].as_str().is_some_and(|hash| hash != model_hash(model)) {
        warn!("the model has changed since run {run} was trained");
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
