//! Builds the shards of a fit. Each partition computes what the loss reads of its observations, a shuffle routes those
//! records to their shards, and each shard's process lays them out for the kernel.

mod failure;
mod lanes;
mod layout;
mod reach;
mod records;
mod rounds;
mod strata;
#[cfg(test)]
mod tests;

use std::ops::Range;

use adsl_core::star::TableId;
use serde::{Deserialize, Serialize};

pub use self::failure::explain_failure;
use self::layout::ShardLayout;
use self::records::Records;
use self::rounds::ShardBuilder;
pub use self::rounds::StagedRound;
use crate::error::{Error, Result};
use crate::kept::{Keeper, Spill};
use crate::keys::MISSING;
use crate::planning::PlannedFit;
use crate::shuffle::{Block, Bucket, Shuffle, map_buckets};

/// How much one shard holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardSize {
    pub observations: usize,
    /// Rows of upstream tables, a cross's vector counting as one.
    pub upstream_rows: usize,
    pub bytes: usize,
}

/// A fixed subset of the observations. It is the same whichever process stages it.
pub struct Shard<R> {
    pub size: ShardSize,
    pub is_stratified: bool,
    /// One for each round of an epoch. A small shard sits some out.
    pub rounds: Vec<Option<R>>,
}

impl PlannedFit {
    /// The shards that a process has.
    pub fn shards_of(&self, rank: usize) -> Range<u32> {
        let Range { start, end } = self.bound.dataset.peers.share(rank, self.plan.shards as usize);
        start as u32..end as u32
    }

    /// For each trained parameter, how far the rows of a block lie from its first.
    pub fn block_offsets(&self) -> Vec<Vec<u32>> {
        let layout = ShardLayout::new(self);
        layout.parameters.iter().map(|&(table, lookup)| layout.offsets(table, lookup)).collect()
    }

    /// The table by which shards may stratify their rounds, and how many strata they then have.
    pub fn strata(&self) -> Option<(TableId, usize)> {
        ShardLayout::new(self).stratified().map(|(table, _)| (table, strata::count(&self.plan)))
    }

    /// This process's shards, as far as they are `wanted`. `keep` takes what is needed of each round.
    pub fn stage<R: Send>(
        &self,
        wanted: Range<u32>,
        keep: impl Fn(StagedRound) -> Result<R> + Sync,
    ) -> Result<Vec<Shard<R>>> {
        let (layout, dataset, root) = (ShardLayout::new(self), &self.bound.dataset, self.bound.observations());
        let owners =
            Vec::from_iter((0..dataset.peers.count()).flat_map(|rank| self.shards_of(rank).map(move |_| rank)));
        let split = |number: usize| {
            self.bound.with_piece(&root, number, |piece| {
                let (observations, mut routes) = self.placement.route(&self.bound, piece);
                routes.retain(|(shard, _)| wanted.contains(&(*shard as u32)));
                let lists = Vec::from_iter(routes.iter().map(|(_, places)| &places[..]));
                let parts = Records::route(&layout, piece, &observations, &lists);
                // Shards are read in every round, and partitions but a few times more.
                dataset.make_room(2 * parts.iter().map(Records::bytes).sum::<usize>())?;
                Ok(routes.iter().zip(parts).map(|(&(bucket, _), rows)| Block { bucket, tag: number, rows }).collect())
            })
        };
        tracing::debug!("routing the observations to {} shards", owners.len());
        let (peers, budget) = (&*dataset.peers, &dataset.budget);
        let mut buckets = Shuffle { peers, budget, owners: &owners, keeper: Keeper::new(budget, "shards") }
            .run(self.bound.own_pieces(&root), split)?;
        buckets.retain(|(shard, _)| wanted.contains(&(*shard as u32)));

        let build = |shard: usize, bucket: Bucket<Records>| {
            tracing::debug!("staging shard {shard}");
            let records =
                Records::concat(bucket.drain().map(|block| block.map(|(_, records)| records)).collect::<Result<_>>()?);
            let mut size = ShardSize { observations: check_size(records.observations)?, ..ShardSize::default() };
            let mut builder = ShardBuilder::new(&layout, shard as u32, records);
            let mut keep = |staged: StagedRound| {
                let bytes = staged.round.bytes() + staged.rows.bytes();
                size.bytes += bytes;
                dataset.make_room(bytes)?;
                keep(staged)
            };
            let rounds = (0..self.plan.rounds as usize).map(|round| builder.round(round).map(&mut keep).transpose());
            let rounds = rounds.collect::<Result<_>>()?;
            size.upstream_rows = builder.upstream_rows();
            Ok(Shard { rounds, size, is_stratified: builder.is_stratified })
        };
        map_buckets(buckets, peers, budget.threads(), build)
    }
}

fn check_size(observations: usize) -> Result<usize> {
    let too_many = || Error::Invalid(format!("a shard would have {observations} observations; raise `train.shards`"));
    (observations < MISSING as usize).then_some(observations).ok_or_else(too_many)
}
