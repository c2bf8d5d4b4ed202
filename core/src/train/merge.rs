//! Combines what the shards return for the rows that several of them reach.
//!
//! Shards are merged in pairs, then pairs of pairs, over a tree that depends on nothing but their number. So a worker
//! can merge its own shards before it sends anything, and the bits are the same however the shards are assigned.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Row;
use crate::kernel::{Real, Simd};

/// The weight of one observation. Weights then add up to less than one, so no weighted sum overflows.
const UNIT: f32 = 1.0 / (1_u64 << 32) as f32;
/// So many rows are summed at a time, in the cache.
const BLOCK_ROWS: usize = 1 << 10;
/// Visits are merged as lists if together they have fewer than one in so many of the rows that they span.
const DENSE_FROM_ONE_IN: usize = 3;

/// What some shards made of one shared row. It is packed, so that a message can be read where it lies.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Change<V> {
    pub row: u32,
    /// How many of the shards' observations reached it.
    pub reach: f32,
    /// In a round, the sum of their weighted moves. In a pass of the finish, that of their sums.
    pub sum: V,
}

/// What one task made of some shared rows, which are in rising order.
#[derive(Clone, Default)]
pub struct Visit<V> {
    pub rows: Vec<u32>,
    pub reach: Vec<f32>,
    pub results: Vec<V>,
}

/// A row as tasks take it and return it. As a trait, it has the merges compiled in this crate.
pub trait Merge: Pod + Default + Send + Sync {
    /// Merges two lists in rising order of rows into another.
    fn merge(left: &[Change<Self>], right: &[Change<Self>]) -> Vec<Change<Self>>;

    /// Appends what [`Self::merge`] would make of the leaves of a tree. They began from `shared`.
    fn merge_visits(visits: &[Visit<Self>], shared: &[Self], into: &mut Vec<Change<Self>>);
}

macro_rules! merge {
    ($($type:ty),*) => {$(
        impl Merge for $type {
            fn merge(left: &[Change<Self>], right: &[Change<Self>]) -> Vec<Change<Self>> {
                merge_lists(left, right)
            }

            fn merge_visits(visits: &[Visit<Self>], shared: &[Self], into: &mut Vec<Change<Self>>) {
                merge_visits(visits, shared, into);
            }
        }
    )*};
}

merge!(Row<f32>, Row<f64>, [f64; 2]);

trait Summand: Pod {
    /// What a task adds to a row's sum.
    fn term(start: Self, result: Self, reach: f32) -> Self;
    fn plus(self, other: Self) -> Self;
}

impl<T: Real> Summand for Row<T> {
    #[inline(always)]
    fn term(start: Self, result: Self, reach: f32) -> Self {
        let weight = T::of((reach * UNIT).into());
        std::array::from_fn(|field| (result[field] - start[field]) * weight)
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        std::array::from_fn(|field| self[field] + other[field])
    }
}

impl Summand for [f64; 2] {
    #[inline(always)]
    fn term(_: Self, result: Self, _: f32) -> Self {
        result
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        [self[0] + other[0], self[1] + other[1]]
    }
}

impl<T: Real> Change<Row<T>> {
    /// A row after the mean of the shards' moves.
    #[inline]
    pub fn apply(self, start: Row<T>) -> Row<T> {
        let (sum, weight) = (self.sum, T::of((self.reach * UNIT).into()));
        // The sign of a sum of zeros depends on how it was merged, until a zero is added.
        std::array::from_fn(|field| start[field] + (sum[field] / weight + T::ZERO))
    }
}

/// Which list has the next row is a coin toss, so there is no branch: one that lacks it gives a change of zeros.
#[inline(always)]
fn merge_lists<V: Summand>(left: &[Change<V>], right: &[Change<V>]) -> Vec<Change<V>> {
    let (mut merged, mut l, mut r, none) = (Vec::with_capacity(left.len() + right.len()), 0, 0, Change::zeroed());
    // Neither list can end within so many changes, and a run of known length needs no check of the capacity.
    while let run @ 1.. = (left.len() - l).min(right.len() - r) {
        merged.extend((0..run).map(|_| {
            let (a, b) = (&left[l], &right[r]);
            let (row, has_a, has_b) = (a.row.min(b.row), a.row <= b.row, b.row <= a.row);
            let (a, b) = (select_unpredictable(has_a, a, &none), select_unpredictable(has_b, b, &none));
            (l, r) = (l + usize::from(has_a), r + usize::from(has_b));
            Change { row, reach: a.reach + b.reach, sum: a.sum.plus(b.sum) }
        }));
    }
    merged.extend_from_slice(&left[l..]);
    merged.extend_from_slice(&right[r..]);
    merged
}

