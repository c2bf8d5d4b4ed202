//! The observations of one step, packed into one run of memory with each array in its narrowest type.

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ir::Axis;
use crate::kernel::{LANES, Lanes, Real, Simd, prefetch};
use crate::numbers::{Number, NumberType, Numbers, with_type};
use crate::{raw, with_numbers};

const WORD: usize = size_of::<u64>();

/// The blocks of one lookup that a batch reaches, and how many observations reach each.
#[derive(Clone, Debug, Default)]
pub struct Reached {
    pub blocks: Vec<u32>,
    pub counts: Vec<u32>,
}

/// One tile of a batch, before packing. Arrays are in the order of [`crate::kernel::Tile`].
#[derive(Clone, Debug, Default)]
pub struct TileData {
    pub observations: usize,
    /// By axis.
    pub rows: Vec<u32>,
    /// The axis that is read in segments, and its rows in each observation. An array on it has the elements of the first
    /// observation, then those of the next, and at last the one that pads them.
    pub long: Option<(Axis, Vec<u32>)>,
    /// For each lookup, the block that each element loads; and then the same for those that are inlined.
    pub slots: Vec<Vec<u32>>,
    pub maps: Vec<Vec<u32>>,
    pub columns: Vec<Numbers>,
}

/// The arrays are each lookup's blocks and counts, and then each tile's header, slots, maps and columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub(super) observations: usize,
    pub(super) tiles: usize,
    lookups: usize,
    slots: usize,
    maps: usize,
    arrays: Vec<Array>,
    /// Whole words, and aligned as words are.
    #[serde(skip)]
    contents: Bytes,
}

/// A batch's arrays as they are being packed.
#[derive(Default)]
struct Packer {
    arrays: Vec<Array>,
    words: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Array {
    kind: NumberType,
    first_word: u32,
    len: u32,
}

/// The arrays of one tile.
pub(super) struct TileArrays<'a> {
    pub observations: usize,
    /// By axis, and then on the long axis by observation.
    pub rows: &'a [u32],
    pub long: Option<Axis>,
    pub slots: &'a [Array],
    pub maps: &'a [Array],
    pub columns: &'a [Array],
}

impl Batch {
    pub fn pack(reached: &[Reached], tiles: &[TileData]) -> Self {
        let mut batch = Packer::default();
        Simd::chosen().run(
            #[inline(always)]
            || {
                for Reached { blocks, counts } in reached {
                    batch.push_indexes(blocks);
                    batch.push_indexes(counts);
                }
                for tile in tiles {
                    // The header is read where it lies, so it keeps its width.
                    let (long, lengths) = tile.long.clone().unwrap_or((Axis::SCALAR, Vec::new()));
                    let header = [&[tile.observations as u32, long.index() as u32], &tile.rows[..], &lengths].concat();
                    batch.push(&header, u32::cast_signed);
                    for indexes in tile.slots.iter().chain(&tile.maps) {
                        batch.push_indexes(indexes);
                    }
                    for column in &tile.columns {
                        with_numbers!(column, |numbers| batch.push(numbers, std::convert::identity));
                    }
                }
            },
        );
        batch.words.shrink_to_fit();
        Self {
            observations: tiles.iter().map(|tile| tile.observations).sum(),
            tiles: tiles.len(),
            lookups: reached.len(),
            slots: tiles[0].slots.len(),
            maps: tiles[0].maps.len(),
            arrays: batch.arrays,
            contents: raw::into_bytes(batch.words),
        }
    }

    pub(super) fn contents(&self) -> &[u8] {
        &self.contents
    }

    /// Takes its own from the front of `all`.
    pub(super) fn take_contents(&mut self, all: &mut Bytes) -> Option<()> {
        let Array { kind, first_word, len } = *self.arrays.last()?;
        let bytes = (first_word as usize * WORD + len as usize * kind.width()).next_multiple_of(WORD);
        let own = (bytes <= all.len()).then(|| all.split_to(bytes))?;
        let is_aligned = own.as_ptr().cast::<u64>().is_aligned();
        self.contents = if is_aligned { own } else { raw::into_bytes(raw::items::<u64>(&own).collect()) };
        Some(())
    }

