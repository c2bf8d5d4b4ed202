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
    Round { parameters, batch_count, tile_count, state_rows, terms, work }
    Parameter { first_row, rows, width, is_sparse }
    Batch { tiles, tile_count, groups, group_count, targets }
    Group { tile, number }
    Tile { observations, rows, arrays }
    Array { kind, rows, start, slots, width, stride }
    Target { width, trees, tree_count, places, term_count, first_term, stride, sums, sum_count }
    Tree { from, vectors, slots, block, to, term }
    Sum { block, reach, first_term, term_count }
}

/// The kinds of an input's array.
pub(super) const COLUMN: u32 = 0;
pub(super) const BLOCKS: u32 = 1;
pub(super) const PARAMETER: u32 = 2;
pub(super) const EPOCH: u32 = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Head {
    pub epoch: f64,
    pub is_refused: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Step {
    pub rate_share: f64,
    pub first_loss: u64,
    pub first_word: u32,
    pub batch: u32,
}

/// A round's records and numbers, each list at a place that other records name.
#[derive(Default)]
pub(super) struct Words(pub Vec<u32>);

impl Words {
    pub fn end(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn list<R: Pod>(&mut self, records: &[R]) -> u32 {
        let start = self.end();
        self.0.extend_from_slice(bytemuck::cast_slice(records));
        start
    }

    /// As [`Self::list`], but aligned, and with the place counted in numbers.
    pub fn numbers<T: Pod>(&mut self, numbers: &[T]) -> u32 {
        let words = size_of::<T>() / size_of::<u32>();
        self.0.resize(self.0.len().next_multiple_of(words), 0);
        self.list(numbers) / words as u32
    }
}
