//! Chooses the vector instructions at run time.

use std::sync::LazyLock;

use super::elementwise::Routine;
use super::walk::{Memory, Walk};
use super::{LANES, Lanes, Real};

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
            is_x86_feature_detected!("avx2").then_some(Level::Avx2),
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
    pub(super) fn transpose_singles(self, square: &[Lanes<f32>; LANES]) -> [Lanes<f32>; LANES] {
        match self.0 {
            Level::Portable => self.transpose_portably(square),
            // SAFETY: a `Simd` exists only for features that were detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::transpose_avx2(square) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::transpose_avx512(square) },
        }
    }

    pub(super) fn transpose_portably<T: Real>(self, square: &[Lanes<T>; LANES]) -> [Lanes<T>; LANES] {
        std::array::from_fn(|row| std::array::from_fn(|column| square[column][row]))
    }
}

/// Starts to bring `items` into the cache.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T]) {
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

    use super::{LANES, Lanes, Memory, Routine, Walk};

    pub fn has_avx512() -> bool {
        is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
    }

    #[target_feature(enable = "avx2")]
    pub fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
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

    /// Interleaving the two halves of a square rotates the bits of each element's index. Four rotations swap the
    /// row's bits with the column's.
    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn transpose_avx512(square: &[Lanes<f32>; LANES]) -> [Lanes<f32>; LANES] {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        let mut rows: [__m512; LANES] = bytemuck::must_cast(*square);
        for _ in 0..4 {
            let before = rows;
            for pair in 0..LANES / 2 {
                rows[2 * pair] = _mm512_permutex2var_ps(before[pair], low, before[pair + LANES / 2]);
                rows[2 * pair + 1] = _mm512_permutex2var_ps(before[pair], high, before[pair + LANES / 2]);
            }
        }
        bytemuck::must_cast(rows)
    }

    /// As above, for each 8 × 8 quarter.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn transpose_avx2(square: &[Lanes<f32>; LANES]) -> [Lanes<f32>; LANES] {
        let halves: [[__m256; 2]; LANES] = bytemuck::must_cast(*square);
        let mut transposed = halves;
        for (down, across) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let mut rows: [__m256; 8] = std::array::from_fn(|row| halves[8 * down + row][across]);
            for _ in 0..3 {
                let before = rows;
                for pair in 0..4 {
                    let low = _mm256_unpacklo_ps(before[pair], before[pair + 4]);
                    let high = _mm256_unpackhi_ps(before[pair], before[pair + 4]);
                    rows[2 * pair] = _mm256_permute2f128_ps::<0x20>(low, high);
                    rows[2 * pair + 1] = _mm256_permute2f128_ps::<0x31>(low, high);
                }
            }
            for (row, half) in rows.into_iter().enumerate() {
                transposed[8 * across + row][down] = half;
            }
        }
        bytemuck::must_cast(transposed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_transposes() {
        let square = std::array::from_fn(|row| std::array::from_fn(|column| (row * LANES + column) as f32));
        for simd in Simd::available() {
            let transposed = simd.transpose_singles(&square);
            assert!((0..LANES).all(|row| (0..LANES).all(|column| transposed[row][column] == square[column][row])));
        }
    }
}
