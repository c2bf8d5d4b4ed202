//! Places observations on shards, so that most rows of the largest upstream parameter table live on one shard each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use adsl_core::ir::{Aggregator, DataId};
use adsl_core::model::{Model, Source};
use adsl_core::numbers::Numbers;
use adsl_core::star::TableId;
use adsl_core::train::Objective;

use super::counts::Counts;
use crate::bound::{BoundModel, Piece};
use crate::dataset::Dataset;
use crate::error::Result;
use crate::shuffle::by_bucket;
use crate::star_scan::Evaluated;

pub struct Placement {
    /// The upstream tables by whose rows observations are placed.
    pub key: Vec<TableId>,
    /// For each key, its shard, or the number of shards plus its own among the split keys. They are read in no order.
    homes: Numbers,
    shards: u32,
    split_keys: u32,
}

/// How many of the observations that are trained on have each key.
pub(super) struct Weights {
    key: Vec<TableId>,
    counts: Vec<u64>,
}

impl Weights {
    /// Penalties need such counts of their own tables. Those are derived here, which saves a pass.
    pub fn count(bound: &mut BoundModel, objective: &Objective) -> Result<Self> {
        let (key, penalized) = (key(bound, objective), counted_tables(bound));
        for &(_, table) in &penalized {
            bound.pin_column(Some(table), bound.rows(Some(table)) * size_of::<u64>())?;
        }
        let others = penalized.iter().map(|&(_, table)| vec![table]).filter(|other| *other != key);
        let all = Vec::from_iter([key.clone()].into_iter().chain(others));
        let mut counts = count_observations(bound, &all)?;
        for (id, table) in penalized {
            let (_, counts) = all.iter().zip(&counts).find(|(key, _)| **key == [table]).expect("it was counted");
            bound.derive(id, Some(table), counts.iter().map(|&count| count as f64).collect())?;
        }
        Ok(Self { key, counts: counts.swap_remove(0) })
    }

    pub fn observations(&self) -> usize {
        self.counts.iter().sum::<u64>() as usize
    }

    pub fn place(self, shards: u32) -> Placement {
        let homes = homes(&self.counts, shards);
        let split_keys = homes.iter().filter(|&&home| home >= shards).count() as u32;
        Placement { key: self.key, homes: Numbers::narrowest(&homes), shards, split_keys }
    }
}

impl Placement {
    /// The observations of a piece that are trained on, in key order, and the places among them that each shard gets.
    pub fn route(&self, bound: &BoundModel, piece: &Piece) -> (Vec<u32>, Vec<(usize, Vec<u32>)>) {
        let observations = training(bound, piece);
        let mut shards = self.homes.select(&keys(piece, &self.key, &observations)).to_rows();
        // Each split key goes round the shards by itself, so that a pattern in the keys cannot send it to one after all.
        let first = piece.scan.tables.whole_combination(&piece.scan.root, piece.visits.start as usize);
        let mut turns =
            Vec::from_iter((first..first + self.split_keys as usize).map(|turn| (turn % self.shards as usize) as u32));
        for shard in shards.iter_mut().filter(|shard| **shard >= self.shards) {
            let turn = &mut turns[(*shard - self.shards) as usize];
            *shard = std::mem::replace(turn, if *turn + 1 == self.shards { 0 } else { *turn + 1 });
        }
        (observations, by_bucket(&shards))
    }
}

/// Rows that only one observation loads need no placing. Of a table with roles, only those of one role can stay together.
fn key(bound: &BoundModel, objective: &Objective) -> Vec<TableId> {
    let star = &bound.model.star;
    let owners = |table: TableId| {
        let mut roles = star.catalog().leaves(table).into_iter().flat_map(|leaf| star.roles_to(leaf));
        let role = roles.find(|&role| star.upstream.reaches(role));
        Some(star.owners(table)).filter(|owners| !owners.is_empty()).or(role.map(|role| vec![role]))
    };
    let tables = objective.trained.iter().filter_map(|trained| bound.model.parameters[trained.id.index()].table);
    let shared = tables.filter(|&table| !star.is_per_observation(table)).filter_map(|it| Some((it, owners(it)?)));
    shared.min_by_key(|&(table, _)| Reverse(bound.rows(Some(table)))).map(|(_, owners)| owners).unwrap_or_default()
}