fn merge_visits<V: Summand>(visits: &[Visit<V>], shared: &[V], into: &mut Vec<Change<V>>) {
    let ends = visits.iter().flat_map(|visit| visit.rows.first().into_iter().chain(visit.rows.last()));
    let Some((&first, &last)) = ends.clone().min().zip(ends.max()) else { return };
    let (rows, terms) = (first as usize..last as usize + 1, visits.iter().map(|it| it.rows.len()).sum::<usize>());
    if let [visit] = visits {
        let all = visit.rows.iter().zip(&visit.reach).zip(&visit.results);
        return into.extend(all.map(|((&row, &reach), &result)| Change {
            row,
            reach,
            sum: V::term(shared[row as usize], result, reach),
        }));
    }
    if terms * DENSE_FROM_ONE_IN < rows.len() {
        let (left, right) = visits.split_at(left_leaves(visits.len()));
        let [left, right] = [left, right].map(|visits| {
            let mut changes = Vec::new();
            merge_visits(visits, shared, &mut changes);
            changes
        });
        return into.append(&mut merge_lists(&left, &right));
    }

    let len = rows.len().min(BLOCK_ROWS);
    let depth = visits.len().next_power_of_two().ilog2() as usize;
    let mut blocks = vec![Block { reach: vec![0.0; len], sums: vec![V::zeroed(); len] }; depth];
    let (mut cursors, mut reached) =
        (Vec::from_iter(visits.iter().map(|visit| (visit, 0))), vec![Change::zeroed(); len]);
    into.reserve(terms.min(rows.len()));
    for first in rows.clone().step_by(len) {
        sum_tree(&mut cursors, first, &shared[first..rows.end.min(first + len)], &mut blocks);
        let (Block { reach, sums }, mut count) = (&mut blocks[0], 0);
        for ((reach, sum), row) in reach.iter_mut().zip(sums).zip(first as u32..) {
            let (reach, sum) = (std::mem::take(reach), std::mem::replace(sum, V::zeroed()));
            reached[count] = Change { row, reach, sum };
            count += usize::from(reach > 0.0);
        }
        into.extend_from_slice(&reached[..count]);
    }
}

/// The sums of some consecutive rows.
#[derive(Clone)]
struct Block<V> {
    reach: Vec<f32>,
    sums: Vec<V>,
}

/// Leaves in the first of some empty `blocks` the sums of the rows from `first` on, which began at `start`. Each visit
/// comes with how many of its rows are done.
fn sum_tree<V: Summand>(visits: &mut [(&Visit<V>, usize)], first: usize, start: &[V], blocks: &mut [Block<V>]) {
    if let [visit] = visits {
        return blocks[0].add_visit(visit, first, start);
    }
    let (left, right) = visits.split_at_mut(left_leaves(visits.len()));
    sum_tree(left, first, start, blocks);
    let (block, spare) = blocks.split_at_mut(1);
    if let [visit] = right {
        return block[0].add_visit(visit, first, start);
    }
    sum_tree(right, first, start, spare);
    block[0].take_in(&mut spare[0]);
}

impl<V: Summand> Block<V> {
    fn add_visit(&mut self, (visit, done): &mut (&Visit<V>, usize), first: usize, start: &[V]) {
        let (all_reach, sums, mut count) = (&mut self.reach[..start.len()], &mut self.sums[..start.len()], 0);
        for ((&row, &reach), &result) in
            visit.rows[*done..].iter().zip(&visit.reach[*done..]).zip(&visit.results[*done..])
        {
            let at = row as usize - first;
            if at >= start.len() {
                break;
            }
            (all_reach[at], sums[at]) = (all_reach[at] + reach, sums[at].plus(V::term(start[at], result, reach)));
            count += 1;
        }
        *done += count;
    }

    /// Leaves the other empty.
    fn take_in(&mut self, other: &mut Self) {
        Simd::chosen().run(
            #[inline(always)]
            || {
                for (reach, other) in self.reach.iter_mut().zip(&mut other.reach) {
                    *reach += std::mem::take(other);
                }
                for (sum, other) in self.sums.iter_mut().zip(&mut other.sums) {
                    *sum = sum.plus(std::mem::replace(other, V::zeroed()));
                }
            },
        );
    }
}

