//! The records that describe a round to the device. `records.cu` has the same, and says what their fields mean.

use bytemuck::{Pod, Zeroable};

/// Stands for no list.
pub(super) const NONE: u32 = u32::MAX;

macro_rules! records {
    ($($name:ident { $($field:ident),+ })+) => {$(
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C)]
        pub(super) struct $name { $(pub $field: u32),+ }
    )+};
}

records! {
    Round { parameters, batches }
    Parameter { first_row, rows, width, is_sparse }
    Batch { tiles, tile_count, groups, group_count, targets }
    Group { tile, number }
    Tile { observations, rows, arrays }
    Array { kind, rows, start, slots, width, stride }
    Target { trees, tree_count, sums, sum_count }
    Tree { from, vectors, slots, block, to }
    Sum { block, reach, terms, term_count }
}

/// An array's kinds, after those of a column, which are numbered as [`crate::numbers::NumberType`] is.
pub(super) const BLOCKS: u32 = 7;
pub(super) const PARAMETER: u32 = 8;
pub(super) const EPOCH: u32 = 9;
