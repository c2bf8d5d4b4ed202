//! A fixed subset of the observations, laid out for the kernel, with only the upstream rows that they reach.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Batch, Reached};
use crate::ir::{Axis, DataId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    /// Each observation's row in its table, in the order of the batches.
    pub observations: Vec<u32>,
    pub lookups: Vec<Lookup>,
    /// One for each trained parameter.
    pub layouts: Vec<RowLayout>,
    pub columns: Vec<(DataId, StagedColumn)>,
    /// By `(coarse, fine)` axes: the maps that all observations share.
    pub shared_maps: Vec<((Axis, Axis), Vec<u32>)>,
    /// The maps that each tile has for itself.
    pub tile_maps: Vec<(Axis, Axis)>,
    pub batches: Vec<Batch>,
    /// One for each round of an epoch.
    pub rounds: Vec<RoundBatches>,
    /// By lookup: what all the batches reach together.
    pub reached: Vec<Reached>,
}

/// The batches of one round, and what they reach of each lookup.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundBatches {
    pub batches: Range<usize>,
    pub reached: Vec<Reached>,
}

impl Shard {
    /// Splits the batches evenly among the rounds of an epoch.
    #[must_use]
    pub fn divided(self, rounds: usize) -> Self {
        let reach = |batches: &Range<usize>| {
            (0..self.lookups.len()).map(|lookup| self.reach(lookup, batches.clone())).collect()
        };
        let first = |round: usize| (round * self.batches.len()).div_ceil(rounds);
        let rounds = (0..rounds)
            .map(|round| first(round)..first(round + 1))
            .map(|batches| RoundBatches { reached: reach(&batches), batches })
            .collect();
        Self { rounds, reached: reach(&(0..self.batches.len())), ..self }
    }

    fn reach(&self, lookup: usize, batches: Range<usize>) -> Reached {
        let (mut counts, mut own) = (vec![0; self.lookups[lookup].blocks], Reached::default());
        for batch in &self.batches[batches] {
            batch.reached(lookup, &mut own);
            own.blocks.iter().zip(&own.counts).for_each(|(&block, count)| counts[block as usize] += count);
        }
        let (blocks, counts) = (0..).zip(counts).filter(|&(_, count)| count > 0).unzip();
        Reached { blocks, counts }
    }
}

/// The shard's own numbering of the blocks of rows that its observations load from some tables.
///
/// A block is one row, or one vector of a cross. Padding loads block number `blocks`, which is spare.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub blocks: usize,
    /// Every observation loads block 0, so tiles need not say so.
    pub is_uniform: bool,
}

/// Where the shard's rows of a parameter lie in the whole table: row j of block b is `starts[b] + offsets[j]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowLayout {
    pub lookup: usize,
    pub starts: Vec<u32>,
    pub offsets: Vec<u32>,
}

/// Where a staged column is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StagedColumn {
    /// In each tile, at this place among its columns.
    Tile(usize),
    /// Once for each block, [`super::block_stride`] apart, the spare block included.
    Blocks { lookup: usize, width: usize, values: Vec<f64> },
}
