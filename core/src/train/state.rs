//! The parameters with their optimiser state, and what shards return.

use serde::{Deserialize, Serialize};

use crate::ir::ParameterId;

/// A parameter that the loss depends on, with its learning rate and its bounds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trained {
    pub id: ParameterId,
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

/// Some rows of one parameter. Under `f32` precision every number is one that an `f32` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ParameterRows {
    pub value: Vec<f64>,
    pub momentum: Vec<f64>,
    pub variance: Vec<f64>,
    pub steps: Vec<f64>,
}

/// Every row of every parameter, in the model's order and in key order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub parameters: Vec<ParameterRows>,
}

/// What one shard returns from a task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delta {
    /// The sum of the losses of the observations visited.
    pub loss: f64,
    /// One for each trained parameter.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub rows: Vec<u32>,
    /// How many observations reached each row.
    pub counts: Vec<u32>,
    /// After a round, the rows as the shard left them. After a pass of the finish, just sums, in `value`.
    pub values: ParameterRows,
}

/// The shards' sums from one pass of the finish, for all rows of the trained parameters, end to end.
#[derive(Clone, Debug)]
pub struct Sums {
    pub objective: f64,
    pub totals: Vec<f64>,
    pub counts: Vec<f64>,
}

impl ParameterRows {
    /// Rows that have taken no step.
    pub fn fresh(value: Vec<f64>) -> Self {
        let zeros = vec![0.0; value.len()];
        Self { value, momentum: zeros.clone(), variance: zeros.clone(), steps: zeros }
    }

    pub fn from_columns([value, momentum, variance, steps]: [Vec<f64>; 4]) -> Self {
        Self { value, momentum, variance, steps }
    }

    pub fn columns(&self) -> [&Vec<f64>; 4] {
        [&self.value, &self.momentum, &self.variance, &self.steps]
    }

    pub fn columns_mut(&mut self) -> [&mut Vec<f64>; 4] {
        [&mut self.value, &mut self.momentum, &mut self.variance, &mut self.steps]
    }

    pub(super) fn row(&self, row: usize) -> [f64; 4] {
        [self.value[row], self.momentum[row], self.variance[row], self.steps[row]]
    }

    /// Rounding can overshoot a bound, or zero, by a last bit.
    pub(super) fn settle(&mut self, row: usize, [value, momentum, variance, steps]: [f64; 4], trained: &Trained) {
        (self.value[row], self.variance[row]) = (value.clamp(trained.low, trained.high), variance.abs());
        (self.momentum[row], self.steps[row]) = (momentum, steps);
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self::from_columns(self.columns().map(|column| rows.iter().map(|&row| column[row as usize]).collect()))
    }
}

impl Delta {
    pub(super) fn is_finite(&self) -> bool {
        let numbers = self.changes.iter().flat_map(|change| change.values.columns()).flatten();
        numbers.chain([&self.loss]).all(|number| number.is_finite())
    }
}