    /// The blocks of a lookup that the batch reaches, and their counts.
    #[inline(always)]
    pub(super) fn reached(&self, lookup: usize, into: &mut Reached) {
        self.indexes(self.arrays[2 * lookup], &mut into.blocks);
        self.indexes(self.arrays[2 * lookup + 1], &mut into.counts);
    }

    pub(super) fn tile(&self, tile: usize) -> TileArrays<'_> {
        let arrays = &self.arrays[2 * self.lookups..];
        let per_tile = arrays.len() / self.tiles;
        let arrays = &arrays[tile * per_tile..][..per_tile];
        let header = self.elements::<u32>(arrays[0]);
        let (slots, rest) = arrays[1..].split_at(self.slots);
        let (maps, columns) = rest.split_at(self.maps);
        let long = Some(Axis::new(header[1] as usize)).filter(|&axis| axis != Axis::SCALAR);
        TileArrays { observations: header[0] as usize, rows: &header[2..], long, slots, maps, columns }
    }

    #[inline(always)]
    fn elements<N: Pod>(&self, array: Array) -> &[N] {
        bytemuck::cast_slice(&self.contents[array.first_word as usize * WORD..][..array.len as usize * size_of::<N>()])
    }

    pub(super) fn raw(&self, Array { kind, first_word, len }: Array) -> (NumberType, &[u8]) {
        (kind, &self.contents[first_word as usize * WORD..][..len as usize * kind.width()])
    }

    #[inline(always)]
    pub(super) fn indexes(&self, array: Array, into: &mut Vec<u32>) {
        into.resize(array.len as usize, 0);
        with_type!(array.kind, |N| convert(self.elements::<N>(array), into, |index| index.integer() as u32));
    }

    #[inline(always)]
    pub(super) fn numbers<T: Real>(&self, array: Array, into: &mut [T]) {
        with_type!(array.kind, |N| convert(self.elements::<N>(array), into, |number| T::of(number.float())));
    }

    /// Lays some `rows` of an array on a tile's long axis out in lanes. Those past the last observation repeat another.
    #[inline(always)]
    pub(super) fn segment<V: Copy>(
        &self,
        (tile, array): (&TileArrays, Array),
        rows: &Range<usize>,
        into: &mut [Lanes<V>],
        convert: impl Fn(f64) -> V,
    ) {
        with_type!(array.kind, |N| {
            let (&padding, mut rest) = self.elements::<N>(array).split_last().expect("the padding comes last");
            for (place, &length) in tile.rows[tile.rows.len() - tile.observations..].iter().enumerate() {
                let own = rest.split_off(..length as usize).and_then(|own| own.get(rows.start..)).unwrap_or_default();
                for (row, lanes) in into[place / LANES * rows.len()..][..rows.len()].iter_mut().enumerate() {
                    let value = convert(own.get(row).copied().unwrap_or(padding).float());
                    match place % LANES {
                        0 => *lanes = [value; LANES],
                        lane => lanes[lane] = value,
                    }
                }
            }
        });
    }

    /// Starts to fetch the list of arrays, and returns their contents, which are too long to fetch at once.
    pub(super) fn prepare(&self) -> &[u64] {
        prefetch(&self.arrays);
        bytemuck::cast_slice(&self.contents)
    }

    pub fn bytes(&self) -> usize {
        self.contents.len() + size_of_val(&self.arrays[..])
    }
}

impl Packer {
    #[inline(always)]
    fn push_indexes(&mut self, indexes: &[u32]) {
        with_type!(NumberType::of_integers(indexes), |N| self.push(indexes, |index| N::of_integer(index.into())));
    }

    #[inline(always)]
    fn push<S: Copy, N: Number>(&mut self, values: &[S], narrow: impl Fn(S) -> N) {
        let first_word = self.words.len();
        self.arrays.push(Array { kind: N::TYPE, first_word: narrow_len(first_word), len: narrow_len(values.len()) });
        self.words.resize(first_word + (values.len() * size_of::<N>()).div_ceil(WORD), 0);
        convert(values, bytemuck::cast_slice_mut(&mut self.words[first_word..]), narrow);
    }
}

fn narrow_len(len: usize) -> u32 {
    len.try_into().expect("a batch is under 32 GiB")
}

#[inline(always)]
fn convert<S: Copy, T>(from: &[S], to: &mut [T], convert: impl Fn(S) -> T) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = convert(from);
    }
}