/// The sources that count the trained observations of each row of an upstream table.
fn counted_tables(bound: &BoundModel) -> Vec<(DataId, TableId)> {
    let Model { sources, star, trains, .. } = &bound.model;
    let counted = |(id, source): (usize, &Source)| match *source {
        Source::Group { table: Some(table), aggregator: Aggregator::Sum, value } if value == *trains => {
            (star.owners(table) == [table] && !star.is_per_observation(table)).then(|| (DataId::new(id), table))
        }
        _ => None,
    };
    sources.iter().enumerate().filter_map(counted).collect()
}

/// For each of some keys, how many of the observations that are trained on have each of its values.
fn count_observations(bound: &BoundModel, all_keys: &[Vec<TableId>]) -> Result<Vec<Vec<u64>>> {
    let (root, Dataset { whole, peers, .. }) = (bound.observations(), &*bound.dataset);
    let counts = Vec::from_iter(all_keys.iter().map(|key| Counts::new(whole.combinations(key))));
    bound.map_pieces(&root, bound.own_pieces(&root), |piece| {
        let observations = training(bound, piece);
        all_keys.iter().zip(&counts).for_each(|(key, counts)| counts.add(&keys(piece, key, &observations)));
        Ok(())
    })?;
    counts.into_iter().map(Counts::finish).map(|mut counts| peers.add_counts(&mut counts).map(|()| counts)).collect()
}

fn keys(piece: &Piece, key: &[TableId], observations: &[u32]) -> Vec<u32> {
    let mut keys = piece.scan.combinations(key, observations);
    piece.scan.tables.make_whole(key, &mut keys);
    keys
}

fn training(bound: &BoundModel, piece: &Piece) -> Vec<u32> {
    let (model, mut training) = (&bound.model, Vec::new());
    if model.graph.as_constant(model.trains) == Some(1.0) {
        return piece.visits.clone().collect();
    }
    bound.evaluate(piece, Some(model.star.observed), &[model.trains], &[], |Evaluated { rows, columns }| {
        training.extend(rows.into_iter().zip(&columns[0]).filter(|(_, trains)| **trains != 0.0).map(|(row, _)| row));
    });
    training
}

/// A key that would unbalance a shard is split, and goes round them all. Of the others, the heavy ones go to the
/// emptiest shard, heaviest first. The light ones, which may be millions, then go in turn to each shard that is not
/// above the mean. Where they are that many, neighbours go together, as their rows share lines of the cache.
fn homes(weights: &[u64], shards: u32) -> Vec<u32> {
    let per_shard = weights.iter().sum::<u64>() / u64::from(shards);
    let (heaviest_kept, heaviest_light) = (per_shard / 2, per_shard / 256);
    let mut heavy = Vec::from_iter((0..weights.len()).filter(|&key| weights[key] > heaviest_light));
    heavy.sort_by_key(|&key| (weights[key] <= heaviest_kept).then_some(Reverse(weights[key])));
    let (mut homes, mut split) = (vec![0; weights.len()], shards..);
    let mut loads = BinaryHeap::from_iter((0..shards).map(|shard| Reverse((0, shard))));
    for key in heavy {
        homes[key] = match loads.peek_mut().filter(|_| weights[key] <= heaviest_kept) {
            Some(mut emptiest) => {
                emptiest.0.0 += weights[key];
                emptiest.0.1
            }
            None => split.next().unwrap_or(shards),
        };
    }
    let mut loads = Vec::from_iter(loads.into_sorted_vec().into_iter().map(|Reverse(load)| load));
    let (mut placed, mut turn) = (loads.iter().map(|(load, _)| load).sum::<u64>(), 0);
    let mut run = u64::MAX;
    for (home, &weight) in homes.iter_mut().zip(weights).filter(|(_, weight)| **weight <= heaviest_light) {
        run = run.saturating_add(weight);
        while run > heaviest_light {
            turn = if turn + 1 == loads.len() { 0 } else { turn + 1 };
            if loads[turn].0 * u64::from(shards) <= placed {
                run = weight;
                break;
            }
        }
        (*home, loads[turn].0, placed) = (loads[turn].1, loads[turn].0 + weight, placed + weight);
    }
    homes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_that_would_unbalance_a_shard_is_split() {
        assert_eq!(homes(&[2, 12, 3, 1, 2], 2), [1, 2, 0, 0, 1]);
    }

    #[test]
    fn light_keys_level_what_heavy_ones_leave() {
        let weights = Vec::from_iter((1..20_000).map(|key| 1 + 4000 / key + key % 7));
        let mut loads = [0_u64; 8];
        homes(&weights, 8).into_iter().zip(&weights).for_each(|(home, weight)| loads[home as usize] += weight);
        assert!(loads.iter().all(|load| load.abs_diff(loads[0]) <= loads[0] / 128), "{loads:?}");
    }
}
