//! Finds the blocks that one batch reaches, and numbers them in the order in which they first come.

use adsl_core::numbers::ones;
use adsl_core::train::{Reached, TileData};
use fixedbitset::FixedBitSet;

const WORD: usize = u64::BITS as usize;

/// Moves the few records of a batch whose block has come before to its end. The others' slots are then consecutive.
pub(super) fn defer_repeats(batch: &mut [u32], blocks: &[u32]) {
    // Blocks that share a mark count as repeats, which does no harm.
    let bits = (32 * batch.len()).next_power_of_two().ilog2();
    let mut is_seen = FixedBitSet::with_capacity(1 << bits);
    let mut is_new = |record: u32| {
        let mark = u64::from(blocks[record as usize]).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits);
        !is_seen.put(mark as usize)
    };
    let (mut firsts, mut repeats) = (Vec::with_capacity(batch.len()), Vec::new());
    for records in batch.chunks(WORD) {
        let new = mask(records, &mut is_new);
        firsts.extend(masked(records, new));
        repeats.extend(masked(records, !new));
        if 4 * repeats.len() > batch.len() {
            return;
        }
    }
    batch.copy_from_slice(&[firsts, repeats].concat());
}

/// An observation names a block at most once, so its count is that of its slots. `counts` is zero before and after.
pub(super) fn reach(tiles: &[TileData], lookup: usize, counts: &mut [u32]) -> Reached {
    let slots = tiles.iter().map(|tile| &tile.slots[lookup]);
    let mut blocks = Vec::with_capacity(slots.clone().map(Vec::len).sum());
    let spare = counts.len() - 1;
    counts[spare] = 1;
    for slots in slots.flat_map(|slots| slots.chunks(WORD)) {
        let new = mask(slots, |slot| {
            counts[slot as usize] += 1;
            counts[slot as usize] == 1
        });
        blocks.extend(masked(slots, new));
    }
    Reached { counts: blocks.iter().map(|&block| std::mem::take(&mut counts[block as usize])).collect(), blocks }
}

/// A bit for each of up to [`WORD`] items. Selecting them at once would make each test wait for the one before.
fn mask(items: &[u32], mut test: impl FnMut(u32) -> bool) -> u64 {
    items.iter().zip(0..).fold(0, |mask, (&item, bit)| mask | u64::from(test(item)) << bit)
}

fn masked(items: &[u32], mask: u64) -> impl Iterator<Item = u32> {
    ones(mask & u64::MAX >> (WORD - items.len())).map(|place| items[place])
}

/// Makes each slot a place among the `blocks` that the batch reaches. `places` is zero before and after.
pub(super) fn renumber(tiles: &mut [TileData], lookup: usize, blocks: &[u32], places: &mut [u32]) {
    let spare = places.len() as u32 - 1;
    blocks.iter().chain([&spare]).zip(0..).for_each(|(&block, place)| places[block as usize] = place);
    for tile in tiles {
        tile.slots[lookup].iter_mut().for_each(|slot| *slot = places[*slot as usize]);
    }
    blocks.iter().chain([&spare]).for_each(|&block| places[block as usize] = 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_go_last_unless_they_are_many() {
        let mut batch = Vec::from_iter(0..8);
        defer_repeats(&mut batch, &[5, 9, 5, 2, 7, 9, 1, 3]);
        assert_eq!(batch, [0, 1, 3, 4, 6, 7, 2, 5]);
        defer_repeats(&mut batch, &[5, 9, 5, 5, 7, 9, 1, 3]);
        assert_eq!(batch, [0, 1, 3, 4, 6, 7, 2, 5]);
    }

    #[test]
    fn a_batch_lists_each_block_once_and_never_the_spare() {
        let slots = Vec::from_iter((0..130).map(|place| [2, 0, 2, 3][place % 4]));
        let mut counts = [0; 4];
        let reached = reach(&[TileData { slots: vec![slots], ..TileData::default() }], 0, &mut counts);
        assert_eq!((reached.blocks, reached.counts), (vec![2, 0], vec![65, 33]));
        assert_eq!(counts[..3], [0; 3]);
    }
}
