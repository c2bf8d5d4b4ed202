//! Starts a fit where an earlier one ended.

use adsl_core::settings::Train;
use serde::Serialize;
use tracing::info;

use super::fitting::Fitting;
use crate::parameters::{ParameterRows, PreviousRun};

/// With more of the values new than this, a fit is as good as cold, and needs its epochs.
const MOST_NEW: f64 = 0.25;

/// Which parameters a warm start took over.
#[derive(Clone, Debug, Serialize)]
pub struct WarmStart {
    /// The stored run, if it was one.
    pub from: Option<String>,
    pub kept: Vec<String>,
    pub new: Vec<String>,
    pub dropped: Vec<String>,
}

pub(super) fn start(fitting: &mut Fitting, previous: &PreviousRun, train: &Train) -> WarmStart {
    let (plan, state) = (&mut fitting.summary.plan, &mut fitting.state);
    let mut inherited = Vec::new();
    for trained in &fitting.summary.trained {
        let rows = &mut state[trained.id.index()];
        let mut fields = previous.fields(trained.id, &rows.value, plan.optimizer);
        let mut trained_rows = previous.trained_rows(trained.id);
        trained_rows.grow(rows.value.len());
        // Yesterday's start value is no better than today's.
        trained_rows.zeroes().for_each(|row| fields[0][row] = rows.value[row]);
        inherited.push(trained_rows);
        // The bounds and the precision may have changed since.
        fields[0].iter_mut().for_each(|value| *value = value.clamp(trained.low, trained.high));
        *rows = ParameterRows::of_fields(fields, plan.precision);
    }
    fitting.inherited = Some(inherited);

    let (kept, new) = previous.kept_and_new();
    let values: usize = state.iter().map(|rows| rows.value.len()).sum();
    let new_values: usize =
        previous.tables.iter().map(|table| table.new_rows().count() * table.table.parameters.len()).sum();
    // Steps at the full rate would only knock a fit off its optimum, for the finish to bring it back.
    if train.epochs.is_none() && plan.finish > 0 && new.is_empty() && new_values as f64 <= MOST_NEW * values as f64 {
        plan.epochs = 0;
    }

    let warm = WarmStart { from: previous.run.clone(), kept, new, dropped: previous.dropped.clone() };
    if !(warm.new.is_empty() && warm.dropped.is_empty()) {
        let list = |names: &[String]| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let [kept, new, dropped] = [&warm.kept, &warm.new, &warm.dropped].map(|names| list(names));
        info!("the model has changed; parameters kept: {kept}; new: {new}; dropped: {dropped}");
    }
    warm
}
