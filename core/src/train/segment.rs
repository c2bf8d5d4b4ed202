//! Shows a kernel some rows of a tile whose observations are too long to lay out side by side.

use std::ops::Range;

use super::tile::{ShardTile, find};
use super::{StagedColumn, block_stride};
use crate::ir::{Axis, Input};
use crate::kernel::{LANES, Lanes, LongTile, Real, RowMap, Tile};

pub(super) struct LongShardTile<'a, T> {
    pub whole: &'a ShardTile<'a, T>,
    pub long: Axis,
    /// Those on the long axis, which are all data.
    pub inputs: &'a [Input],
}

pub(super) struct Segment<'a, T> {
    of: &'a LongShardTile<'a, T>,
    rows: Range<usize>,
    shares_maps: bool,
    /// One for each of the shard's tile maps, where that is not read as it lies.
    maps: Vec<Option<Vec<u32>>>,
}

impl<T: Real> LongShardTile<'_, T> {
    /// A lone observation shares its maps with all lanes, which is quicker.
    pub fn shares_maps(&self) -> bool {
        self.whole.arrays.observations == 1 || self.whole.shard.tile_maps.is_empty()
    }

    /// All its rows, with maps of the kinds that the shard's other tiles have.
    pub fn unsegmented(&self) -> Segment<'_, T> {
        self.segment(0..self.whole.rows(self.long), false)
    }

    pub fn segment(&self, rows: Range<usize>, shares_maps: bool) -> Segment<'_, T> {
        let ShardTile { shard, batch, arrays, slots, .. } = self.whole;
        let map = |(place, (&(_, fine), &array)): (usize, (&(Axis, Axis), _))| {
            let laid_out = (fine == self.long).then(|| {
                let mut map = vec![[0; LANES]; self.whole.groups() * rows.len()];
                batch.segment((arrays, array), &rows, &mut map, |row| row as u32);
                map.into_flattened()
            });
            let first_lane = |map: &[u32]| map.iter().step_by(LANES).copied().collect();
            match shares_maps {
                true => Some(first_lane(laid_out.as_deref().unwrap_or_else(|| slots.map(place).as_flattened()))),
                false => laid_out,
            }
        };
        Segment {
            of: self,
            maps: shard.tile_maps.iter().zip(arrays.maps).enumerate().map(map).collect(),
            rows,
            shares_maps,
        }
    }
}

impl<T: Real> LongTile<T> for LongShardTile<'_, T> {
    fn with_segment(&self, rows: Range<usize>, run: &mut dyn FnMut(&dyn Tile<T>)) {
        run(&self.segment(rows, self.shares_maps()));
    }
}

impl<T: Real> Tile<T> for Segment<'_, T> {
    fn groups(&self) -> usize {
        self.of.whole.groups()
    }

    fn rows(&self, axis: Axis) -> usize {
        if axis == self.of.long { self.rows.len() } else { self.of.whole.rows(axis) }
    }

    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_> {
        let place = self.of.whole.shard.tile_maps.iter().position(|&axes| axes == (coarse, fine));
        match place.and_then(|place| self.maps[place].as_ref()) {
            Some(map) if self.shares_maps => RowMap::Shared(map),
            Some(map) => RowMap::PerLane(map.as_chunks().0),
            None if fine == self.of.long => {
                RowMap::Shared(&find(&self.of.whole.shard.shared_maps, (coarse, fine))[self.rows.clone()])
            }
            None => self.of.whole.map(coarse, fine),
        }
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        let ShardTile { simd, shard, batch, arrays, slots, .. } = self.of.whole;
        let (Input::Data(id), true) = (input, self.of.inputs.contains(&input)) else {
            return self.of.whole.load(input, into);
        };
        simd.run(
            #[inline(always)]
            || match find(&shard.columns, id) {
                StagedColumn::Tile(column) => batch.segment((arrays, arrays.columns[*column]), &self.rows, into, T::of),
                StagedColumn::Blocks { lookup, width, values } => {
                    for (group, into) in into.chunks_mut(self.rows.len()).enumerate() {
                        let blocks = slots.of_data(*lookup).get(group).unwrap_or(&[0; LANES]);
                        let starts = blocks.map(|block| block as usize * block_stride(*width));
                        for (lanes, row) in into.iter_mut().zip(self.rows.clone()) {
                            *lanes = starts.map(|start| T::of(values[start + row]));
                        }
                    }
                }
            },
        );
    }
}
