//! Plans one fit of a model to loaded tables: its start values, its objective, and the shard of each observation.

mod checks;
mod derived;
pub mod placement;
mod start;

use std::sync::Arc;

use adsl_core::ir::Axis;
use adsl_core::train::{Objective, Plan, State, Workload};

pub use self::checks::explain_failure;
pub use self::start::bind_for_prediction;
use crate::bound::BoundModel;
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::memory::machine_memory;
use crate::star_scan::Evaluated;

/// Everything here is a function of the job, the model and the tables' contents alone, so all workers agree on it.
pub struct PlannedFit {
    pub bound: BoundModel,
    /// Every parameter's start value.
    pub start: State,
    pub objective: Objective,
    pub plan: Plan,
    /// The observations of each shard, in key order.
    pub(crate) members: Vec<Vec<u32>>,
}

impl PlannedFit {
    /// Targets from `origin` on are hidden.
    pub fn new(dataset: Arc<Dataset>, origin: Option<f64>) -> Result<Self> {
        let mut bound = start::bind(dataset, origin)?;
        let observed = bound.model.star.observed;
        placement::check_fits(bound.table_name(observed), bound.rows(Some(observed)), machine_memory)?;
        let training = training_observations(&bound)?;
        checks::check_domains(&mut bound)?;
        let start = start::start_state(&mut bound)?;
        let train = bound.dataset.job.train.clone();
        let objective = Objective::new(&mut bound.model, &train);

        let scan = bound.observations();
        let terms_per_observation =
            objective.kernel.axes().into_iter().map(|axis| scan.mean_rows(axis)).fold(1, usize::max);
        let has_true_gradient = bound.model.has_true_gradient();
        let plan =
            Plan::new(&train, Workload { observations: training.len(), terms_per_observation, has_true_gradient });
        let members = placement::place(&scan, placement::key(&bound, &objective), training, plan.shards as usize);
        Ok(Self { bound, start, objective, plan, members })
    }

    /// How many observations are trained on.
    pub fn observations(&self) -> usize {
        self.members.iter().map(Vec::len).sum()
    }
}

fn training_observations(bound: &BoundModel) -> Result<Vec<u32>> {
    let (model, mut training) = (&bound.model, Vec::new());
    debug_assert_eq!(model.graph.axis(model.trains), Axis::SCALAR);
    if model.graph.as_constant(model.trains) == Some(1.0) {
        return Ok((0..bound.rows(Some(model.star.observed)) as u32).collect());
    }
    bound.evaluate_data(Some(model.star.observed), &[model.trains], |Evaluated { rows, columns }| {
        training.extend(rows.into_iter().zip(&columns[0]).filter(|(_, trains)| **trains != 0.0).map(|(row, _)| row));
    });
    if training.is_empty() {
        return Err(Error::Invalid(format!(
            "no row of {} has a known target, so there is nothing to train on; check the target's column, its `where` and the holdout",
            bound.table_name(model.star.observed)
        )));
    }
    Ok(training)
}
