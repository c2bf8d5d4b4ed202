//! Combines what the shards return for the rows that several of them reach.
//!
//! Shards are merged in pairs, then pairs of pairs, over a tree that depends on nothing but their number. So a worker
//! can merge its own shards before it sends anything, and the bits are the same however the shards are assigned.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Row;
use crate::kernel::{Real, Simd, prefetch};
use crate::numbers::ones;

/// The weight of one observation. Weights then add up to less than one, so no weighted sum overflows.
const UNIT: f32 = 1.0 / (1_u64 << 32) as f32;
/// So many rows are summed at a time, in the cache.
const BLOCK_ROWS: usize = 1 << 10;
/// Lists are merged change by change if together they have fewer than one in so many of the rows that they span.
const BLOCKS_FROM_ONE_IN: usize = 16;
const WORD: usize = u64::BITS as usize;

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

/// A node of the tree: its first shard, and its changes in rising order of rows.
pub type Branch<'a, V> = (u32, &'a [Change<V>]);

/// A row as tasks take it and return it. As a trait, it has the merges compiled in this crate.
pub trait Merge: Summand + Default + Send + Sync {
    /// The changes of the node above some `branches`, which are in order and do not overlap.
    fn merge<'a>(branches: &[Branch<'a, Self>]) -> Cow<'a, [Change<Self>]>;
}

macro_rules! merge {
    ($($type:ty),*) => {$(
        impl Merge for $type {
            fn merge<'a>(branches: &[Branch<'a, Self>]) -> Cow<'a, [Change<Self>]> {
                merge(&Vec::from_iter(branches.iter().copied().filter(|(_, changes)| !changes.is_empty())))
            }
        }
    )*};
}

merge!(Row<f32>, Row<f64>, [f64; 2]);

pub trait Summand: Pod {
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

impl<V: Summand> Change<V> {
    /// That of one task, which took a row from `start` to `result`.
    #[inline(always)]
    pub fn of_task(row: u32, reach: f32, start: V, result: V) -> Self {
        Self { row, reach, sum: V::term(start, result, reach) }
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

/// None of the `branches` is empty.
fn merge<'a, V: Summand>(branches: &[Branch<'a, V>]) -> Cow<'a, [Change<V>]> {
    let [_, _, ..] = branches else { return branches.first().map_or(&[][..], |(_, changes)| changes).into() };
    let lists = branches.iter().map(|(_, changes)| changes);
    let first = lists.clone().map(|changes| changes[0].row).min().unwrap_or(0) as usize;
    let end = lists.clone().map(|changes| changes[changes.len() - 1].row).max().unwrap_or(0) as usize + 1;
    let terms = lists.map(|changes| changes.len()).sum::<usize>();
    if terms * BLOCKS_FROM_ONE_IN < (end - first).max(BLOCK_ROWS) {
        let (left, right) = branches.split_at(left_branches(branches));
        return merge_lists(&merge(left), &merge(right)).into();
    }

    let (mut branches, mut merged) = (branches.to_vec(), Vec::with_capacity(terms.min(end - first)));
    let depth = (branches[0].0 ^ branches[branches.len() - 1].0).ilog2() as usize + 1;
    let mut blocks = Vec::from_iter((0..depth).map(|_| Block::empty()));
    while let Some(first) = branches.iter().filter_map(|(_, changes)| Some(changes.first()?.row)).min() {
        sum_tree(&mut branches, first, &mut blocks);
        blocks[0].drain(first, &mut merged);
    }
    merged.into()
}

/// How many of two or more lie left of their root. A node begins at a multiple of its size, so their bits tell.
fn left_branches<V>(branches: &[Branch<V>]) -> usize {
    let bit = 1 << (branches[0].0 ^ branches[branches.len() - 1].0).ilog2();
    branches.partition_point(|(shard, _)| shard & bit == 0)
}

