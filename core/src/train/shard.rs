//! A shard's observations of one round, laid out for the kernel, with only the upstream rows that they reach.

use serde::{Deserialize, Serialize};

use super::Batch;
use crate::ir::{Axis, DataId};

/// The batches that a shard takes in one round of each epoch. It needs nothing else, so it can wait on disk by itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardRound {
    pub shard: u32,
    /// How many batches the shard has before these, and in all.
    pub first_batch: usize,
    pub shard_batches: usize,
    /// In the order of the batches, each observation's place among the shard's, which are in key order.
    #[serde(with = "crate::raw")]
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
}

impl ShardRound {
    pub fn bytes(&self) -> usize {
        let lookups = self.lookups.iter().map(|lookup| lookup.reach.len());
        let indexes = lookups.chain(self.layouts.iter().map(|layout| layout.starts.len())).sum::<usize>();
        let column = |(_, column): &(_, StagedColumn)| match column {
            StagedColumn::Tile(_) => 0,
            StagedColumn::Blocks { values, .. } => size_of_val(&values[..]),
        };
        (indexes + self.observations.len()) * size_of::<u32>()
            + self.columns.iter().map(column).chain(self.batches.iter().map(Batch::bytes)).sum::<usize>()
    }
}

/// Numbers the blocks of rows that the observations load from some tables, in the order of those rows.
///
/// A block is one row, or one vector of a cross. Padding loads the block after the last, which is spare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    /// For each block, how many observations load it.
    #[serde(with = "crate::raw")]
    pub reach: Vec<u32>,
    /// A batch loads few of the blocks, and its tiles number only those, in the order in which it lists them.
    pub is_sparse: bool,
    /// Every observation loads block 0, so tiles need not say so.
    pub is_uniform: bool,
}

/// Where the reached rows of a parameter lie in the whole table: row j of block b is `starts[b] + offsets[j]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowLayout {
    pub lookup: usize,
    /// In rising order.
    #[serde(with = "crate::raw")]
    pub starts: Vec<u32>,
    pub offsets: Vec<u32>,
}

impl RowLayout {
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.starts.iter().flat_map(|start| self.offsets.iter().map(move |offset| start + offset))
    }
}

/// Where a staged column is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StagedColumn {
    /// In each tile, at this place among its columns.
    Tile(usize),
    /// Once for each block, [`super::block_stride`] apart, the spare block included.
    Blocks {
        lookup: usize,
        width: usize,
        #[serde(with = "crate::raw")]
        values: Vec<f64>,
    },
}
