//! Has a shard take only some of a large shared table's rows in each round, and other shards other rows, as in
//! stratified SGD (Gemulla et al., 2011). Fewer rows then travel, and fewer shards' steps of each are averaged.

use std::ops::Range;

use adsl_core::train::Plan;

/// Rows that share a line of the cache stay together.
const NEIGHBOURS: u32 = 4;
const HASH_BITS: u32 = 12;

/// How many strata there are. In every round each has a shard, so that a merge is true to all observations, and in an
/// epoch a shard takes each equally often.
pub(super) fn count(plan: &Plan) -> usize {
    (1..=plan.shards.min(plan.rounds)).rfind(|&strata| plan.rounds.is_multiple_of(strata)).unwrap_or(1) as usize
}

/// The order in which a shard takes its records, which name these `blocks`. `rounds` has the places of each in it.
pub(super) fn order(plan: &Plan, shard: u32, blocks: &[u32], rounds: &[Range<usize>]) -> Vec<u32> {
    let (strata, mut sorted) = (count(plan), by_hash(blocks));
    // Neighbouring shards are in one worker, which so needs the rows of few strata.
    let first = shard as usize * strata / plan.shards as usize;
    sorted.rotate_left(first * blocks.len() / strata);
    let (mut order, mut rest) = (vec![0; blocks.len()], &mut sorted[..]);
    for stratum in 0..strata {
        let rounds = rounds.iter().skip(stratum).step_by(strata);
        let mut own = rest.split_off_mut(..rounds.clone().map(Range::len).sum()).unwrap_or_default();
        plan.shuffle(own, shard, None);
        for places in rounds {
            order[places.clone()].copy_from_slice(own.split_off_mut(..places.len()).unwrap_or_default());
        }
    }
    order
}

/// Strata are equal parts of this order, so they are fair samples of the rows, and nearly the same in all shards.
fn by_hash(blocks: &[u32]) -> Vec<u32> {
    let hash = |block: u32| ((block / NEIGHBOURS).wrapping_mul(0x9e37_79b9) >> (u32::BITS - HASH_BITS)) as usize;
    let (mut next, mut sorted) = ([0_u32; 1 << HASH_BITS], vec![0; blocks.len()]);
    for &block in blocks {
        next[hash(block)] += 1;
    }
    next.iter_mut().fold(0, |first, count| first + std::mem::replace(count, first));
    for (&block, record) in blocks.iter().zip(0..) {
        sorted[next[hash(block)] as usize] = record;
        next[hash(block)] += 1;
    }
    sorted
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use adsl_core::settings::{Precision, Train};
    use adsl_core::train::Workload;

    use super::*;

    fn plan(shards: u32, rounds: u32) -> Plan {
        let workload = Workload {
            observations: 1 << 20,
            terms_per_observation: 1,
            inputs: 2,
            has_true_gradient: true,
            needs_optimum: false,
            suits_newton: false,
            has_matrix_products: false,
            precision: Precision::F32,
        };
        Plan { shards, rounds, ..Plan::new(&Train::default(), workload) }
    }

    #[test]
    fn the_strata_divide_the_rounds_and_are_no_more_than_the_shards() {
        let counts =
            [(128, 4), (4, 32), (4, 6), (4, 7), (1, 8), (9, 1)].map(|(shards, rounds)| count(&plan(shards, rounds)));
        assert_eq!(counts, [4, 4, 3, 1, 1, 1]);
    }

    #[test]
    fn in_each_round_the_shards_take_different_rows_and_together_all() {
        let blocks = Vec::from_iter((0..80_000_u32).map(|record| record * 7 % 4000));
        let rounds = Vec::from_iter((0..8).map(|round| round * 10_000..(round + 1) * 10_000));
        let orders = [0, 1, 2, 3].map(|shard| order(&plan(4, 8), shard, &blocks, &rounds));
        assert!(
            orders.iter().all(|order| BTreeSet::from_iter(order).len() == blocks.len() && !order[..20].is_sorted())
        );
        for places in rounds {
            let reached = orders
                .each_ref()
                .map(|order| BTreeSet::from_iter(order[places.clone()].iter().map(|&record| blocks[record as usize])));
            assert!(reached.iter().all(|rows| (990..1010).contains(&rows.len())));
            assert!(BTreeSet::from_iter(reached.iter().flatten()).len() > 3990);
        }
    }

    #[test]
    fn a_row_with_most_records_is_in_several_rounds_and_a_round_may_be_empty() {
        let (blocks, rounds) = ([vec![5; 70], (100..130).collect()].concat(), [0..40, 40..80, 80..100, 100..100]);
        for shard in 0..5 {
            let mut order = order(&plan(5, 4), shard, &blocks, &rounds);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..100));
        }
    }
}