/// Moves to the first of some empty `blocks` the changes to the rows from `first` on.
fn sum_tree<V: Summand>(branches: &mut [Branch<V>], first: u32, blocks: &mut [Block<V>]) {
    if let [(_, changes)] = branches {
        return blocks[0].add(changes, first);
    }
    let (left, right) = branches.split_at_mut(left_branches(branches));
    sum_tree(left, first, blocks);
    let (block, spare) = blocks.split_at_mut(1);
    if let [(_, changes)] = right {
        return block[0].add(changes, first);
    }
    sum_tree(right, first, spare);
    block[0].take_in(&mut spare[0]);
}

/// The sums of some consecutive rows.
struct Block<V> {
    is_reached: [u64; BLOCK_ROWS / WORD],
    reach: [f32; BLOCK_ROWS],
    sums: [V; BLOCK_ROWS],
}

impl<V: Summand> Block<V> {
    fn empty() -> Self {
        Self { is_reached: [0; _], reach: [0.0; _], sums: [V::zeroed(); _] }
    }

    /// Takes those from the front of `changes` that are to its rows.
    fn add(&mut self, changes: &mut &[Change<V>], first: u32) {
        let (mut count, mut word, mut bits, mut marks) = (0, 0, 0, [0; BLOCK_ROWS / WORD]);
        for &Change { row, reach, sum } in *changes {
            let at = (row - first) as usize;
            if at >= BLOCK_ROWS {
                break;
            }
            (self.reach[at], self.sums[at]) = (self.reach[at] + reach, self.sums[at].plus(sum));
            // The word stays in a register, or each change would wait for the store of the last.
            bits = select_unpredictable(at / WORD == word, bits, 0) | 1 << (at % WORD);
            word = at / WORD;
            marks[word] = bits;
            count += 1;
        }
        self.is_reached.iter_mut().zip(marks).for_each(|(all, marks)| *all |= marks);
        *changes = &changes[count..];
        // The hardware cannot follow so many lists at once.
        prefetch(&changes[..changes.len().min(count + 2).min(WORD)]);
    }

    /// Leaves the other empty.
    fn take_in(&mut self, other: &mut Self) {
        /// From so many rows of a word on, it is quicker to add them all.
        const DENSE: u32 = 20;
        Simd::chosen().run(
            #[inline(always)]
            || {
                for word in 0..BLOCK_ROWS / WORD {
                    let bits = std::mem::take(&mut other.is_reached[word]);
                    self.is_reached[word] |= bits;
                    if bits.count_ones() < DENSE {
                        for at in places(word, bits) {
                            let (reach, sum) = other.take(at);
                            (self.reach[at], self.sums[at]) = (self.reach[at] + reach, self.sums[at].plus(sum));
                        }
                        continue;
                    }
                    let rows = word * WORD..(word + 1) * WORD;
                    for (reach, other) in self.reach[rows.clone()].iter_mut().zip(&mut other.reach[rows.clone()]) {
                        *reach += std::mem::take(other);
                    }
                    for (sum, other) in self.sums[rows.clone()].iter_mut().zip(&mut other.sums[rows]) {
                        *sum = sum.plus(std::mem::replace(other, V::zeroed()));
                    }
                }
            },
        );
    }

    fn drain(&mut self, first: u32, into: &mut Vec<Change<V>>) {
        for word in 0..BLOCK_ROWS / WORD {
            into.extend(places(word, std::mem::take(&mut self.is_reached[word])).map(|at| {
                let (reach, sum) = self.take(at);
                Change { row: first + at as u32, reach, sum }
            }));
        }
    }

    #[inline(always)]
    fn take(&mut self, at: usize) -> (f32, V) {
        (std::mem::take(&mut self.reach[at]), std::mem::replace(&mut self.sums[at], V::zeroed()))
    }
}

/// The rows of a block that one of its words marks.
#[inline(always)]
fn places(word: usize, bits: u64) -> impl Iterator<Item = usize> {
    ones(bits).map(move |bit| (word * WORD + bit) % BLOCK_ROWS)
}

