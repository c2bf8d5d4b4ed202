//! The parameters with their optimiser state, and how the shards' results combine.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Trained;
use crate::settings::Precision;

/// Some rows of one parameter. Under `f32` precision every number is one that an `f32` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cells {
    pub value: Vec<f64>,
    pub momentum: Vec<f64>,
    pub variance: Vec<f64>,
    pub steps: Vec<f64>,
}

/// Every row of every parameter, in the model's order and in key order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub parameters: Vec<Cells>,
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
    pub cells: Cells,
}

/// The shards' sums from one pass of the finish, for all rows of the trained parameters, end to end.
#[derive(Clone, Debug)]
pub struct Sums {
    pub objective: f64,
    pub totals: Vec<f64>,
    pub counts: Vec<f64>,
}

impl Cells {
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

    fn row(&self, row: usize) -> [f64; 4] {
        [self.value[row], self.momentum[row], self.variance[row], self.steps[row]]
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self::from_columns(self.columns().map(|column| rows.iter().map(|&row| column[row as usize]).collect()))
    }
}

/// The shards' changes to one row.
#[derive(Default)]
struct Merged {
    shards: u32,
    reach: f64,
    /// The changes, each times its reach.
    moved: [f64; 4],
    /// As the last shard left it.
    last: [f64; 4],
}

impl Merged {
    fn add(&mut self, count: u32, old: [f64; 4], new: [f64; 4]) {
        (self.shards, self.reach, self.last) = (self.shards + 1, self.reach + f64::from(count), new);
        (0..4).for_each(|field| self.moved[field] += f64::from(count) * (new[field] - old[field]));
    }

    fn cells(&self, old: [f64; 4], precision: Precision) -> [f64; 4] {
        let mean = |field: usize| precision.round(old[field] + self.moved[field] / self.reach);
        if self.shards == 1 { self.last } else { std::array::from_fn(mean) }
    }
}

impl Delta {
    pub(super) fn is_finite(&self) -> bool {
        let numbers = self.changes.iter().flat_map(|change| change.cells.columns()).flatten();
        numbers.chain([&self.loss]).all(|number| number.is_finite())
    }
}

impl State {
    /// Moves each row by the mean of the shards' changes to it, weighted by reach and summed in shard order.
    pub fn merge(&mut self, deltas: &[Delta], trained: &[Trained], precision: Precision) {
        for (place, trained) in trained.iter().enumerate() {
            let cells = &mut self.parameters[trained.id.index()];
            let changes = deltas.iter().map(|delta| &delta.changes[place]);
            let most_rows = changes.clone().map(|change| change.rows.len()).sum::<usize>().min(cells.value.len());
            let mut merged = IndexMap::<u32, Merged, _>::with_capacity_and_hasher(most_rows, RandomState::default());
            for Change { rows, counts, cells: changed } in changes {
                for (at, (&row, &count)) in rows.iter().zip(counts).enumerate() {
                    merged.entry(row).or_default().add(count, cells.row(row as usize), changed.row(at));
                }
            }
            for (row, merged) in merged {
                let row = row as usize;
                let [value, momentum, variance, steps] = merged.cells(cells.row(row), precision);
                // Rounding can overshoot by a last bit.
                (cells.value[row], cells.variance[row]) = (value.clamp(trained.low, trained.high), variance.abs());
                (cells.momentum[row], cells.steps[row]) = (momentum, steps);
            }
        }
    }

    /// Adds up a pass of the finish, in shard order.
    pub fn sum(&self, deltas: &[Delta], trained: &[Trained]) -> Sums {
        let mut sums =
            Sums { objective: deltas.iter().map(|delta| delta.loss).sum(), totals: Vec::new(), counts: Vec::new() };
        for (place, trained) in trained.iter().enumerate() {
            let first = sums.totals.len();
            let end = first + self.parameters[trained.id.index()].value.len();
            sums.totals.resize(end, 0.0);
            sums.counts.resize(end, 0.0);
            for Change { rows, counts, cells } in deltas.iter().map(|delta| &delta.changes[place]) {
                for ((&row, &count), &term) in rows.iter().zip(counts).zip(&cells.value) {
                    sums.totals[first + row as usize] += term;
                    sums.counts[first + row as usize] += f64::from(count);
                }
            }
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::ParameterId;

    #[test]
    fn a_merge_weighs_each_shards_change_by_its_reach() {
        let delta = |rows: &[u32], counts: &[u32], values: &[f64]| {
            let cells =
                Cells { steps: counts.iter().map(|&count| count.into()).collect(), ..Cells::fresh(values.to_vec()) };
            Delta { loss: 0.0, changes: vec![Change { rows: rows.to_vec(), counts: counts.to_vec(), cells }] }
        };
        let mut state = State { parameters: vec![Cells::fresh(vec![1.0, 1.0, 1.0])] };
        let trained = Trained { id: ParameterId::new(0), rate: 0.1, low: -10.0, high: 10.0 };
        state.merge(&[delta(&[0, 1], &[3, 5], &[2.0, 0.1]), delta(&[0], &[1], &[-3.0])], &[trained], Precision::F64);
        assert_eq!(state.parameters[0].value, [1.0 + (3.0 * 1.0 + 1.0 * -4.0) / 4.0, 0.1, 1.0]);
        assert_eq!(state.parameters[0].steps, [2.5, 5.0, 0.0]);
    }
}
