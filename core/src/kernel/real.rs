//! The two floating-point types that kernels compute in.

use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;

pub trait Real:
    Pod
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + Send
    + Sync
{
    const ZERO: Self;
    const ONE: Self;
    const IS_SINGLE: bool;
    const MIN_POSITIVE: Self;
    const MAX_EXPONENT: f64;
    /// Adding this rounds a number to an integer, which then sits in the lowest bits.
    const ROUNDER: Self;

    fn of(value: f64) -> Self;
    fn widen(self) -> f64;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn round(self) -> Self;
    fn is_nan(self) -> bool;
    /// 2^(k − 1), of `k + ROUNDER`.
    fn half_power_of_two(self) -> Self;
    /// `(m, e)` such that a normal, positive number is m × 2^e, with √½ ≤ m < √2.
    fn split(self) -> (Self, Self);
    /// Whether all are positive, finite and not subnormal.
    fn are_normal<const N: usize>(numbers: &[Self; N]) -> bool;
}

macro_rules! real {
    ($float:ident, $signed:ty) => {
        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const IS_SINGLE: bool = size_of::<Self>() == 4;
            const MIN_POSITIVE: Self = $float::MIN_POSITIVE;
            const MAX_EXPONENT: f64 = $float::MAX_EXP as f64;
            const ROUNDER: Self = 1.5 / $float::EPSILON;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            real!(@forward $float: abs -> Self, sqrt -> Self, floor -> Self, round -> Self, is_nan -> bool);

            #[inline(always)]
            fn half_power_of_two(self) -> Self {
                Self::from_bits((self.to_bits() << (Self::MANTISSA_DIGITS - 1)).wrapping_add(Self::to_bits(0.5)))
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let shift = Self::MANTISSA_DIGITS - 1;
                let exponent = self.to_bits().wrapping_sub(std::$float::consts::FRAC_1_SQRT_2.to_bits()) as $signed >> shift;
                let mantissa = self.to_bits().wrapping_sub((exponent << shift).cast_unsigned());
                (Self::from_bits(mantissa), exponent as i32 as Self)
            }

            /// In integers, as the compiler would compare floats one lane at a time.
            #[inline(always)]
            fn are_normal<const N: usize>(numbers: &[Self; N]) -> bool {
                let mut margins = 0;
                for number in numbers {
                    margins |= number.to_bits().wrapping_sub($float::MIN_POSITIVE.to_bits());
                    margins |= Self::MAX.to_bits().wrapping_sub(number.to_bits());
                }
                margins.cast_signed() >= 0
            }
        }
    };
    (@forward $float:ident: $($name:ident -> $result:ty),*) => {
        $(#[inline(always)]
        fn $name(self) -> $result {
            $float::$name(self)
        })*
    };
}

real!(f32, i32);
real!(f64, i64);
