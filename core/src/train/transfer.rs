//! Moves values between blocks of table rows and a kernel's lanes: the gather, and its adjoint, the scatter.
//!
//! The loops are plain `for`s. A `for_each` may stay a call, which is then compiled without the vector instructions.

use crate::kernel::wide::{self, block_stride, is_wide};
use crate::kernel::{LANES, Lanes, Real, Simd, add_at, end_vector, math, read_at};

/// With this few rows, comparing every lane with each is quicker than going lane by lane.
const FEW: usize = 8;

/// How many vectors of slots, from the first, name consecutive blocks. Most do where a batch reaches few blocks twice.
#[inline(always)]
fn leading_run(slots: &[Lanes<u32>]) -> usize {
    // The compiler would otherwise put each vector of the run together from its lanes.
    let lanes: &Lanes<u32> = std::hint::black_box(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    let first = slots[0][0];
    for (vector, slots) in slots.iter().enumerate() {
        let mut differences = 0;
        for (&slot, &lane) in slots.iter().zip(lanes) {
            differences |= slot.wrapping_sub(lane) ^ (first + (vector * LANES) as u32);
        }
        if differences != 0 {
            return vector;
        }
    }
    slots.len()
}

/// Fills each lane with the block that its slot names. With no slots, every lane gets block 0.
#[inline(always)]
pub(super) fn gather<S: Real, T: Real>(
    simd: Simd,
    blocks: &[S],
    width: usize,
    slots: &[Lanes<u32>],
    into: &mut [Lanes<T>],
) {
    let stride = block_stride(width);
    if slots.is_empty() {
        for rows in into.chunks_exact_mut(width) {
            for (row, value) in rows.iter_mut().zip(blocks) {
                *row = [T::of(value.widen()); LANES];
                end_vector();
            }
        }
    } else if is_wide(width) {
        wide::gather(simd, blocks, width, slots, into);
    } else if width == 1 && blocks.len() <= FEW {
        for (row, slots) in into.iter_mut().zip(slots) {
            let mut values = [T::ZERO; LANES];
            for (block, value) in (0..).zip(blocks) {
                let value = T::of(value.widen());
                for lane in 0..LANES {
                    values[lane] = math::select(slots[lane] == block, value, values[lane]);
                }
            }
            *row = values;
        }
    } else if width == 1 {
        let (run, rest) = into.split_at_mut(leading_run(slots));
        for (value, block) in run.as_flattened_mut().iter_mut().zip(&blocks[slots[0][0] as usize..]) {
            *value = T::of(block.widen());
        }
        read_at(blocks, &slots[run.len()..], rest);
    } else {
        for (rows, slots) in into.chunks_exact_mut(width).zip(slots) {
            // Across the lanes first, so that their blocks miss the cache together and not in turn.
            let mut sources = [blocks; LANES];
            for (source, &slot) in sources.iter_mut().zip(slots) {
                *source = &blocks[slot as usize * stride..][..width];
            }
            for (row, values) in (0..width).zip(rows) {
                for lane in 0..LANES {
                    values[lane] = T::of(sources[lane][row].widen());
                }
            }
        }
    }
}

/// Whether so many `vectors` are gone through for each of the `reached` blocks in turn, which sums them in another order.
#[inline(always)]
pub(super) fn sums_by_block(width: usize, reached: usize, vectors: usize) -> bool {
    width == 1 && reached <= FEW.min(vectors)
}

/// Adds each lane to the block that its slot names. `reached` may list the blocks that slots can name, but for the spare.
#[inline(always)]
pub(super) fn scatter<T: Real>(
    simd: Simd,
    blocks: &mut [T],
    width: usize,
    slots: &[Lanes<u32>],
    reached: Option<&[u32]>,
    from: &[Lanes<T>],
) {
    let stride = block_stride(width);
    if is_wide(width) {
        wide::scatter(simd, blocks, width, slots, from);
    } else if let Some(reached) = reached.filter(|reached| sums_by_block(width, reached.len(), slots.len())) {
        for &block in reached {
            let mut sums = [T::ZERO; LANES];
            for (terms, slots) in from.iter().zip(slots) {
                for lane in 0..LANES {
                    sums[lane] = sums[lane] + math::select(slots[lane] == block, terms[lane], T::ZERO);
                }
            }
            blocks[block as usize] = blocks[block as usize] + simd.total(sums);
        }
    } else if width == 1 {
        let (run, rest) = from.split_at(leading_run(slots));
        for (sum, &term) in blocks[slots[0][0] as usize..].iter_mut().zip(run.as_flattened()) {
            *sum = *sum + term;
        }
        add_at(blocks, &slots[run.len()..], rest);
    } else {
        for (rows, slots) in from.chunks_exact(width).zip(slots) {
            for (lane, &slot) in slots.iter().enumerate() {
                for (row, sum) in rows.iter().zip(&mut blocks[slot as usize * stride..][..width]) {
                    *sum = *sum + row[lane];
                }
            }
        }
    }
}

/// As [`scatter`], for a ragged lookup with so many `rows` in each group. Observations go one after the other: side by side
/// they often name the same block, and each addition would wait for the last.
#[inline(always)]
pub(super) fn scatter_ragged<T: Real>(blocks: &mut [T], slots: &[Lanes<u32>], rows: usize, from: &[Lanes<T>]) {
    for (terms, slots) in from.chunks_exact(rows).zip(slots.chunks_exact(rows)) {
        for lane in 0..LANES {
            for (terms, slots) in terms.iter().zip(slots) {
                let Some(sum) = blocks.get_mut(slots[lane] as usize) else { break };
                *sum = *sum + terms[lane];
            }
        }
    }
}

/// Adds the lanes of the first `observations` to a block that they all load.
#[inline(always)]
pub(super) fn scatter_uniform<T: Real>(simd: Simd, block: &mut [T], observations: usize, from: &[Lanes<T>]) {
    let (full_groups, rest) = (observations / LANES, observations % LANES);
    let width = from.len() / observations.div_ceil(LANES);
    for (offset, sum) in block[..width].iter_mut().enumerate() {
        let mut sums = [T::ZERO; LANES];
        for group in 0..full_groups {
            sums = math::zip(sums, from[group * width + offset], |a, b| a + b);
        }
        let last = from.get(full_groups * width + offset).map_or(&[][..], |terms| &terms[..rest]);
        *sum = last.iter().fold(*sum + simd.total(sums), |sum, &term| sum + term);
    }
}
