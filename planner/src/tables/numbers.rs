//! A vector of numbers in the narrowest type that holds them. Less memory is less to clear, and fewer cache misses.

use bytemuck::Pod;

/// In order of width: each kind of integer holds all those before it, and `U64` and the floats hold zeros.
#[derive(Clone)]
pub(super) enum Numbers {
    U8(Vec<u8>),
    U16(Vec<u16>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    U64(Vec<u64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Evaluates an expression on the vector, whatever its type.
macro_rules! with_numbers {
    ($numbers:expr, |$vector:pat_param| $body:expr) => {
        match $numbers {
            Numbers::U8($vector) => $body,
            Numbers::U16($vector) => $body,
            Numbers::I32($vector) => $body,
            Numbers::I64($vector) => $body,
            Numbers::U64($vector) => $body,
            Numbers::F32($vector) => $body,
            Numbers::F64($vector) => $body,
        }
    };
}
pub(super) use with_numbers;

pub(super) trait Number: Pod + Default {
    const RANK: u8;
    fn float(self) -> f64;
    fn integer(self) -> i128;
    fn of(integer: i128) -> Self;
    fn wrap(vector: Vec<Self>) -> Numbers;
}

macro_rules! number {
    ($($variant:ident: $kind:ty = $rank:literal),*) => {$(
        impl Number for $kind {
            const RANK: u8 = $rank;

            fn float(self) -> f64 {
                self as f64
            }

            fn integer(self) -> i128 {
                self as i128
            }

            fn of(integer: i128) -> Self {
                integer as Self
            }

            fn wrap(vector: Vec<Self>) -> Numbers {
                Numbers::$variant(vector)
            }
        }
    )*};
}

number!(U8: u8 = 0, U16: u16 = 1, I32: i32 = 2, I64: i64 = 3, U64: u64 = 4, F32: f32 = 5, F64: f64 = 6);

impl Numbers {
    pub fn zeros(len: usize) -> Self {
        Self::U8(vec![0; len])
    }

    pub fn narrowest<T: Copy + Default + Ord + Into<i64>>(integers: &[T]) -> Self {
        let (low, high) = integers.iter().fold(Default::default(), |(low, high): (T, T), &n| (low.min(n), high.max(n)));
        let integers = integers.iter().map(|&integer| integer.into());
        match (low.into(), high.into()) {
            (0, ..=0xff) => Self::U8(integers.map(|integer| integer as u8).collect()),
            (0, ..=0xffff) => Self::U16(integers.map(|integer| integer as u16).collect()),
            (-0x8000_0000.., ..=0x7fff_ffff) => Self::I32(integers.map(|integer| integer as i32).collect()),
            _ => Self::I64(integers.collect()),
        }
    }

    pub fn len(&self) -> usize {
        with_numbers!(self, |vector| vector.len())
    }

    pub fn bytes(&self) -> &[u8] {
        with_numbers!(self, |vector| bytemuck::cast_slice(vector))
    }

    pub fn rank(&self) -> u8 {
        fn rank<T: Number>(_: &[T]) -> u8 {
            T::RANK
        }
        with_numbers!(self, |vector| rank(vector))
    }

    /// The bytes of one number.
    pub fn width(&self) -> usize {
        fn width<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        with_numbers!(self, |vector| width(vector))
    }

    /// These integers in the type of `wider`.
    pub fn widened(&self, wider: &Self) -> Self {
        fn convert<S: Number, T: Number>(integers: &[S], _: &[T]) -> Numbers {
            // Fresh zeros cost nothing until they are written.
            match bytemuck::cast_slice::<S, u8>(integers).iter().fold(0, |bits, byte| bits | byte) {
                0 => T::wrap(bytemuck::zeroed_vec(integers.len())),
                _ => T::wrap(integers.iter().map(|integer| T::of(integer.integer())).collect()),
            }
        }
        with_numbers!(self, |integers| with_numbers!(wider, |like| convert(integers, like)))
    }

    /// Zeros of the same type.
    pub fn like(&self, len: usize) -> Self {
        fn zeros<T: Number>(_: &[T], len: usize) -> Numbers {
            T::wrap(bytemuck::zeroed_vec(len))
        }
        with_numbers!(self, |like| zeros(like, len))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        with_numbers!(self, |vector| bytemuck::cast_slice_mut(vector))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_take_the_narrowest_type_that_keeps_them() {
        let (low, high) = (i64::from(i32::MIN), i64::from(i32::MAX));
        for (integer, width) in [(255, 1), (256, 2), (65_535, 2), (65_536, 4), (-1, 4), (low, 4), (high, 4)]
            .into_iter()
            .chain([low - 1, high + 1, i64::MIN, i64::MAX].map(|integer| (integer, 8)))
        {
            let numbers = Numbers::narrowest(&[0, integer]);
            assert_eq!(numbers.width(), width, "{integer}");
            let widened = numbers.widened(&Numbers::I64(Vec::new()));
            assert_eq!(with_numbers!(&widened, |vector| vector[1].integer()), integer.into());
        }
    }
}
