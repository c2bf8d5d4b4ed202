//! Combines what the shards return: the merge that ends a round, and the sums of a pass of the finish.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashMapExt};

use super::{Change, Delta, State, Sums, Trained};
use crate::settings::Precision;

impl State {
    /// Moves each row by the mean of the shards' changes to it, weighted by reach and summed in shard order.
    pub fn merge(&mut self, deltas: &[Delta], trained: &[Trained], precision: Precision) {
        for (place, trained) in trained.iter().enumerate() {
            let parameter = &mut self.parameters[trained.id.index()];
            let changes = deltas.iter().map(|delta| &delta.changes[place]);
            let shared = repeated(changes.clone().flat_map(|change| &change.rows), parameter.value.len());
            // For each row that several shards reached, its reach, and the changes times theirs.
            let mut totals = HashMap::<u32, (f64, [f64; 4])>::with_capacity(shared.count_ones(..));
            for Change { rows, counts, values: changed } in changes {
                for (at, (&row, &count)) in rows.iter().zip(counts).enumerate() {
                    let new = changed.row(at);
                    if !shared.contains(row as usize) {
                        parameter.settle(row as usize, new, trained);
                        continue;
                    }
                    let (old, (reach, moved)) = (parameter.row(row as usize), totals.entry(row).or_default());
                    *reach += f64::from(count);
                    (0..4).for_each(|field| moved[field] += f64::from(count) * (new[field] - old[field]));
                }
            }
            for (row, (reach, moved)) in totals {
                let old = parameter.row(row as usize);
                let mean = std::array::from_fn(|field| precision.round(old[field] + moved[field] / reach));
                parameter.settle(row as usize, mean, trained);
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
            for Change { rows, counts, values } in deltas.iter().map(|delta| &delta.changes[place]) {
                for ((&row, &count), &term) in rows.iter().zip(counts).zip(&values.value) {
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
    use crate::train::ParameterRows;

    #[test]
    fn a_merge_weighs_each_shards_change_by_its_reach() {
        let delta = |rows: &[u32], counts: &[u32], values: &[f64]| {
            let values = ParameterRows {
                steps: counts.iter().map(|&count| count.into()).collect(),
                ..ParameterRows::fresh(values.to_vec())
            };
            Delta { loss: 0.0, changes: vec![Change { rows: rows.to_vec(), counts: counts.to_vec(), values }] }
        };
        let mut state = State { parameters: vec![ParameterRows::fresh(vec![1.0, 1.0, 1.0])] };
        let trained = Trained { id: ParameterId::new(0), rate: 0.1, low: -10.0, high: 10.0 };
        state.merge(&[delta(&[0, 1], &[3, 5], &[2.0, 0.1]), delta(&[0], &[1], &[-3.0])], &[trained], Precision::F64);
        assert_eq!(state.parameters[0].value, [1.0 + (3.0 * 1.0 + 1.0 * -4.0) / 4.0, 0.1, 1.0]);
        assert_eq!(state.parameters[0].steps, [2.5, 5.0, 0.0]);
    }
}
