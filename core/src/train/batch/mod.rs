//! The observations of one step, packed into one run of memory with each array in its narrowest type.

mod compact;

use std::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit, Pod};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ir::Axis;
use crate::kernel::{Format, LANES, Lanes, Real, Simd, Stored, end_vector, prefetch};
use crate::numbers::dictionary::decode;
use crate::numbers::{Number, NumberType, Numbers, bits, with_type};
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
    #[serde(serialize_with = "raw::serialize", deserialize_with = "raw::deserialize_checked")]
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

#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(super) struct Array {
    first_word: u32,
    len: u32,
    kind: NumberType,
    /// In a compact batch, the bits of each integer, or of each float's code in its column's dictionary. Otherwise 0.
    width: u8,
    padding: u16,
}

impl Array {
    #[inline(always)]
    fn bytes(self) -> Range<usize> {
        let (first, len) = (self.first_word as usize * WORD, self.len as usize);
        first..first + if self.width == 0 { len * self.kind.width() } else { bits::packed_bytes(len, self.width) }
    }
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

    pub(super) fn contents(&self) -> &Bytes {
        &self.contents
    }

    /// Takes its own from the front of `all`.
    pub(super) fn take_contents(&mut self, all: &mut Bytes) -> Option<()> {
        let bytes = self.arrays.last()?.bytes().end.next_multiple_of(WORD);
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

    fn arrays_per_tile(&self) -> usize {
        (self.arrays.len() - 2 * self.lookups) / self.tiles
    }

    pub(super) fn tile(&self, tile: usize) -> TileArrays<'_> {
        let arrays = &self.arrays[2 * self.lookups + tile * self.arrays_per_tile()..][..self.arrays_per_tile()];
        let header = self.elements::<u32>(arrays[0]);
        let (slots, rest) = arrays[1..].split_at(self.slots);
        let (maps, columns) = rest.split_at(self.maps);
        let long = Some(Axis::new(header[1] as usize)).filter(|&axis| axis != Axis::SCALAR);
        TileArrays { observations: header[0] as usize, rows: &header[2..], long, slots, maps, columns }
    }

    #[inline(always)]
    fn elements<N: Pod>(&self, array: Array) -> &[N] {
        bytemuck::cast_slice(&self.contents[array.bytes()])
    }

    #[inline(always)]
    pub(super) fn indexes(&self, array: Array, into: &mut Vec<u32>) {
        into.resize(array.len as usize, 0);
        match array.width {
            0 => with_type!(array.kind, |N| convert(self.elements::<N>(array), into, |index| index.integer() as u32)),
            width => bits::unpack(&self.contents[array.bytes()], width, into, |index| index),
        }
    }

    /// `entries` are those of the column's dictionary, if the batch is compact.
    #[inline(always)]
    pub(super) fn numbers<T: Real>(&self, array: Array, entries: Option<&Numbers>, into: &mut [T]) {
        if array.width == 0 {
            return with_type!(array.kind, |N| convert(self.elements::<N>(array), into, |it| T::of(it.float())));
        }
        let packed = &self.contents[array.bytes()];
        match entries.filter(|_| array.kind >= NumberType::F32) {
            Some(Numbers::F32(entries)) => decode(entries, packed, array.width, into.as_chunks_mut().0),
            Some(Numbers::F64(entries)) => decode(entries, packed, array.width, into.as_chunks_mut().0),
            _ => bits::unpack(packed, array.width, into, |integer| T::of(integer.cast_signed().into())),
        }
    }

    /// A column as it lies, unless it is packed.
    #[inline(always)]
    pub(super) fn stored(&self, array: Array) -> Option<Stored<'_>> {
        let format = match (array.width, array.kind) {
            (0, NumberType::U8) => Format::U8,
            (0, NumberType::U16) => Format::U16,
            (0, NumberType::F32) => Format::F32,
            (0, NumberType::F64) => Format::F64,
            _ => return None,
        };
        Some(Stored { format, bytes: &self.contents[array.bytes()] })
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
                    end_vector();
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
        convert(values, bytemuck::cast_slice_mut(self.add(N::TYPE, 0, values.len())), narrow);
    }

    /// The bytes of a further array.
    #[inline(always)]
    fn add(&mut self, kind: NumberType, width: u8, len: usize) -> &mut [u8] {
        let array = Array { kind, width, first_word: narrow_len(self.words.len()), len: narrow_len(len), padding: 0 };
        self.arrays.push(array);
        self.words.resize(array.bytes().end.div_ceil(WORD), 0);
        &mut bytemuck::cast_slice_mut(&mut self.words)[array.bytes()]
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
