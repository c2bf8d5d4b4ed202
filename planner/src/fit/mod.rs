//! Plans one fit of a model to loaded tables: its start, its shards, and afterwards its outputs.

mod checks;
mod dataset;
mod derived;
mod explain;
mod forecasts;
mod gradient_check;
mod lineage;
mod outputs;
mod placement;
mod portrait;
mod score;
mod series;
mod sql;
mod stage;
mod start;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use adsl_core::ir::{Axis, DataId, Node};
use adsl_core::model::Model;
use adsl_core::star::TableId;
use adsl_core::train::{Objective, Plan, State, Workload};
use foldhash::HashMap;

pub use self::dataset::Dataset;
pub use self::explain::ShardSize;
pub use self::outputs::{OutputTable, ParameterTable};
pub use self::portrait::{Breakdown, Point, Portrait};
pub use self::score::{Errors, QuantileErrors, Score};
pub use self::survey::{Feed, Fold, Survey};
use crate::error::{Error, Result};
use crate::scan::{Evaluated, Inputs, Query, Scan};

/// Everything here is a function of the job, the model and the tables' contents alone, so all workers agree on it.
pub struct Fit {
    pub problem: Problem,
    pub objective: Objective,
    pub plan: Plan,
    /// The observations of each shard, in key order.
    members: Vec<Vec<u32>>,
}

/// A model on its data, with some targets hidden.
pub struct Problem {
    dataset: Arc<Dataset>,
    pub model: Model,
    /// The aggregates over all observations that start values and penalties need.
    groups: HashMap<DataId, Vec<f64>>,
    /// Every parameter's start value.
    pub start: State,
}

impl Fit {
    /// Targets from `origin` on are hidden.
    pub fn new(dataset: Arc<Dataset>, origin: Option<f64>) -> Result<Self> {
        let model = dataset.compile(origin)?;
        let mut problem = Problem::new(dataset, model)?;
        let training = problem.training_observations()?;
        problem.check_domains()?;
        problem.compute_start()?;
        let train = problem.dataset.job.train.clone();
        let objective = Objective::new(&mut problem.model, &train);

        let scan = problem.observations();
        let terms_per_observation =
            objective.kernel.axes().into_iter().map(|axis| scan.mean_rows(axis)).fold(1, usize::max);
        let has_true_gradient = problem.model.has_true_gradient();
        let plan =
            Plan::new(&train, Workload { observations: training.len(), terms_per_observation, has_true_gradient });
        let members = placement::place(&scan, placement::key(&problem, &objective), training, plan.shards as usize);
        Ok(Self { problem, objective, plan, members })
    }

    /// How many observations are trained on.
    pub fn observations(&self) -> usize {
        self.members.iter().map(Vec::len).sum()
    }

    fn warnings(&self) -> Vec<String> {
        let model = &self.problem.model;
        let is_idle = |(id, _): &(usize, _)| self.objective.trained.iter().all(|trained| trained.id.index() != *id);
        let idle = model
            .parameters
            .iter()
            .enumerate()
            .filter(is_idle)
            .map(|(_, idle)| model.qualified(idle.table, &idle.name));
        idle.map(|name| format!("the loss does not depend on `{name}`, so it keeps its start value")).collect()
    }
}

impl Problem {
    fn scan(&self, root: Vec<TableId>) -> Scan<'_> {
        Scan::new(&self.model.star, &self.dataset.tables, &self.dataset.lists, root)
    }

    fn observations(&self) -> Scan<'_> {
        Scan::of_observations(&self.model.star, &self.dataset.tables, &self.dataset.lists)
    }

    /// The scan that computes `nodes` once for each row of `table`.
    fn scan_for(&self, table: Option<TableId>, nodes: &[Node]) -> Scan<'_> {
        self.scan(
            self.model.root(table, nodes).expect("the model's check refuses a column that differs by observation"),
        )
    }

    fn inputs<'a>(&'a self, state: &'a State) -> Inputs<'a> {
        Inputs { model: &self.model, groups: &self.groups, state }
    }

    /// Evaluates `nodes` at the start values, on the rows of `table` that each observation loads.
    fn over_observations(&self, table: Option<TableId>, nodes: &[Node], take: impl FnMut(Evaluated)) {
        Query::new(&self.observations(), self.inputs(&self.start), nodes).for_each_piece(table, take);
    }

    fn rows(&self, table: Option<TableId>) -> usize {
        table.map_or(1, |table| self.dataset.tables.rows(table))
    }

    fn table_name(&self, table: TableId) -> &str {
        &self.model.star.catalog()[table].name
    }

    fn training_observations(&self) -> Result<Vec<u32>> {
        let (model, mut training) = (&self.model, Vec::new());
        debug_assert_eq!(model.graph.axis(model.trains), Axis::SCALAR);
        if model.graph.as_constant(model.trains) == Some(1.0) {
            return Ok((0..self.rows(Some(model.star.observed)) as u32).collect());
        }
        self.over_observations(Some(model.star.observed), &[model.trains], |Evaluated { rows, columns }| {
            training
                .extend(rows.into_iter().zip(&columns[0]).filter(|(_, trains)| **trains != 0.0).map(|(row, _)| row));
        });
        if training.is_empty() {
            return Err(Error::Invalid(format!(
                "no row of {} has a known target, so there is nothing to train on; check the target's column, its `where` and the holdout",
                self.table_name(model.star.observed)
            )));
        }
        Ok(training)
    }
}
