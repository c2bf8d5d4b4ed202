//! What is written for AVX2 by hand.

use std::arch::x86_64::*;

use bytemuck::{bytes_of, cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use crate::kernel::hints::align_stack;
use crate::kernel::real::Real;
use crate::kernel::tile::SQUARE;
use crate::kernel::walk::{Memory, Routine, Walk};

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")
}

#[target_feature(enable = "avx2,popcnt")]
pub fn run<R>(work: impl FnOnce() -> R) -> R {
    align_stack();
    work()
}

/// A closure has the features of the function that it is written in.
#[target_feature(enable = "avx2")]
pub fn compile<T>(work: impl Fn(&Memory<T>, &Walk, usize) + 'static) -> Routine<T> {
    Box::new(move |memory, walk, outer| work(memory, walk, outer))
}

/// Takes a square of side [`SQUARE`]. Shuffles are quick only within each half of a register, so the halves are loaded
/// from two rows.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub unsafe fn transpose<T: Real>(square: &[&[T]], into: &mut [T]) {
    let into: &mut [u8] = cast_slice_mut(into);
    // SAFETY: the caller vouches for the instructions, and none of them takes a pointer.
    unsafe {
        if T::IS_SINGLE {
            for piece in 0..2 {
                let rows = transpose_halves([
                    halves(square, 0, 4, piece),
                    halves(square, 1, 5, piece),
                    halves(square, 2, 6, piece),
                    halves(square, 3, 7, piece),
                ]);
                into[128 * piece..][..128].copy_from_slice(bytes_of(&rows));
            }
        } else {
            for piece in 0..4 {
                for side in 0..2 {
                    let a = _mm256_castps_pd(halves(square, 4 * side, 4 * side + 2, piece));
                    let b = _mm256_castps_pd(halves(square, 4 * side + 1, 4 * side + 3, piece));
                    into[128 * piece + 32 * side..][..32].copy_from_slice(bytes_of(&_mm256_unpacklo_pd(a, b)));
                    into[128 * piece + 64 + 32 * side..][..32].copy_from_slice(bytes_of(&_mm256_unpackhi_pd(a, b)));
                }
            }
        }
    }
}

/// One `piece` of 16 bytes from each of two rows. A closure here might stay a call.
#[inline(always)]
unsafe fn halves<T: Real>(square: &[&[T]], low: usize, high: usize, piece: usize) -> __m256 {
    // SAFETY: as for `transpose`.
    unsafe { _mm256_set_m128(piece_of(square[high], piece), piece_of(square[low], piece)) }
}

#[inline(always)]
pub(super) fn piece_of<T: Real>(row: &[T], piece: usize) -> __m128 {
    pod_read_unaligned(&cast_slice(row)[16 * piece..][..16])
}

/// # Safety
/// The places must be among the rows.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn gather_fields(rows: &[[u32; 4]], places: &[u32; SQUARE], fields: [&mut [u32; SQUARE]; 4]) {
    // SAFETY: the caller vouches for the places.
    let row = |lane: usize| cast(*unsafe { rows.get_unchecked(places[lane] as usize) });
    let pair = |lane: usize| _mm256_set_m128(row(lane + 4), row(lane));
    for (field, numbers) in fields.into_iter().zip(transpose_halves([pair(0), pair(1), pair(2), pair(3)])) {
        *field = cast(numbers);
    }
}

/// # Safety
/// The places must be among the rows.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn scatter_fields(rows: &mut [[u32; 4]], places: &[u32; SQUARE], [a, b, c, d]: [&[u32; SQUARE]; 4]) {
    for (lane, pair) in transpose_halves([cast(*a), cast(*b), cast(*c), cast(*d)]).into_iter().enumerate() {
        // SAFETY: the caller vouches for the places.
        unsafe {
            *rows.get_unchecked_mut(places[lane] as usize) = cast(_mm256_castps256_ps128(pair));
            *rows.get_unchecked_mut(places[lane + 4] as usize) = cast(_mm256_extractf128_ps::<1>(pair));
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn total([low, high]: [__m256; 2]) -> f32 {
    let eight = _mm256_add_ps(low, high);
    let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
    let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
}

/// Transposes the square in the low halves, and that in the high ones.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_halves([a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
    let (ab, cd) = (interleave(a, c), interleave(b, d));
    cast([interleave(ab[0], cd[0]), interleave(ab[1], cd[1])])
}

#[inline]
#[target_feature(enable = "avx2")]
fn interleave(a: __m256, b: __m256) -> [__m256; 2] {
    [_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)]
}
