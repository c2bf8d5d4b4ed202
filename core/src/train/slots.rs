//! The blocks that a batch reaches, the one that each element of a tile loads, and the tile's own maps, unpacked.

use super::batch::TileArrays;
use super::{Batch, Reached, ShardRound, StagedColumn};
use crate::kernel::{Kernel, Lanes};

/// Each list but the last has an item for each lookup.
pub(super) struct Slots<'a> {
    shard: &'a ShardRound,
    /// Whether a parameter with a sparse lookup has only the batch's rows at hand, as in a round.
    is_compact: bool,
    pub reached: Vec<Reached>,
    /// Which of a tile's slots are read.
    places: Vec<usize>,
    stored: Vec<Vec<u32>>,
    /// As blocks of the round, where a sparse lookup is needed so.
    renumbered: Vec<Option<Vec<u32>>>,
    /// Those into a long axis stay packed, as do those that the kernel has no use for.
    maps: Vec<Option<Vec<u32>>>,
}

impl<'a> Slots<'a> {
    pub fn new(shard: &'a ShardRound, is_compact: bool) -> Self {
        let has_data = |place: usize| {
            shard.columns.iter().any(|(_, it)| matches!(*it, StagedColumn::Blocks { lookup, .. } if lookup == place))
        };
        let lookups = shard.lookups.iter().enumerate();
        let renumbered = lookups.map(|(place, it)| (it.is_sparse && (!is_compact || has_data(place))).then(Vec::new));
        let (reached, stored) = shard.lookups.iter().map(|_| Default::default()).collect();
        Self {
            shard,
            is_compact,
            reached,
            places: (0..shard.lookups.len()).collect(),
            stored,
            renumbered: renumbered.collect(),
            maps: vec![Some(Vec::new()); shard.tile_maps.len()],
        }
    }

    /// For the `kernel` of steps with inlined lookups.
    pub fn inline(&mut self, kernel: &Kernel) {
        for (place, lookup) in self.places.iter_mut().zip(&self.shard.lookups) {
            *place = lookup.inlined.unwrap_or(*place);
        }
        let axes = kernel.axes();
        for (map, (coarse, _)) in self.maps.iter_mut().zip(&self.shard.tile_maps) {
            map.take_if(|_| !axes.contains(coarse));
        }
    }

    /// Whether each observation's slots rise, and end with the spare block.
    #[inline(always)]
    pub fn is_ragged(&self, lookup: usize) -> bool {
        self.shard.lookups[lookup].is_ragged && self.places[lookup] == lookup
    }

    #[inline(always)]
    pub fn begin_batch(&mut self, batch: &Batch) {
        for (lookup, reached) in self.reached.iter_mut().enumerate() {
            batch.reached(lookup, reached);
        }
    }

    #[inline(always)]
    pub fn begin_tile(&mut self, batch: &Batch, tile: &TileArrays) {
        for ((map, &array), &(_, fine)) in self.maps.iter_mut().zip(tile.maps).zip(&self.shard.tile_maps) {
            if let Some(map) = map.as_mut().filter(|_| tile.long != Some(fine)) {
                batch.indexes(array, map);
            }
        }
        for (lookup, &place) in self.places.iter().enumerate() {
            batch.indexes(tile.slots[place], &mut self.stored[lookup]);
            if let Some(renumbered) = &mut self.renumbered[lookup] {
                let (blocks, spare) = (&self.reached[lookup].blocks, self.shard.lookups[lookup].blocks as u32);
                renumbered.clear();
                renumbered.extend(self.stored[lookup].iter().map(|&slot| *blocks.get(slot as usize).unwrap_or(&spare)));
            }
        }
    }

    /// The tile's map at a place among the shard's.
    #[inline(always)]
    pub fn map(&self, place: usize) -> &[Lanes<u32>] {
        self.maps[place].as_deref().unwrap_or_default().as_chunks().0
    }

    #[inline(always)]
    pub fn of_data(&self, lookup: usize) -> &[Lanes<u32>] {
        self.renumbered[lookup].as_ref().unwrap_or(&self.stored[lookup]).as_chunks().0
    }

    #[inline(always)]
    pub fn of_parameters(&self, lookup: usize) -> &[Lanes<u32>] {
        if self.is_compact { self.stored[lookup].as_chunks().0 } else { self.of_data(lookup) }
    }
}
