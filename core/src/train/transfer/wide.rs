//! Gathers and scatters blocks that fill vectors by themselves, by transposing squares of them.
//!
//! Each is a call, as within its caller the compiler would shuffle far more.

use crate::kernel::{LANES, Lanes, Real, SQUARE, Simd, math};

/// From this width on, a block is padded to whole vectors and moved by transposing.
const WIDE: usize = 8;

/// The distance between blocks of `width` rows.
pub fn block_stride(width: usize) -> usize {
    if is_wide(width) { width.next_multiple_of(LANES) } else { width }
}

/// Whether the rows of a block fill vectors by themselves.
pub fn is_wide(width: usize) -> bool {
    width >= WIDE
}

#[inline(never)]
pub(super) fn gather<S: Real, T: Real>(
    simd: Simd,
    blocks: &[S],
    width: usize,
    slots: &[Lanes<u32>],
    into: &mut [Lanes<T>],
) {
    simd.specialize(
        #[inline(always)]
        |simd| match simd.transposes_lanes::<S>() {
            true => gather_squares::<S, T, LANES>(simd, blocks, width, slots, into),
            false => gather_squares::<S, T, SQUARE>(simd, blocks, width, slots, into),
        },
    );
}

#[inline(never)]
pub(super) fn scatter<T: Real>(simd: Simd, blocks: &mut [T], width: usize, slots: &[Lanes<u32>], from: &[Lanes<T>]) {
    simd.specialize(
        #[inline(always)]
        |simd| match simd.transposes_lanes::<T>() {
            true => scatter_squares::<T, LANES>(simd, blocks, width, slots, from),
            false => scatter_squares::<T, SQUARE>(simd, blocks, width, slots, from),
        },
    );
}

#[inline(always)]
fn gather_squares<S: Real, T: Real, const SIDE: usize>(
    simd: Simd,
    blocks: &[S],
    width: usize,
    slots: &[Lanes<u32>],
    into: &mut [Lanes<T>],
) {
    let (pieces, squares, stride) = (blocks.as_chunks::<SIDE>().0, width.div_ceil(SIDE), block_stride(width));
    for (rows, slots) in into.chunks_exact_mut(width).zip(slots) {
        for (side, slots) in slots.as_chunks::<SIDE>().0.iter().enumerate() {
            let mut sources = [&pieces[..squares]; SIDE];
            for (source, &slot) in sources.iter_mut().zip(slots) {
                *source = &pieces[slot as usize * (stride / SIDE)..][..squares];
            }
            for (piece, rows) in (0..squares).zip(rows.chunks_mut(SIDE)) {
                let mut square = [&sources[0][piece]; SIDE];
                for lane in 0..SIDE {
                    square[lane] = &sources[lane][piece];
                }
                for (row, values) in simd.transpose(square).iter().enumerate() {
                    if let Some(to) = rows.get_mut(row) {
                        for lane in 0..SIDE {
                            to[side * SIDE + lane] = T::of(values[lane].widen());
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn scatter_squares<T: Real, const SIDE: usize>(
    simd: Simd,
    blocks: &mut [T],
    width: usize,
    slots: &[Lanes<u32>],
    from: &[Lanes<T>],
) {
    let (pieces, zeros, stride) = (blocks.as_chunks_mut::<SIDE>().0, [T::ZERO; SIDE], block_stride(width));
    for (rows, slots) in from.chunks_exact(width).zip(slots) {
        for (side, slots) in slots.as_chunks::<SIDE>().0.iter().enumerate() {
            for (piece, rows) in rows.chunks(SIDE).enumerate() {
                let mut square = [&zeros; SIDE];
                for (row, terms) in square.iter_mut().enumerate() {
                    *terms = rows.get(row).map_or(&zeros, |terms| &terms.as_chunks().0[side]);
                }
                for (&terms, &slot) in simd.transpose(square).iter().zip(slots) {
                    let sums = &mut pieces[slot as usize * (stride / SIDE) + piece];
                    *sums = math::zip(*sums, terms, |a, b| a + b);
                }
            }
        }
    }
}
