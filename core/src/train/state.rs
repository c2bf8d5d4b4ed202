//! The parameters with their optimiser state, and how the shards' results combine.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashMapExt};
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

    /// Rounding can overshoot a bound, or zero, by a last bit.
    fn settle(&mut self, row: usize, [value, momentum, variance, steps]: [f64; 4], trained: &Trained) {
        (self.value[row], self.variance[row]) = (value.clamp(trained.low, trained.high), variance.abs());
        (self.momentum[row], self.steps[row]) = (momentum, steps);
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self::from_columns(self.columns().map(|column| rows.iter().map(|&row| column[row as usize]).collect()))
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
            let shared = repeated(changes.clone().flat_map(|change| &change.rows), cells.value.len());
            // For each row that several shards reached, its reach, and the changes times theirs.
            let mut totals = HashMap::<u32, (f64, [f64; 4])>::with_capacity(shared.count_ones(..));
            for Change { rows, counts, cells: changed } in changes {
                for (at, (&row, &count)) in rows.iter().zip(counts).enumerate() {
                    let new = changed.row(at);
                    if !shared.contains(row as usize) {
                        cells.settle(row as usize, new, trained);
                        continue;
                    }
                    let (old, (reach, moved)) = (cells.row(row as usize), totals.entry(row).or_default());
                    *reach += f64::from(count);
                    (0..4).for_each(|field| moved[field] += f64::from(count) * (new[field] - old[field]));
                }
            }
            for (row, (reach, moved)) in totals {
                let old = cells.row(row as usize);
                let mean = std::array::from_fn(|field| precision.round(old[field] + moved[field] / reach));
                cells.settle(row as usize, mean, trained);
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

/// Those of a table's rows that come more than once.
fn repeated<'a>(rows: impl Iterator<Item = &'a u32>, table_rows: usize) -> FixedBitSet {
    let [mut seen, mut repeated] = [table_rows; 2].map(FixedBitSet::with_capacity);
    rows.for_each(|&row| repeated.set(row as usize, seen.put(row as usize)));
    repeated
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