/// Of a node that has more than one.
fn left_leaves(leaves: usize) -> usize {
    leaves.next_power_of_two() / 2
}

/// The children of a node of the tree, which has more than one shard. The root has them all.
pub fn children(node: &Range<u32>) -> [Range<u32>; 2] {
    let middle = node.start + left_leaves(node.len()) as u32;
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
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn merged<V: Merge>(visits: &[Visit<V>], shared: &[V]) -> Vec<Change<V>> {
        let mut changes = Vec::new();
        V::merge_visits(visits, shared, &mut changes);
        changes
    }

    #[test]
    fn a_merge_weighs_each_shards_row_by_its_reach() {
        let row = |value: f64| [value, 0.0, 0.0, 1.0];
        let visits = [
            Visit { rows: vec![0, 1], reach: vec![3.0, 5.0], results: vec![row(2.0), row(0.1)] },
            Visit { rows: vec![0, 7], reach: vec![1.0, 2.0], results: vec![row(-3.0), row(0.3)] },
        ];
        let found = merged(&visits, &[row(0.0); 8]).into_iter().map(|it| (it.row, it.reach, it.apply(row(0.0))));
        assert_eq!(Vec::from_iter(found), [(0, 4.0, row(0.75)), (1, 5.0, row(0.1)), (7, 2.0, row(0.3))]);
    }

    #[test]
    fn a_row_that_no_shard_moves_keeps_its_bits_and_a_huge_one_stays_finite() {
        let (start, end) = ([0.1_f32, 0.3, 0.0, 7.0], [0.1, 0.3, 3e38, 7.0]);
        let visits = [3.0, 7e8, 11.0].map(|reach| Visit { rows: vec![0], reach: vec![reach], results: vec![end] });
        let [value, momentum, variance, steps] = merged(&visits, &[start])[0].apply(start);
        assert!([value, momentum, steps] == [0.1, 0.3, 7.0] && (variance / 3e38 - 1.0).abs() < 1e-6);
    }

    #[test]
    fn a_sum_that_is_not_finite_stays_in_its_row() {
        let visits = [
            Visit { rows: vec![1, 2], reach: vec![1.0, 1.0], results: vec![[f64::INFINITY; 2], [0.5; 2]] },
            Visit { rows: vec![0, 2], reach: vec![1.0, 2.0], results: vec![[3.0; 2], [0.25; 2]] },
        ];
        let found =
            Vec::from_iter(merged(&visits, &[[9.0; 2]; 3]).into_iter().map(|it| (it.row, it.reach, { it.sum }[1])));
        assert_eq!(found, [(0, 1.0, 3.0), (1, 1.0, f64::INFINITY), (2, 3.0, 0.75)]);
    }

    #[test]
    fn visits_merge_to_the_bits_of_their_lists_however_dense_they_are() {
        fn by_lists(visits: &[Visit<Row<f32>>], shared: &[Row<f32>]) -> Vec<Change<Row<f32>>> {
            if visits.len() == 1 {
                return merged(visits, shared);
            }
            let (left, right) = visits.split_at(left_leaves(visits.len()));
            Merge::merge(&by_lists(left, shared), &by_lists(right, shared))
        }
        for seed in 0..60 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let shared: Vec<Row<f32>> = (0..random.random_range(1..3 * BLOCK_ROWS)).map(|_| random.random()).collect();
            let density = [0.9, 0.1, 0.002][seed as usize % 3];
            let visits = Vec::from_iter((0..1 + seed / 3).map(|_| {
                let rows = Vec::from_iter((0..shared.len() as u32).filter(|_| random.random_bool(density)));
                let reach = rows.iter().map(|_| f32::from(random.random_range(1..100_u8))).collect();
                Visit { reach, results: rows.iter().map(|_| random.random()).collect(), rows }
            }));
            let [found, expected] = [merged(&visits, &shared), by_lists(&visits, &shared)];
            assert!(bytemuck::cast_slice::<_, u8>(&found) == bytemuck::cast_slice::<_, u8>(&expected), "seed {seed}");
        }
    }

    #[test]
    fn a_range_of_shards_is_covered_by_few_nodes() {
        assert_eq!(cover(0..13, &(3..13)), [3..4, 4..8, 8..13]);
        assert_eq!(cover(0..128, &(16..32)).len(), 1);
        assert!(cover(0..5, &(2..2)).is_empty());
    }
}
