//! Chooses the vector instructions at run time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

use std::sync::LazyLock;

use super::Real;
use super::indexed::check_places;
use super::tile::{Lanes, SQUARE};
use super::walk::{Memory, Routine, Walk};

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
            avx2::is_available().then_some(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            avx512::is_available().then_some(Level::Avx512),
        ];
        levels.into_iter().flatten().map(Self).collect()
    }

    /// The one that is [`Self::requested`] if the CPU has it, and else the widest.
    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<Simd> = LazyLock::new(|| {
            let (available, wanted) = (Simd::available(), Simd::requested().unwrap_or_default());
            *available.iter().find(|simd| simd.name() == wanted).unwrap_or(&available[available.len() - 1])
        });
        *CHOSEN
    }

    /// The name in `ADSL_SIMD`.
    pub fn requested() -> Option<String> {
        std::env::var("ADSL_SIMD").ok().filter(|name| !name.is_empty())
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
            Level::Avx2 => unsafe { avx2::run(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512::run(work) },
        }
    }

    /// As [`Self::run`], where `work` is given the instruction set as a constant, so that it keeps no code for the others.
    #[inline(always)]
    pub(crate) fn specialize(self, work: impl FnOnce(Self)) {
        match self.0 {
            Level::Portable => work(Self(Level::Portable)),
            // SAFETY: a `Simd` exists only for features that were detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe {
                avx2::run(
                    #[inline(always)]
                    || work(Self(Level::Avx2)),
                )
            },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe {
                avx512::run(
                    #[inline(always)]
                    || work(Self(Level::Avx512)),
                )
            },
        }
    }

    /// As [`Self::run`], but chosen once, for a routine that is called often and does little each time.
    pub(super) fn compile<T>(self, work: impl Fn(&Memory<T>, &Walk, usize) + 'static) -> Routine<T> {
        match self.0 {
            Level::Portable => Box::new(work),
            // SAFETY: a `Simd` exists only for features that were detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2::compile(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512::compile(work) },
        }
    }

    /// Whether squares of [`super::LANES`] are quicker than those of [`SQUARE`].
    #[inline(always)]
    pub(crate) fn transposes_lanes<T: Real>(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.has_avx512() && T::IS_SINGLE;
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// The compiler finds the vector form of everything else by itself.
    #[inline(always)]
    pub(crate) fn transpose<T: Real, const SIDE: usize>(self, square: [&[T; SIDE]; SIDE]) -> [[T; SIDE]; SIDE] {
        #[cfg(target_arch = "x86_64")]
        {
            let (mut rows, mut transposed) = ([&[][..]; SIDE], [[T::ZERO; SIDE]; SIDE]);
            for (row, numbers) in rows.iter_mut().zip(square) {
                *row = numbers.as_slice();
            }
            if self.has_avx512() && size_of::<[T; SIDE]>() == 64 {
                // SAFETY: a `Simd` exists only for features that were detected.
                unsafe { avx512::transpose(&rows, transposed.as_flattened_mut()) };
                return transposed;
            }
            if self.has_avx2() && SIDE == SQUARE {
                // SAFETY: as above.
                unsafe { avx2::transpose(&rows, transposed.as_flattened_mut()) };
                return transposed;
            }
        }
        std::array::from_fn(|row| std::array::from_fn(|column| square[column][row]))
    }

    /// Adds up lanes in a fixed tree: the second half to the first, again and again.
    #[inline(always)]
    pub(crate) fn total<T: Real>(self, lanes: Lanes<T>) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2() && T::IS_SINGLE {
            // SAFETY: a `Simd` exists only for features that were detected.
            return T::of(unsafe { avx2::total(bytemuck::pod_read_unaligned(bytemuck::bytes_of(&lanes))) }.into());
        }
        portable_total(lanes)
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
                unsafe { avx2::gather_fields(bytemuck::cast_slice(rows), places, fields.map(bytemuck::cast_mut)) };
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
                    avx2::scatter_fields(bytemuck::cast_slice_mut(rows), places, [a, b, c, d].map(bytemuck::cast_ref))
                };
                continue;
            }
            for (lane, &place) in places.iter().enumerate() {
                rows[place as usize] = [a[lane], b[lane], c[lane], d[lane]];
            }
        }
    }
}

/// As a call, it does not tempt the compiler to split its caller's vectors.
#[inline(never)]
fn portable_total<T: Real>(mut lanes: Lanes<T>) -> T {
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] = lanes[lane] + lanes[lane + half]);
    }
    lanes[0]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_adds_lanes_in_the_same_order() {
        for seed in 1..50 {
            let lanes: Lanes<f32> = std::array::from_fn(|lane| ((seed * (lane + 1)) as f32).tan());
            assert!(Simd::available().into_iter().all(|simd| simd.total(lanes) == portable_total(lanes)));
        }
    }

    #[test]
    fn every_instruction_set_transposes() {
        fn check<T: Real, const SIDE: usize>(simd: Simd) {
            let square: [[T; SIDE]; SIDE] =
                std::array::from_fn(|row| std::array::from_fn(|column| T::of((row * SIDE + column) as f64)));
            let transposed = simd.transpose(square.each_ref());
            assert!((0..SIDE).all(|row| (0..SIDE).all(|column| transposed[row][column] == square[column][row])));
        }
        for simd in Simd::available() {
            check::<f32, SQUARE>(simd);
            check::<f32, 16>(simd);
            check::<f64, SQUARE>(simd);
        }
    }
}
