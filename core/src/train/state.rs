//! The parameters with their optimiser state, and how the shards' results combine.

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
            let changes: Vec<&Change> = deltas.iter().map(|delta| &delta.changes[place]).collect();
            let mut reports: Vec<(u32, u32, u32)> = (changes.iter().zip(0..))
                .flat_map(|(change, shard)| change.rows.iter().zip(0..).map(move |(&row, at)| (row, shard, at)))
                .collect();
            // Each shard's rows are mostly in order already, which the stable sort exploits.
            reports.sort_by_key(|&(row, ..)| row);
            let cells = &mut self.parameters[trained.id.index()];
            for reports in reports.chunk_by(|a, b| a.0 == b.0) {
                let row = reports[0].0 as usize;
                for (field, column) in cells.columns_mut().into_iter().enumerate() {
                    let mut reported = reports.iter().map(|&(_, shard, at)| {
                        let change = changes[shard as usize];
                        (f64::from(change.counts[at as usize]), change.cells.columns()[field][at as usize])
                    });
                    let old = column[row];
                    column[row] = if reports.len() == 1 {
                        reported.next().map_or(old, |(_, new)| new)
                    } else {
                        let (reach, moved) =
                            reported.fold((0.0, 0.0), |(reach, moved), (n, new)| (reach + n, moved + n * (new - old)));
                        precision.round(old + moved / reach)
                    };
                }
                // Rounding can overshoot by a last bit.
                cells.value[row] = cells.value[row].clamp(trained.low, trained.high);
                cells.variance[row] = cells.variance[row].abs();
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
