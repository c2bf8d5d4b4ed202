//! Places observations on shards, so that most rows of the largest upstream parameter table live on one shard each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use adsl_core::star::TableId;
use adsl_core::train::Objective;
use rayon::prelude::*;

use crate::bound::BoundModel;
use crate::error::{Error, Result};
use crate::star_scan::StarScan;

/// The upstream tables by whose rows to place observations. Rows that only one observation loads need no placing.
pub fn key(bound: &BoundModel, objective: &Objective) -> Vec<TableId> {
    let star = &bound.model.star;
    let tables = objective.trained.iter().filter_map(|trained| bound.model.parameters[trained.id.index()].table);
    let shared = tables.filter(|&table| !star.is_per_observation(table) && !star.owners(table).is_empty());
    shared.min_by_key(|&table| Reverse(bound.rows(Some(table)))).map(|table| star.owners(table)).unwrap_or_default()
}

/// Placement lists every observation three times over, and cannot spill. A cross can have more than any machine holds.
pub(super) fn check_fits(table: &str, observations: usize, memory: impl FnOnce() -> Option<usize>) -> Result<()> {
    const SURELY_FITS: usize = 1 << 28;
    let needed = observations * 3 * size_of::<u32>();
    let Some(memory) = (needed > SURELY_FITS).then(memory).flatten().filter(|&memory| memory < needed) else {
        return Ok(());
    };
    let [needed, memory] = [needed, memory].map(|bytes| bytes as f64 / f64::from(1 << 30));
    Err(Error::Invalid(format!(
        "the {observations} observations of {table} need {needed:.1} GiB just to be listed, and this machine has {memory:.1}; if it is a cross, observe one of its sides, or a table of the pairs that occur"
    )))
}

pub(super) fn place(scan: &StarScan, key: Vec<TableId>, observations: Vec<u32>, shards: usize) -> Vec<Vec<u32>> {
    if shards == 1 {
        return vec![observations];
    }
    let keys: Vec<Vec<u32>> = observations.par_chunks(1 << 16).map(|chunk| scan.combinations(&key, chunk)).collect();
    let mut weights = vec![0; scan.tables.combinations(&key)];
    keys.iter().flatten().for_each(|&key| weights[key as usize] += 1);
    let homes = homes(&weights, shards);

    let mut members: Vec<Vec<u32>> =
        (0..shards).map(|_| Vec::with_capacity(observations.len() * 9 / 8 / shards)).collect();
    // Each heavy key goes round the shards by itself, so that a pattern in the keys cannot send it to one shard after all.
    let mut turns = homes
        .iter()
        .scan(0, |next, home| Some(home.unwrap_or_else(|| std::mem::replace(next, (*next + 1) % shards as u32))))
        .collect::<Vec<u32>>();
    let moves: Vec<u32> = homes.iter().map(|home| home.is_none().into()).collect();
    for (&observation, &key) in observations.iter().zip(keys.iter().flatten()) {
        let turn = &mut turns[key as usize];
        members[*turn as usize].push(observation);
        let next = *turn + moves[key as usize];
        *turn = if next as usize == shards { 0 } else { next };
    }
    members
}

/// The shard of each key: heaviest first, to the emptiest shard. A key that would unbalance one has none.
fn homes(weights: &[usize], shards: usize) -> Vec<Option<u32>> {
    let heaviest_kept = weights.iter().sum::<usize>() / (2 * shards);
    let mut light: Vec<usize> = (0..weights.len()).filter(|&key| weights[key] <= heaviest_kept).collect();
    light.par_sort_by_key(|&key| Reverse(weights[key]));
    let mut loads: BinaryHeap<Reverse<(usize, u32)>> = (0..shards as u32).map(|shard| Reverse((0, shard))).collect();
    let mut homes = vec![None; weights.len()];
    for key in light {
        if let Some(mut emptiest) = loads.peek_mut() {
            homes[key] = Some(emptiest.0.1);
            emptiest.0.0 += weights[key];
        }
    }
    homes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_observations_than_the_machine_can_list_are_refused() {
        let check = |gibibytes: usize| check_fits("Pairs", 65_000 * 65_000, || Some(gibibytes << 30));
        assert!(check(24).unwrap_err().to_string().contains("of Pairs need 47.2 GiB"));
        assert_eq!(check(64), Ok(()));
    }

    #[test]
    fn only_a_key_that_would_unbalance_a_shard_is_split() {
        assert_eq!(homes(&[2, 12, 3, 1, 2], 2), [Some(1), None, Some(0), Some(0), Some(1)]);
    }
}
