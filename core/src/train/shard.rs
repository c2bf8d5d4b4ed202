//! A fixed part of the observations, laid out for the kernel, with only the upstream rows that they reach.

use serde::{Deserialize, Serialize};

use super::Batch;
use crate::ir::{Axis, DataId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    /// Each observation's row in its table, in the order of the batches.
    pub observations: Vec<u32>,
    pub lookups: Vec<Lookup>,
    /// One for each trained parameter.
    pub placements: Vec<Placement>,
    pub feeds: Vec<(DataId, Feed)>,
    /// By `(coarse, fine)` axes: the maps that all observations share.
    pub shared_maps: Vec<((Axis, Axis), Vec<u32>)>,
    /// The maps that each tile has for itself.
    pub tile_maps: Vec<(Axis, Axis)>,
    pub batches: Vec<Batch>,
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
pub struct Placement {
    pub lookup: usize,
    pub starts: Vec<u32>,
    pub offsets: Vec<u32>,
}

/// Where a staged column is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Feed {
    /// In each tile, at this place among its columns.
    Tile(usize),
    /// Once for each block, [`super::block_stride`] apart, the spare block included.
    Blocks { lookup: usize, width: usize, values: Vec<f64> },
}
