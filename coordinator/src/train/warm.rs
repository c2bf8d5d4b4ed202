//! Starts a fit where the latest run ended.

use adsl_core::settings::Train;
use adsl_core::train::State;
use serde::Serialize;
use tracing::info;

use super::descent::Descent;
use super::{Fitting, Inheritance};

/// With more of the values new than this, a fit is as good as cold, and needs its epochs.
const MOST_NEW: f64 = 0.25;

/// Which parameters a warm start took over.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct WarmStart {
    pub from: String,
    pub kept: Vec<String>,
    pub new: Vec<String>,
    pub dropped: Vec<String>,
}

pub(super) fn start(fitting: &mut Fitting, inheritance: &Inheritance, train: &Train) -> WarmStart {
    let (plan, cold) = (&mut fitting.summary.plan, &fitting.descent.state);
    let mut inherited = State::clone(cold);
    inheritance.hand_down(&mut inherited, plan.optimizer);
    let mut state = State::clone(cold);
    for trained in &fitting.summary.trained {
        // The bounds and the precision may have changed since.
        let mut cells = std::mem::take(&mut inherited.parameters[trained.id.index()]);
        cells.columns_mut().into_iter().flatten().for_each(|cell| *cell = plan.precision.round(*cell));
        cells.value.iter_mut().for_each(|value| *value = value.clamp(trained.low, trained.high));
        state.parameters[trained.id.index()] = cells;
    }

    let (kept, new) = inheritance.kept_and_new();
    let values: usize = state.parameters.iter().map(|cells| cells.value.len()).sum();
    let new_values: usize =
        inheritance.tables.iter().map(|table| table.new_rows().count() * table.table.parameters.len()).sum();
    // Steps at the full rate would only knock a fit off its optimum, for the finish to bring it back.
    if train.epochs.is_none() && plan.finish > 0 && new.is_empty() && new_values as f64 <= MOST_NEW * values as f64 {
        plan.epochs = 0;
    }
    fitting.descent = Descent::new(state);

    let warm = WarmStart { from: inheritance.run.clone(), kept, new, dropped: inheritance.dropped.clone() };
    info!("warm start from run {}", warm.from);
    if !(warm.new.is_empty() && warm.dropped.is_empty()) {
        let list = |names: &[String]| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let [kept, new, dropped] = [&warm.kept, &warm.new, &warm.dropped].map(|names| list(names));
        info!("the model has changed; parameters kept: {kept}; new: {new}; dropped: {dropped}");
    }
    warm
}
