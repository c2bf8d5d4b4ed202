//! Chooses the vector instructions at run time.

use std::sync::LazyLock;

use super::Real;
use super::indexed::check_places;
use super::walk::{Memory, Routine, Walk};

/// The side of the squares that are transposed.
pub(crate) const SQUARE: usize = 8;

/// Proof that the CPU has an instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    /// The instruction sets of this CPU, widest last.
    pub fn available() -> Vec<Self> {
        let levels = [
            Some(Level::Portable),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(Level::Avx512),
        ];
        levels.into_iter().flatten().map(Self).collect()
    }

    /// The widest instruction set, or the one that `ADSL_SIMD` names if the CPU has it.
    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<Simd> = LazyLock::new(|| {
            let (available, wanted) = (Simd::available(), std::env::var("ADSL_SIMD").unwrap_or_default());
            *available.iter().find(|simd| simd.name() == wanted).unwrap_or(&available[available.len() - 1])
        });
        *CHOSEN
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Portable => "scalar",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn has_avx2(self) -> bool {
        self.0 != Level::Portable
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn has_avx512(self) -> bool {
        self.0 == Level::Avx512
    }

    /// Runs `work`, compiled for this instruction set. It, and all that it calls, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            Level::Portable => work(),
            // SAFETY: a `Simd` exists only for features that were detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::with_avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::with_avx512(work) },
        }
    }

    /// As [`Self::run`], but chosen once, for a routine that is called often and does little each time.
    pub(super) fn compile<T>(self, work: impl Fn(&Memory<T>, &Walk, usize) + 'static) -> Routine<T> {
        match self.0 {
            Level::Portable => Box::new(work),
            // SAFETY: a `Simd` exists only for features that were detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::for_avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::for_avx512(work) },
        }
    }

    /// The compiler finds the vector form of everything else by itself.
    #[inline(always)]
    pub(crate) fn transpose<T: Real>(self, square: [&[T; SQUARE]; SQUARE]) -> [[T; SQUARE]; SQUARE] {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2() {
            // SAFETY: a `Simd` exists only for features that were detected.
            return unsafe { x86::transpose(square) };
        }
        std::array::from_fn(|row| std::array::from_fn(|column| square[column][row]))
    }

    /// Reads the `rows` at some `places`, field by field.
    #[inline(always)]
    pub(crate) fn gather_fields<T: Real>(self, rows: &[[T; 4]], places: &[u32], fields: [&mut [T]; 4]) {
        check_places(places, rows.len());
        let [a, b, c, d] = fields.map(|field| field.as_chunks_mut::<SQUARE>().0);
        for ((((places, a), b), c), d) in places.as_chunks::<SQUARE>().0.iter().zip(a).zip(b).zip(c).zip(d) {
            let fields = [a, b, c, d];
            #[cfg(target_arch = "x86_64")]
            if self.has_avx2() && T::IS_SINGLE {
                // SAFETY: a `Simd` exists only for features that were detected, and the places were checked.
                unsafe { x86::gather_fields(bytemuck::cast_slice(rows), places, fields.map(bytemuck::cast_mut)) };
                continue;
            }
            for (lane, &place) in places.iter().enumerate() {
                for (field, &number) in rows[place as usize].iter().enumerate() {
                    fields[field][lane] = number;
                }
            }
        }
    }

    /// The inverse of [`Self::gather_fields`].
    #[inline(always)]
    pub(crate) fn scatter_fields<T: Real>(self, rows: &mut [[T; 4]], places: &[u32], fields: [&[T]; 4]) {
        check_places(places, rows.len());
        let [a, b, c, d] = fields.map(|field| field.as_chunks::<SQUARE>().0);
        for ((((places, a), b), c), d) in places.as_chunks::<SQUARE>().0.iter().zip(a).zip(b).zip(c).zip(d) {
            #[cfg(target_arch = "x86_64")]
            if self.has_avx2() && T::IS_SINGLE {
                // SAFETY: a `Simd` exists only for features that were detected, and the places were checked.
                unsafe {
                    x86::scatter_fields(bytemuck::cast_slice_mut(rows), places, [a, b, c, d].map(bytemuck::cast_ref))
                };
                continue;
            }
            for (lane, &place) in places.iter().enumerate() {
                rows[place as usize] = [a[lane], b[lane], c[lane], d[lane]];
            }
        }
    }
}

