//! What is written for AVX-512 by hand.

use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::cast_slice_mut;

use super::avx2::{self, piece_of};
use crate::kernel::hints::align_stack;
use crate::kernel::real::Real;
use crate::kernel::walk::{Memory, Routine, Walk};

pub fn is_available() -> bool {
    avx2::is_available()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
}

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,popcnt")]
pub fn run<R>(work: impl FnOnce() -> R) -> R {
    align_stack();
    work()
}

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
pub fn compile<T>(work: impl Fn(&Memory<T>, &Walk, usize) + 'static) -> Routine<T> {
    Box::new(move |memory, walk, outer| work(memory, walk, outer))
}

/// Takes a square whose rows fill a register each. The quarters of a register are loaded from four rows, so that no
/// shuffle leaves its quarter.
///
/// # Safety
/// The CPU must have AVX-512.
#[inline(always)]
pub unsafe fn transpose<T: Real>(square: &[&[T]], into: &mut [T]) {
    let step = square.len() / 4;
    for (piece, into) in cast_slice_mut::<T, u8>(into).chunks_exact_mut(64 * step).enumerate() {
        // SAFETY: the caller vouches for the instructions, none of which takes a pointer. Any register is as many bytes.
        unsafe {
            let (a, b) = (quarters(square, 0, piece), quarters(square, 1, piece));
            if T::IS_SINGLE {
                let (c, d) = (quarters(square, 2, piece), quarters(square, 3, piece));
                let (low, high) = (interleave(a, c), interleave(b, d));
                let rows = [interleave(low[0], high[0]), interleave(low[1], high[1])];
                into.copy_from_slice(&transmute::<[[__m512; 2]; 2], [u8; 256]>(rows));
            } else {
                let (a, b) = (_mm512_castps_pd(a), _mm512_castps_pd(b));
                let rows = [_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b)];
                into.copy_from_slice(&transmute::<[__m512d; 2], [u8; 128]>(rows));
            }
        }
    }
}

/// One `piece` of 16 bytes from each of four evenly spaced rows.
#[inline(always)]
unsafe fn quarters<T: Real>(square: &[&[T]], first: usize, piece: usize) -> __m512 {
    let step = square.len() / 4;
    // SAFETY: as for `transpose`.
    unsafe {
        let low = _mm512_castps128_ps512(piece_of(square[first], piece));
        let low = _mm512_insertf32x4::<1>(low, piece_of(square[first + step], piece));
        let most = _mm512_insertf32x4::<2>(low, piece_of(square[first + 2 * step], piece));
        _mm512_insertf32x4::<3>(most, piece_of(square[first + 3 * step], piece))
    }
}

#[inline(always)]
unsafe fn interleave(a: __m512, b: __m512) -> [__m512; 2] {
    // SAFETY: as for `transpose`.
    unsafe { [_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b)] }
}
