//! Has a shard take only some of a large shared table's rows in each round, and other shards other rows, as in
//! stratified SGD (Gemulla et al., 2011). Fewer rows then travel, and fewer shards' steps of each are averaged.

use std::collections::BTreeMap;
use std::ops::Range;

use adsl_core::train::Plan;
use fixedbitset::FixedBitSet;

/// Rows that share a line of the cache stay together.
const NEIGHBOURS: u32 = 4;
const HASH_BITS: u32 = 12;
const GOLDEN_RATIO: u32 = 0x9e37_79b9;

/// How many strata there are. No more than the shards, so that all are under way in a round.
pub(super) fn count(plan: &Plan) -> usize {
    plan.shards.min(plan.rounds) as usize
}

/// Whether, to judge by one shard's `blocks` among so many `in_all`, a block is in about a shard for each stratum or more.
///
/// Otherwise no shard would step it in most rounds.
pub(super) fn are_shared(plan: &Plan, blocks: &[u32], in_all: usize) -> bool {
    let mut reached = FixedBitSet::with_capacity(in_all);
    blocks.iter().for_each(|&block| reached.insert(block as usize));
    4 * reached.count_ones(..) * plan.shards as usize >= 3 * count(plan) * in_all
}

/// Whether the records of each of a shard's `keys` name blocks from all over, as they do if the tables are crossed.
///
/// Where a customer buys at one store, its records would share the batches of one round, and so give it fewer steps.
pub(super) fn are_crossed(keys: &[u32], blocks: &[u32]) -> bool {
    const CLASS_BITS: u32 = 4;
    /// About so many records are looked at, all those of some keys.
    const SAMPLE: usize = 1 << 15;
    /// How much likelier two records of one key may be to share a class than any two, as a part of the most.
    const MOST_CLUSTERING: f64 = 0.05;
    let last_sampled = u32::MAX / (keys.len() / SAMPLE).max(1) as u32;
    let (mut all, mut by_key) = ([0_u64; 1 << CLASS_BITS], BTreeMap::<u32, [u64; 1 << CLASS_BITS]>::new());
    for (&key, &block) in keys.iter().zip(blocks) {
        let class = hash(block) >> (HASH_BITS - CLASS_BITS);
        all[class] += 1;
        if key.wrapping_mul(GOLDEN_RATIO) <= last_sampled {
            by_key.entry(key).or_default()[class] += 1;
        }
    }
    // Some records' count, and the chance that two of them share a class.
    let chance = |counts: &[u64; _]| {
        let (records, pairs) = (counts.iter().sum::<u64>(), |count: u64| (count * count.saturating_sub(1)) as f64);
        (records > 1).then(|| (records as f64, counts.iter().copied().map(pairs).sum::<f64>() / pairs(records)))
    };
    let Some((_, usual)) = chance(&all) else { return false };
    let allowed = usual + MOST_CLUSTERING * (1.0 - usual);
    by_key.values().filter_map(chance).map(|(records, own)| records * (own - allowed)).sum::<f64>() <= 0.0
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

fn hash(block: u32) -> usize {
    ((block / NEIGHBOURS).wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - HASH_BITS)) as usize
}

/// Strata are parts of this order, so they are fair samples of the rows, and nearly the same in all shards.
fn by_hash(blocks: &[u32]) -> Vec<u32> {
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
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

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
    fn tables_are_crossed_unless_keys_keep_to_blocks_of_their_own() {
        for records in [3000, 200_000] {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
            let keys = Vec::from_iter((0..records).map(|_| random.random_range(0..records / 15)));
            // Of a key's records, some name its own block, some the one that all like, and the rest any.
            let mut are_crossed = |own: f64, liked: f64| {
                let block = |&key: &u32| match random.random::<f64>() {
                    draw if draw < own => key * 37 % 5000,
                    draw if draw < own + liked => 7,
                    _ => random.random_range(0..5000),
                };
                are_crossed(&keys, &Vec::from_iter(keys.iter().map(block)))
            };
            assert!(are_crossed(0.0, 0.0) && are_crossed(0.0, 0.6) && are_crossed(0.1, 0.0), "{records}");
            assert!(!are_crossed(1.0, 0.0) && !are_crossed(0.4, 0.0) && !are_crossed(0.4, 0.6), "{records}");
        }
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