/// Starts to bring `items` into the cache.
#[inline(always)]
pub fn prefetch<T>(items: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(items)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 CPU has SSE, and a prefetch has no effect that a program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(items.as_ptr().cast::<i8>().wrapping_add(offset)) };
    }
    let _ = items;
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::{bytes_of, bytes_of_mut, cast, pod_read_unaligned};

    use super::{Memory, Real, Routine, SQUARE, Walk};

    pub fn has_avx2() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")
    }

    pub fn has_avx512() -> bool {
        has_avx2()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
    }

    #[target_feature(enable = "avx2,popcnt")]
    pub fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,popcnt")]
    pub fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    /// A closure has the features of the function that it is written in.
    #[target_feature(enable = "avx2")]
    pub fn for_avx2<T>(work: impl Fn(&Memory<T>, &Walk, usize) + 'static) -> Routine<T> {
        Box::new(move |memory, walk, outer| work(memory, walk, outer))
    }

    #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
    pub fn for_avx512<T>(work: impl Fn(&Memory<T>, &Walk, usize) + 'static) -> Routine<T> {
        Box::new(move |memory, walk, outer| work(memory, walk, outer))
    }

    /// Shuffles are quick only within each half of a register, so the halves are loaded from two rows.
    ///
    /// # Safety
    /// The CPU must have AVX2.
    #[inline(always)]
    pub unsafe fn transpose<T: Real>(square: [&[T; SQUARE]; SQUARE]) -> [[T; SQUARE]; SQUARE] {
        let mut transposed = [[T::ZERO; SQUARE]; SQUARE];
        // SAFETY: the caller vouches for the instructions, and none of them takes a pointer.
        unsafe {
            let halves = |low: usize, high: usize, piece: usize| {
                let half = |row: usize| pod_read_unaligned(&bytes_of(square[row])[16 * piece..][..16]);
                _mm256_set_m128(half(high), half(low))
            };
            if T::IS_SINGLE {
                for piece in 0..2 {
                    let rows = transpose_halves([
                        halves(0, 4, piece),
                        halves(1, 5, piece),
                        halves(2, 6, piece),
                        halves(3, 7, piece),
                    ]);
                    bytes_of_mut(&mut transposed)[128 * piece..][..128].copy_from_slice(bytes_of(&rows));
                }
            } else {
                for piece in 0..4 {
                    for side in 0..2 {
                        let a = _mm256_castps_pd(halves(4 * side, 4 * side + 2, piece));
                        let b = _mm256_castps_pd(halves(4 * side + 1, 4 * side + 3, piece));
                        bytes_of_mut(&mut transposed[2 * piece])[32 * side..][..32]
                            .copy_from_slice(bytes_of(&_mm256_unpacklo_pd(a, b)));
                        bytes_of_mut(&mut transposed[2 * piece + 1])[32 * side..][..32]
                            .copy_from_slice(bytes_of(&_mm256_unpackhi_pd(a, b)));
                    }
                }
            }
        }
        transposed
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_transposes() {
        fn check<T: Real>(simd: Simd) {
            let square: [[T; SQUARE]; SQUARE] =
                std::array::from_fn(|row| std::array::from_fn(|column| T::of((row * SQUARE + column) as f64)));
            let transposed = simd.transpose(square.each_ref());
            assert!((0..SQUARE).all(|row| (0..SQUARE).all(|column| transposed[row][column] == square[column][row])));
        }
        for simd in Simd::available() {
            check::<f32>(simd);
            check::<f64>(simd);
        }
    }
}
