//! Gathers and scatters blocks that fill vectors by themselves, by transposing squares of them.
//!
//! Each is a call, as within its caller the compiler would shuffle far more.

use std::ops::Range;

use super::indexed::check_places;
use super::{LANES, Lanes, Real, SQUARE, Simd, end_vector, math};

/// The distance between blocks of `width` rows.
pub fn block_stride(width: usize) -> usize {
    if is_wide(width) { width.next_multiple_of(LANES) } else { width }
}

/// Whether the rows of a block fill vectors by themselves. It is then padded to whole ones.
pub fn is_wide(width: usize) -> bool {
    width >= SQUARE
}

/// Fills each lane with the block that its slot names.
#[inline(never)]
pub(crate) fn gather<S: Real, T: Real>(
    simd: Simd,
    blocks: &[S],
    width: usize,
    slots: &[Lanes<u32>],
    into: &mut [Lanes<T>],
) {
    simd.specialize(
        #[inline(always)]
        |simd| {
            check_slots(slots, blocks.len(), width);
            let (large, small) = whole_squares::<S>(simd, width);
            for (rows, slots) in into.chunks_exact_mut(width).zip(slots) {
                // SAFETY: the slots were checked.
                unsafe {
                    gather_squares::<S, T, LANES>(simd, blocks, slots, large.clone(), rows);
                    gather_squares::<S, T, SQUARE>(simd, blocks, slots, small.clone(), rows);
                    if small.end < width {
                        // It overlaps the one before.
                        gather_squares::<S, T, SQUARE>(simd, blocks, slots, width - SQUARE..width, rows);
                    }
                }
            }
        },
    );
}

