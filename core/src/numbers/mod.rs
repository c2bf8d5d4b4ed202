//! Numbers in the narrowest type that holds them, for tables and for shards. Less memory is fewer cache misses.

pub(crate) mod bits;
pub(crate) mod dictionary;
mod encoding;
pub mod small;

use bytemuck::{CheckedBitPattern, NoUninit, Pod};
use serde::{Deserialize, Serialize};

pub use self::bits::ones;
use crate::kernel::{Real, Simd};
use crate::settings::Precision;

/// In order of width: each kind of integer holds all those before it, and `U64` and the floats hold zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum NumberType {
    U8,
    U16,
    I32,
    I64,
    U64,
    F32,
    F64,
}

#[derive(Clone, Debug)]
pub enum Numbers {
    U8(Vec<u8>),
    U16(Vec<u16>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    U64(Vec<u64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Evaluates an expression with a name for the Rust type that a [`NumberType`] stands for.
macro_rules! with_type {
    ($kind:expr, |$name:ident| $body:expr) => {
        with_type!($kind, $name, $body, U8: u8, U16: u16, I32: i32, I64: i64, U64: u64, F32: f32, F64: f64)
    };
    ($kind:expr, $name:ident, $body:expr, $($variant:ident: $type:ty),*) => {
        match $kind {
            $($crate::numbers::NumberType::$variant => {
                type $name = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_type;

/// Evaluates an expression on the vector of some [`Numbers`], whatever its type.
#[doc(hidden)]
#[macro_export]
macro_rules! with_numbers {
    ($numbers:expr, |$vector:pat_param| $body:expr) => {
        match $numbers {
            $crate::numbers::Numbers::U8($vector) => $body,
            $crate::numbers::Numbers::U16($vector) => $body,
            $crate::numbers::Numbers::I32($vector) => $body,
            $crate::numbers::Numbers::I64($vector) => $body,
            $crate::numbers::Numbers::U64($vector) => $body,
            $crate::numbers::Numbers::F32($vector) => $body,
            $crate::numbers::Numbers::F64($vector) => $body,
        }
    };
}

pub trait Number: Pod + Default {
    const TYPE: NumberType;
    fn float(self) -> f64;
    fn integer(self) -> i128;
    fn of_integer(integer: i128) -> Self;
    /// Of a number that this type holds, or to the nearest `f32`.
    fn of_float(float: f64) -> Self;
    fn wrap(vector: Vec<Self>) -> Numbers;
}

macro_rules! number {
    ($($variant:ident: $type:ty),*) => {$(
        impl Number for $type {
            const TYPE: NumberType = NumberType::$variant;

            #[inline(always)]
            fn float(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn integer(self) -> i128 {
                self as i128
            }

            #[inline(always)]
            fn of_integer(integer: i128) -> Self {
                integer as Self
            }

            #[inline(always)]
            fn of_float(float: f64) -> Self {
                if Self::TYPE <= NumberType::U16 { low_bits(float) as Self } else { float as Self }
            }

            fn wrap(vector: Vec<Self>) -> Numbers {
                Numbers::$variant(vector)
            }
        }
    )*};
}

number!(U8: u8, U16: u16, I32: i32, I64: i64, U64: u64, F32: f32, F64: f64);

/// The number itself, if it is a small whole one. Unlike a cast, this is a vector operation.
#[inline(always)]
fn low_bits(float: f64) -> u16 {
    (float + f64::ROUNDER).to_bits() as u16
}

impl NumberType {
    #[inline(always)]
    pub fn of_integers<T: Copy + Default + Ord + Into<i64>>(integers: &[T]) -> Self {
        let (mut low, mut high) = (T::default(), T::default());
        for &integer in integers {
            (low, high) = (low.min(integer), high.max(integer));
        }
        Self::of_range(low.into(), high.into())
    }

    #[inline(always)]
    pub fn of_floats(floats: &[f64]) -> Self {
        let (mut bits, mut is_whole, mut is_single) = (0, true, true);
        for &float in floats {
            bits |= low_bits(float);
            is_whole &= f64::from(low_bits(float)) == float;
            is_single &= f64::from(float as f32) == float;
        }
        match (is_whole, is_single) {
            (true, _) => Self::of_range(0, bits.into()),
            (false, true) => Self::F32,
            (false, false) => Self::F64,
        }
    }

    #[inline(always)]
    fn of_range(low: i64, high: i64) -> Self {
        match (low, high) {
            (0.., ..=0xff) => Self::U8,
            (0.., ..=0xffff) => Self::U16,
            (-0x8000_0000.., ..=0x7fff_ffff) => Self::I32,
            _ => Self::I64,
        }
    }

    /// The bytes of one number.
    pub fn width(self) -> usize {
        with_type!(self, |N| size_of::<N>())
    }

    pub fn zeros(self, len: usize) -> Numbers {
        with_type!(self, |N| N::wrap(bytemuck::zeroed_vec(len)))
    }
}

impl Numbers {
    pub fn narrowest<T: Copy + Default + Ord + Into<i64>>(integers: &[T]) -> Self {
        with_type!(NumberType::of_integers(integers), |N| {
            N::wrap(integers.iter().map(|&integer| N::of_integer(integer.into().into())).collect())
        })
    }

    /// In the narrowest type that holds them, but no more exactly than `precision`.
    pub fn of_floats(floats: &[f64], precision: Precision) -> Self {
        let widest = if precision == Precision::F32 { NumberType::F32 } else { NumberType::F64 };
        Simd::chosen().run(
            #[inline(always)]
            || {
                with_type!(NumberType::of_floats(floats).min(widest), |N| {
                    let mut numbers = vec![N::default(); floats.len()];
                    for (number, &float) in numbers.iter_mut().zip(floats) {
                        *number = N::of_float(float);
                    }
                    N::wrap(numbers)
                })
            },
        )
    }

    /// End to end, in the type of the widest part.
    pub fn concat(parts: &[&Self]) -> Self {
        let mut all = parts.iter().map(|part| part.kind()).max().unwrap_or(NumberType::U8).zeros(0);
        let total = parts.iter().map(|part| part.count()).sum();
        parts.iter().for_each(|part| all.append(part, total));
        all
    }

    /// Appends `more`, on the way to a `total` count, in a type that holds both.
    pub fn append(&mut self, more: &Self, total: usize) {
        if self.kind() < more.kind() {
            *self = self.widened(more.kind());
        }
        let widened = (more.kind() < self.kind()).then(|| more.widened(self.kind()));
        with_numbers!(self, |vector| {
            vector.reserve_exact(total.saturating_sub(vector.len()));
            vector.extend_from_slice(bytemuck::cast_slice(widened.as_ref().unwrap_or(more).bytes()));
        });
    }

    pub fn select(&self, places: &[u32]) -> Self {
        with_numbers!(self, |vector| Number::wrap(places.iter().map(|&place| vector[place as usize]).collect()))
    }

    /// Numbers that are rows of a table.
    pub fn to_rows(&self) -> Vec<u32> {
        with_numbers!(self, |vector| vector.iter().map(|row| row.integer() as u32).collect())
    }

    pub fn kind(&self) -> NumberType {
        fn kind<N: Number>(_: &[N]) -> NumberType {
            N::TYPE
        }
        with_numbers!(self, |vector| kind(vector))
    }

    pub fn count(&self) -> usize {
        with_numbers!(self, |vector| vector.len())
    }

    pub fn bytes(&self) -> &[u8] {
        with_numbers!(self, |vector| bytemuck::cast_slice(vector))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        with_numbers!(self, |vector| bytemuck::cast_slice_mut(vector))
    }

    /// These numbers in a type that holds them all.
    pub fn widened(&self, wider: NumberType) -> Self {
        // Fresh zeros cost nothing until they are written.
        if self.bytes().iter().fold(0, |bits, byte| bits | byte) == 0 {
            return wider.zeros(self.count());
        }
        with_numbers!(self, |numbers| with_type!(wider, |N| {
            let is_float = N::TYPE >= NumberType::F32;
            let widen =
                |n: &_| if is_float { N::of_float(Number::float(*n)) } else { N::of_integer(Number::integer(*n)) };
            N::wrap(numbers.iter().map(widen).collect())
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::NumberType::*;
    use super::*;

    #[test]
    fn integers_take_the_narrowest_type_that_keeps_them() {
        let (low, high) = (i64::from(i32::MIN), i64::from(i32::MAX));
        for (integer, width) in [(255, 1), (256, 2), (65_535, 2), (65_536, 4), (-1, 4), (low, 4), (high, 4)]
            .into_iter()
            .chain([low - 1, high + 1, i64::MIN, i64::MAX].map(|integer| (integer, 8)))
        {
            let numbers = Numbers::narrowest(&[0, integer]);
            assert_eq!(numbers.kind().width(), width, "{integer}");
            assert_eq!(with_numbers!(&numbers.widened(I64), |vector| vector[1].integer()), integer.into());
        }
    }

    #[test]
    fn floats_take_the_narrowest_type_that_keeps_them() {
        let whole = [(255.0, U8), (256.0, U16), (65_535.0, U16), (65_536.0, F32), (-1.0, F32), (16_777_217.0, F64)];
        for (float, kind) in whole.into_iter().chain([(0.5, F32), (f64::INFINITY, F32), (0.1, F64), (1e300, F64)]) {
            assert_eq!(NumberType::of_floats(&[0.0, float]), kind, "{float}");
            assert_eq!(with_type!(kind, |N| N::of_float(float).float()), float);
        }
    }
}
