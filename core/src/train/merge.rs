//! Combines what the shards return for the rows that several of them reach.
//!
//! Shards are merged in pairs, then pairs of pairs, over a tree that depends on nothing but their number. So a worker
//! can merge its own shards before it sends anything, and the bits are the same however the shards are assigned.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Row;
use crate::kernel::Real;

/// What some shards made of one shared row. It is packed, so that a message can be read where it lies.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Change<V> {
    pub row: u32,
    /// How many of the shards' observations reached it.
    pub reach: f32,
    pub value: V,
}

pub trait Merge: Pod + Send + Sync {
    /// Merges two lists in rising order of rows into another.
    fn merge(left: &[Change<Self>], right: &[Change<Self>]) -> Vec<Change<Self>>;
}

impl Merge for Row<f32> {
    fn merge(left: &[Change<Self>], right: &[Change<Self>]) -> Vec<Change<Self>> {
        merge_lists(left, right, weighted_mean)
    }
}

impl Merge for Row<f64> {
    fn merge(left: &[Change<Self>], right: &[Change<Self>]) -> Vec<Change<Self>> {
        merge_lists(left, right, weighted_mean)
    }
}

/// The sums of a pass of the finish.
impl Merge for f64 {
    fn merge(left: &[Change<Self>], right: &[Change<Self>]) -> Vec<Change<Self>> {
        merge_lists(left, right, |[a, b], [own, _]| a + select_unpredictable(own > 0.0, b, 0.0))
    }
}

#[inline(always)]
fn weighted_mean<T: Real>([a, b]: [Row<T>; 2], [own, all]: [f32; 2]) -> Row<T> {
    let share = T::of(own.into()) / T::of(all.into());
    std::array::from_fn(|field| a[field] + (b[field] - a[field]) * share)
}

/// `combine` gets two values, the reach of the second and that of both. Which list has the next row is a coin toss, so
/// there is no branch: a row that only one has is combined with itself, at a reach of zero.
#[inline(always)]
fn merge_lists<V: Pod>(
    left: &[Change<V>],
    right: &[Change<V>],
    combine: impl Fn([V; 2], [f32; 2]) -> V,
) -> Vec<Change<V>> {
    let (mut merged, mut l, mut r) = (Vec::with_capacity(left.len() + right.len()), 0, 0);
    // Neither list can end within so many changes, and a run of known length needs no check of the capacity.
    while let run @ 1.. = (left.len() - l).min(right.len() - r) {
        merged.extend((0..run).map(|_| {
            let (a, b) = (&left[l], &right[r]);
            let (has_a, has_b) = (a.row <= b.row, b.row <= a.row);
            let (first, second) = (select_unpredictable(has_a, a, b), select_unpredictable(has_b, b, a));
            let own = f32::from_bits(select_unpredictable(has_a & has_b, { b.reach }.to_bits(), 0));
            let reach = first.reach + own;
            (l, r) = (l + usize::from(has_a), r + usize::from(has_b));
            Change { row: first.row, reach, value: combine([first.value, second.value], [own, reach]) }
        }));
    }
    merged.extend_from_slice(&left[l..]);
    merged.extend_from_slice(&right[r..]);
    merged
}

/// The children of a node of the tree, which has more than one shard. The root has them all.
pub fn children(node: &Range<u32>) -> [Range<u32>; 2] {
    let middle = node.start + (node.len() as u32).next_power_of_two() / 2;
    [node.start..middle, middle..node.end]
}

/// The fewest nodes from `node` down that together are its share of `shards`.
pub fn cover(node: Range<u32>, shards: &Range<u32>) -> Vec<Range<u32>> {
    if node.end <= shards.start || shards.end <= node.start || shards.is_empty() {
        Vec::new()
    } else if shards.start <= node.start && node.end <= shards.end {
        vec![node]
    } else {
        children(&node).into_iter().flat_map(|child| cover(child, shards)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged<V: Merge>(left: &[(u32, f32, V)], right: &[(u32, f32, V)]) -> Vec<(u32, f32, V)> {
        let changes = |list: &[(u32, f32, V)]| {
            Vec::from_iter(list.iter().map(|&(row, reach, value)| Change { row, reach, value }))
        };
        V::merge(&changes(left), &changes(right)).into_iter().map(|it| (it.row, it.reach, it.value)).collect()
    }

    #[test]
    fn a_merge_weighs_each_shards_row_by_its_reach() {
        let row = |value: f64| [value, 0.0, 0.0, 1.0];
        let found = merged(&[(0, 3.0, row(2.0)), (1, 5.0, row(0.1))], &[(0, 1.0, row(-3.0)), (7, 2.0, row(0.3))]);
        assert_eq!(found, [(0, 4.0, row(0.75)), (1, 5.0, row(0.1)), (7, 2.0, row(0.3))]);
    }

    #[test]
    fn a_sum_that_is_not_finite_stays_in_its_row() {
        let found = merged(&[(1, 1.0, f64::INFINITY), (2, 1.0, 0.5)], &[(0, 1.0, 3.0), (2, 2.0, 0.25)]);
        assert_eq!(found, [(0, 1.0, 3.0), (1, 1.0, f64::INFINITY), (2, 3.0, 0.75)]);
    }

    #[test]
    fn a_range_of_shards_is_covered_by_few_nodes() {
        assert_eq!(cover(0..13, &(3..13)), [3..4, 4..8, 8..13]);
        assert_eq!(cover(0..128, &(16..32)).len(), 1);
        assert!(cover(0..5, &(2..2)).is_empty());
    }
}
