//! `exp` and `log` as a reduction to a small range, a series there, and the way back.
//!
//! The whole is so long a chain of arithmetic that a CPU overlaps few vectors of it. A loop for each stage takes 30% less time.

use super::Real;
use super::math::{self, map, zip};

pub(super) trait Stages: 'static {
    fn reduce<T: Real, const N: usize>(x: [T; N]) -> [T; N];
    fn series<T: Real, const N: usize>(reduced: [T; N]) -> [T; N];
    fn restore<T: Real, const N: usize>(x: [T; N], sum: [T; N]) -> [T; N];

    #[inline(always)]
    fn whole<T: Real, const N: usize>(x: [T; N]) -> [T; N] {
        Self::restore(x, Self::series(Self::reduce(x)))
    }
}

pub(super) struct Exp;

impl Stages for Exp {
    #[inline(always)]
    fn reduce<T: Real, const N: usize>(x: [T; N]) -> [T; N] {
        map(x, |x| math::exp_parts(x).0)
    }

    #[inline(always)]
    fn series<T: Real, const N: usize>(reduced: [T; N]) -> [T; N] {
        map(reduced, math::exp_series)
    }

    #[inline(always)]
    fn restore<T: Real, const N: usize>(x: [T; N], sum: [T; N]) -> [T; N] {
        zip(x, sum, math::exp_from_series)
    }
}

pub(super) struct Log;

impl Stages for Log {
    #[inline(always)]
    fn reduce<T: Real, const N: usize>(x: [T; N]) -> [T; N] {
        map(x, |x| math::log_ratio(x.split().0))
    }

    #[inline(always)]
    fn series<T: Real, const N: usize>(reduced: [T; N]) -> [T; N] {
        map(reduced, math::log_series)
    }

    /// The checks for zeros, infinities and subnormals take as long as the rest, and are seldom needed.
    #[inline(always)]
    fn restore<T: Real, const N: usize>(mut x: [T; N], sum: [T; N]) -> [T; N] {
        if T::are_normal(&x) {
            return zip(x, sum, |x, sum| math::log_from_series(x.split().1, sum));
        }
        for lane in &mut x {
            *lane = math::log(*lane);
        }
        x
    }
}