/// The children of a node of the tree, which has more than one shard. The root has them all.
pub fn children(node: &Range<u32>) -> [Range<u32>; 2] {
    let middle = node.start + node.len().next_power_of_two() as u32 / 2;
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

    /// Each task gives a row, its reach and its result, and all rows began at `start`.
    fn merged<V: Merge>(start: V, tasks: &[&[(u32, f32, V)]]) -> Vec<Change<V>> {
        let change = |&(row, reach, result): &_| Change::of_task(row, reach, start, result);
        let lists = Vec::from_iter(tasks.iter().map(|task| Vec::from_iter(task.iter().map(change))));
        V::merge(&Vec::from_iter((0..).zip(lists.iter().map(Vec::as_slice)))).into_owned()
    }

    #[test]
    fn a_merge_weighs_each_shards_row_by_its_reach() {
        let row = |value: f64| [value, 0.0, 0.0, 1.0];
        let tasks = [&[(0, 3.0, row(2.0)), (1, 5.0, row(0.1))][..], &[(0, 1.0, row(-3.0)), (7, 2.0, row(0.3))]];
        let found = merged(row(0.0), &tasks).into_iter().map(|it| (it.row, it.reach, it.apply(row(0.0))));
        assert_eq!(Vec::from_iter(found), [(0, 4.0, row(0.75)), (1, 5.0, row(0.1)), (7, 2.0, row(0.3))]);
    }

    #[test]
    fn a_row_that_no_shard_moves_keeps_its_bits_and_a_huge_one_stays_finite() {
        let (start, end) = ([0.1_f32, 0.3, 0.0, 7.0], [0.1, 0.3, 3e38, 7.0]);
        let changes = merged(start, &[&[(0, 3.0, end)], &[(0, 7e8, end)], &[(0, 11.0, end)]]);
        let [value, momentum, variance, steps] = changes[0].apply(start);
        assert!([value, momentum, steps] == [0.1, 0.3, 7.0] && (variance / 3e38 - 1.0).abs() < 1e-6);
    }

    #[test]
    fn a_sum_that_is_not_finite_stays_in_its_row() {
        let tasks =
            [&[(1, 1.0, [f64::INFINITY; 2]), (2, 1.0, [0.5; 2])][..], &[(0, 1.0, [3.0; 2]), (2, 2.0, [0.25; 2])]];
        let found = Vec::from_iter(merged([9.0; 2], &tasks).into_iter().map(|it| (it.row, it.reach, { it.sum }[1])));
        assert_eq!(found, [(0, 1.0, 3.0), (1, 1.0, f64::INFINITY), (2, 3.0, 0.75)]);
    }

    #[test]
    fn any_cut_of_the_tree_merges_to_the_bits_of_its_pairs_however_dense_they_are() {
        fn by_pairs(node: &Range<u32>, leaves: &[Vec<Change<Row<f32>>>]) -> Vec<Change<Row<f32>>> {
            if node.len() == 1 {
                return leaves[node.start as usize].clone();
            }
            let [left, right] = children(node).map(|child| by_pairs(&child, leaves));
            merge_lists(&left, &right)
        }
        for seed in 0..120 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let (rows, shards) = (random.random_range(1..5 * BLOCK_ROWS as u32), 1 + seed as u32 / 4);
            let density = [0.9, 0.1, 0.02, 0.001][seed as usize % 4];
            let leaves = Vec::from_iter((0..shards).map(|_| {
                let rows = Vec::from_iter((0..rows).filter(|_| random.random_bool(density)));
                let change = |row| Change { row, reach: random.random_range(1..100_u8).into(), sum: random.random() };
                Vec::from_iter(rows.into_iter().map(change))
            }));
            // Those before the cut come as single shards, and the others as few nodes.
            let cut = random.random_range(0..=shards);
            let nodes = (0..cut).map(|shard| shard..shard + 1).chain(cover(0..shards, &(cut..shards)));
            let lists = Vec::from_iter(nodes.map(|node| (node.start, by_pairs(&node, &leaves))));
            let found = Merge::merge(&Vec::from_iter(lists.iter().map(|(shard, list)| (*shard, &list[..]))));
            let expected = by_pairs(&(0..shards), &leaves);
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