/// Adds each lane, in order, to the block that its slot names.
#[inline(never)]
pub(crate) fn scatter<T: Real>(simd: Simd, blocks: &mut [T], width: usize, slots: &[Lanes<u32>], from: &[Lanes<T>]) {
    simd.specialize(
        #[inline(always)]
        |simd| {
            check_slots(slots, blocks.len(), width);
            let ((large, small), stride) = (whole_squares::<T>(simd, width), block_stride(width));
            let mut last = [[T::ZERO; LANES]; SQUARE];
            for (rows, slots) in from.chunks_exact(width).zip(slots) {
                // SAFETY: the slots were checked, and a block's padding has room for the last square.
                unsafe {
                    scatter_squares::<T, LANES>(simd, blocks, stride, slots, large.start, &rows[large.clone()]);
                    scatter_squares::<T, SQUARE>(simd, blocks, stride, slots, small.start, &rows[small.clone()]);
                    if small.end < width {
                        for (to, row) in last.iter_mut().zip(&rows[small.end..]) {
                            *to = *row;
                            end_vector();
                        }
                        scatter_squares::<T, SQUARE>(simd, blocks, stride, slots, small.end, &last);
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn check_slots(slots: &[Lanes<u32>], len: usize, width: usize) {
    assert!(is_wide(width));
    check_places(slots.as_flattened(), len / block_stride(width));
}

/// The rows that are taken in squares of [`LANES`], and then in those of [`SQUARE`].
#[inline(always)]
fn whole_squares<T: Real>(simd: Simd, width: usize) -> (Range<usize>, Range<usize>) {
    let large = if simd.transposes_lanes::<T>() { width - width % LANES } else { 0 };
    (0..large, large..width - width % SQUARE)
}

/// Fills some whole squares of `rows`.
///
/// # Safety
/// Each slot must name one of the `blocks`, which are as wide as `into` is long.
#[inline(always)]
unsafe fn gather_squares<S: Real, T: Real, const SIDE: usize>(
    simd: Simd,
    blocks: &[S],
    slots: &Lanes<u32>,
    rows: Range<usize>,
    into: &mut [Lanes<T>],
) {
    let (stride, first, zeros) = (block_stride(into.len()), rows.start, [S::ZERO; SIDE]);
    let squares = into[rows].as_chunks_mut::<SIDE>().0;
    if squares.is_empty() {
        return;
    }
    for (side, slots) in slots.as_chunks::<SIDE>().0.iter().enumerate() {
        let mut sources = [blocks.as_ptr().cast::<[S; SIDE]>(); SIDE];
        for (source, &slot) in sources.iter_mut().zip(slots) {
            *source = blocks.as_ptr().wrapping_add(slot as usize * stride + first).cast();
        }
        for (piece, rows) in squares.iter_mut().enumerate() {
            let mut square = [&zeros; SIDE];
            for lane in 0..SIDE {
                // SAFETY: the caller vouches for the block, and the piece lies within its width.
                square[lane] = unsafe { &*sources[lane].add(piece) };
            }
            for (to, values) in rows.iter_mut().zip(simd.transpose(square)) {
                for (to, value) in to.as_chunks_mut::<SIDE>().0[side].iter_mut().zip(values) {
                    *to = T::of(value.widen());
                }
            }
            end_vector();
        }
    }
}

/// Adds some whole squares to the blocks, from their `first` row on.
///
/// # Safety
/// Each slot must name one of the `blocks`, and the squares must end within their `stride`.
#[inline(always)]
unsafe fn scatter_squares<T: Real, const SIDE: usize>(
    simd: Simd,
    blocks: &mut [T],
    stride: usize,
    slots: &Lanes<u32>,
    first: usize,
    from: &[Lanes<T>],
) {
    let (blocks, squares, zeros) = (blocks.as_mut_ptr(), from.as_chunks::<SIDE>().0, [T::ZERO; SIDE]);
    if squares.is_empty() {
        return;
    }
    for (side, slots) in slots.as_chunks::<SIDE>().0.iter().enumerate() {
        let mut targets = [blocks.cast::<[T; SIDE]>(); SIDE];
        for (target, &slot) in targets.iter_mut().zip(slots) {
            *target = blocks.wrapping_add(slot as usize * stride + first).cast();
        }
        for (piece, rows) in squares.iter().enumerate() {
            let mut square = [&zeros; SIDE];
            for (terms, row) in square.iter_mut().zip(rows) {
                *terms = &row.as_chunks().0[side];
            }
            for (target, terms) in targets.into_iter().zip(simd.transpose(square)) {
                // SAFETY: the caller vouches for the block and the piece.
                let sums = unsafe { &mut *target.add(piece) };
                *sums = math::zip(*sums, terms, |a, b| a + b);
            }
            end_vector();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_any_width_are_gathered_and_scattered_with_their_padding_left_alone() {
        fn check<T: Real>(simd: Simd, width: usize) {
            let (stride, slots) = (block_stride(width), [3, 2].map(|n| std::array::from_fn(|lane| lane as u32 % n)));
            let blocks = Vec::from_iter((0..3 * stride).map(|place| T::of(place as f64)));
            let (mut lanes, mut sums) = (vec![[T::ZERO; LANES]; 2 * width], vec![T::ZERO; blocks.len()]);
            gather(simd, &blocks, width, &slots, &mut lanes);
            for (at, values) in lanes.iter().enumerate() {
                assert!(*values == slots[at / width].map(|slot| blocks[slot as usize * stride + at % width]));
            }
            scatter(simd, &mut sums, width, &slots, &lanes);
            for (place, sum) in sums.iter().enumerate() {
                let reach = if place % stride < width { [14, 13, 5][place / stride] } else { 0 };
                assert_eq!(sum.widen(), (reach * place) as f64, "width {width} on {}", simd.name());
            }
        }
        for (simd, width) in Simd::available().into_iter().flat_map(|simd| (SQUARE..50).map(move |it| (simd, it))) {
            check::<f32>(simd, width);
            check::<f64>(simd, width);
        }
    }

    #[test]
    #[should_panic(expected = "beyond its table")]
    fn a_slot_past_the_last_whole_block_is_refused() {
        scatter(Simd::chosen(), &mut [0.0; 2 * LANES - 1], SQUARE, &[[1; LANES]], &[[1.0; LANES]; SQUARE]);
    }
}
