//! A shard's observations of one round, laid out for the kernel, with only the upstream rows that they reach.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Batch;
use crate::ir::{Axis, DataId};
use crate::numbers::Numbers;
use crate::numbers::dictionary::Dictionary;

/// The batches that a shard takes in one round of each epoch. It needs nothing else, so it can wait on disk by itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardRound {
    pub shard: u32,
    /// How many batches the shard has before these, and in all.
    pub first_batch: usize,
    pub shard_batches: usize,
    pub observations: usize,
    pub lookups: Vec<Lookup>,
    /// One for each trained parameter.
    pub layouts: Vec<BlockLayout>,
    pub columns: Vec<(DataId, StagedColumn)>,
    /// By `(coarse, fine)` axes: the maps that all observations share.
    pub shared_maps: Vec<((Axis, Axis), Vec<u32>)>,
    /// The maps that each tile has for itself.
    pub tile_maps: Vec<(Axis, Axis)>,
    /// What the checkpoints of a long tile may take.
    pub checkpoint_bytes: usize,
    pub batches: Vec<Batch>,
    /// If the batches are compact: the entries for each of a tile's columns.
    pub dictionaries: Vec<Numbers>,
}

impl ShardRound {
    pub fn bytes(&self) -> usize {
        let column = |(_, column): &(_, StagedColumn)| match column {
            StagedColumn::Tile(_) => 0,
            StagedColumn::Blocks { values, .. } => size_of_val(&values[..]),
        };
        self.columns.iter().map(column).chain(self.batches.iter().map(Batch::bytes)).sum()
    }

    /// The same round in fewer bytes, for the disk. It must not be compact already.
    pub fn compact(&self) -> Self {
        /// A dictionary has at most one entry for so many bytes of the round, so that one which overflows wastes little.
        const BYTES_PER_ENTRY: usize = 256;
        let columns = self.columns.iter().filter(|(_, column)| matches!(column, StagedColumn::Tile(_)));
        let room = self.bytes() / BYTES_PER_ENTRY;
        let mut dictionaries = Vec::from_iter(columns.map(|_| Dictionary::new(room)));
        Self {
            lookups: self.lookups.clone(),
            layouts: self.layouts.clone(),
            columns: self.columns.clone(),
            shared_maps: self.shared_maps.clone(),
            tile_maps: self.tile_maps.clone(),
            batches: self.batches.iter().map(|batch| batch.compact(&mut dictionaries)).collect(),
            dictionaries: dictionaries.into_iter().map(Dictionary::into_entries).collect(),
            ..*self
        }
    }

    /// The contents of the batches, which serde leaves out so that they can be used where they are read.
    pub fn contents(&self) -> impl Iterator<Item = &Bytes> {
        self.batches.iter().map(Batch::contents)
    }

    /// Gives a round that was decoded its [`Self::contents`], end to end. `None` if they are too short.
    pub fn with_contents(mut self, mut contents: Bytes) -> Option<Self> {
        self.batches.iter_mut().try_for_each(|batch| batch.take_contents(&mut contents))?;
        Some(self)
    }
}

/// Numbers the blocks of rows that the observations load from some tables, in the order of those rows.
///
/// A block is one row, or one vector of a cross. Padding loads the block after the last, which is spare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub blocks: usize,
    /// A batch loads few of the blocks, and its tiles number only those, in the order in which it lists them.
    pub is_sparse: bool,
    /// Every observation loads block 0, so tiles need not say so.
    pub is_uniform: bool,
    /// An observation loads several blocks, in rising order, and then the spare one.
    pub is_ragged: bool,
    /// Steps load it onto a finer axis, by the slots at this place among a tile's.
    pub inlined: Option<usize>,
}

/// How a parameter's rows fall into the blocks of a lookup.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlockLayout {
    pub lookup: usize,
    pub width: usize,
}

/// The rows of a parameter that a round reaches. Row j of block b is `starts[b] + offsets[j]` in the whole table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReachedRows {
    /// In rising order.
    #[serde(with = "crate::numbers::small::rising")]
    pub starts: Vec<u32>,
    pub offsets: Vec<u32>,
    /// For each block, how many observations load it.
    #[serde(with = "crate::numbers::small")]
    pub reach: Vec<u32>,
}

impl ReachedRows {
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.starts.iter().flat_map(|start| self.offsets.iter().map(move |offset| start + offset))
    }

    /// For each row.
    pub fn row_reach(&self) -> impl Iterator<Item = f32> {
        self.reach.iter().flat_map(|&reach| std::iter::repeat_n(reach as f32, self.offsets.len()))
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
