//! The one matrix product, of numbers with vectors. Each sum keeps its order, so the blocks change no bit.

use crate::kernel::{LANES, Lanes, Real, end_vector};

/// Adds `numbers[r × strides[0] + i × strides[1]] × vectors[i]` to `sums[r]`, for each i in turn.
#[inline(always)]
pub(super) fn multiply<T: Real>(sums: &mut [Lanes<T>], numbers: &[T], strides: [usize; 2], vectors: &[Lanes<T>]) {
    // A block's sums fill half of AVX2's registers, and are chains enough to hide the time of an addition.
    if T::IS_SINGLE {
        in_blocks::<T, 4>(sums, numbers, strides, vectors)
    } else {
        in_blocks::<T, 2>(sums, numbers, strides, vectors)
    }
}

#[inline(always)]
fn in_blocks<T: Real, const ROWS: usize>(
    sums: &mut [Lanes<T>],
    numbers: &[T],
    strides: [usize; 2],
    vectors: &[Lanes<T>],
) {
    let (blocks, rest) = sums.as_chunks_mut::<ROWS>();
    for (number, sums) in blocks.iter_mut().enumerate() {
        block(sums, &numbers[number * ROWS * strides[0]..], strides, vectors);
    }
    for (row, sums) in (blocks.len() * ROWS..).zip(rest) {
        block(std::array::from_mut(sums), &numbers[row * strides[0]..], strides, vectors);
    }
}

#[inline(always)]
fn block<T: Real, const ROWS: usize>(
    to: &mut [Lanes<T>; ROWS],
    numbers: &[T],
    [row_stride, stride]: [usize; 2],
    vectors: &[Lanes<T>],
) {
    assert!((ROWS - 1) * row_stride + vectors.len().saturating_sub(1) * stride < numbers.len());
    let mut sums = *to;
    for (step, &vector) in vectors.iter().enumerate() {
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the last row and step were checked. A check of each would keep the sums out of registers.
            let number = *unsafe { numbers.get_unchecked(row * row_stride + step * stride) };
            for lane in 0..LANES {
                sums[lane] = sums[lane] + number * vector[lane];
            }
            end_vector();
        }
    }
    *to = sums;
}
