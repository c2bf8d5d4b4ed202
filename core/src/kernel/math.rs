//! Elementary functions of one lane, without branches or calls, so that a loop over lanes becomes vector code.

use std::f64::consts::{FRAC_2_PI, LN_2, LOG2_E};

use super::Real;
use crate::ir::BERNOULLI;

/// ln 2 in two parts. The first is so short that its product with an exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;
const LN_2_TAIL: f64 = -2.121_944_400_546_905_8e-4;

/// π/2 in three parts. The first two are so short that their products with a count of quarter turns are exact.
pub(super) const QUARTER_TURN: [f64; 3] =
    [1.570_796_326_734_125_6, 6.077_100_506_303_966e-11, 2.022_266_248_795_950_6e-21];

/// Stirling's series is used from here on; smaller arguments are first raised by as much.
const STIRLING_FROM: usize = 8;

/// 1/2!, 1/3!, …
pub(super) const EXP_SERIES: [f64; 16] = {
    let mut series = [0.5; 16];
    let mut term = 1;
    while term < series.len() {
        series[term] = series[term - 1] / (term + 2) as f64;
        term += 1;
    }
    series
};

#[inline(always)]
pub fn zip<T: Real, const N: usize>(mut a: [T; N], b: [T; N], function: impl Fn(T, T) -> T) -> [T; N] {
    for lane in 0..N {
        a[lane] = function(a[lane], b[lane]);
    }
    a
}

#[inline(always)]
pub fn map<T: Real, const N: usize>(a: [T; N], function: impl Fn(T) -> T) -> [T; N] {
    zip(
        a,
        a,
        #[inline(always)]
        |a, _| function(a),
    )
}

/// With no early exit, so that it is a vector loop.
#[inline(always)]
pub fn are_finite<T: Real>(numbers: &[T]) -> bool {
    let mut are_finite = true;
    for number in numbers {
        are_finite &= number.abs() < T::of(f64::INFINITY);
    }
    are_finite
}

#[inline(always)]
pub fn select<T: Real>(condition: bool, then: T, otherwise: T) -> T {
    std::hint::select_unpredictable(condition, then, otherwise)
}

#[inline(always)]
pub fn truth<T: Real>(condition: bool) -> T {
    select(condition, T::ONE, T::ZERO)
}

#[inline(always)]
pub fn scale<T: Real>(a: T, b: T) -> T {
    select((a != T::ZERO) & (b != T::ZERO), a * b, T::ZERO)
}

#[inline(always)]
pub fn min<T: Real>(a: T, b: T) -> T {
    select((a <= b) | a.is_nan(), a, b)
}

#[inline(always)]
pub fn max<T: Real>(a: T, b: T) -> T {
    select((a >= b) | a.is_nan(), a, b)
}

/// Σ coefficient(n) xⁿ, over as many terms as an `f32` or an `f64` needs.
#[inline(always)]
fn polynomial<T: Real>(x: T, [single, double]: [usize; 2], coefficient: impl Fn(usize) -> f64) -> T {
    if T::IS_SINGLE {
        return horner(x, [0, 1, single], &coefficient);
    }
    // Four short chains of arithmetic run side by side, where each step of one long one would wait for the last.
    let square = x * x;
    let fourth = square * square;
    let low = horner(fourth, [0, 4, double], &coefficient) + x * horner(fourth, [1, 4, double], &coefficient);
    let high = horner(fourth, [2, 4, double], &coefficient) + x * horner(fourth, [3, 4, double], &coefficient);
    low + square * high
}

/// Σ coefficient(first + stride × n) xⁿ, over the coefficients before `end`.
#[inline(always)]
fn horner<T: Real>(x: T, [first, stride, end]: [usize; 3], coefficient: &impl Fn(usize) -> f64) -> T {
    let last = (end - 1 - first) / stride;
    let mut sum = T::of(coefficient(first + stride * last));
    for n in (0..last).rev() {
        sum = sum * x + T::of(coefficient(first + stride * n));
    }
    sum
}

/// The lowest argument of `exp` whose result is a normal number with a bit to spare.
#[inline(always)]
fn exp_floor<T: Real>() -> T {
    T::of((3.0 - T::MAX_EXPONENT) * LN_2)
}

/// `(r, h)` with exp x = 2h exp r, where h is a power of two and |r| < ½.
#[inline(always)]
pub fn exp_parts<T: Real>(x: T) -> (T, T) {
    let ceiling = T::of((T::MAX_EXPONENT + 0.25) * LN_2);
    let x = select(x < exp_floor(), exp_floor(), x);
    let x = select(x > ceiling, ceiling, x);
    let rounded = x * T::of(LOG2_E) + T::ROUNDER;
    let k = rounded - T::ROUNDER;
    ((x - k * T::of(LN_2_HEAD)) - k * T::of(LN_2_TAIL), rounded.half_power_of_two())
}

/// exp r − 1
#[inline(always)]
pub fn exp_series<T: Real>(r: T) -> T {
    r + r * r * polynomial(r, [6, 12], |n| EXP_SERIES[n])
}

#[inline(always)]
pub fn exp_from_series<T: Real>(x: T, sum: T) -> T {
    select(x < exp_floor(), T::ZERO, (sum + T::ONE) * exp_parts(x).1 * T::of(2.0))
}

#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    exp_from_series(x, exp_series(exp_parts(x).0))
}

#[inline(always)]
pub fn expm1<T: Real>(x: T) -> T {
    let (r, half) = exp_parts(x);
    (exp_series(r) * half + (half - T::of(0.5))) * T::of(2.0)
}

#[inline(always)]
pub fn log<T: Real>(x: T) -> T {
    const BOOST: u32 = 60;
    let is_subnormal = x < T::MIN_POSITIVE;
    let (m, e) = (x * select(is_subnormal, T::of((1_u64 << BOOST) as f64), T::ONE)).split();
    let e = e - select(is_subnormal, T::of(BOOST.into()), T::ZERO);
    let regular = log_from_series(e, log_series(log_ratio(m)));
    let irregular = select(x == T::ZERO, T::of(f64::NEG_INFINITY), T::of(f64::NAN));
    select(x > T::ZERO, select(x < T::of(f64::INFINITY), regular, x), irregular)
}

/// The s for which log m = 2 (s + s³/3 + s⁵/5 + …)
#[inline(always)]
pub fn log_ratio<T: Real>(m: T) -> T {
    (m - T::ONE) / (m + T::ONE)
}

#[inline(always)]
pub fn log_series<T: Real>(s: T) -> T {
    s * polynomial(s * s, [5, 11], |n| 2.0 / (2 * n + 1) as f64)
}

/// log (m × 2^e)
#[inline(always)]
pub fn log_from_series<T: Real>(e: T, log_m: T) -> T {
    e * T::of(LN_2_HEAD) + (log_m + e * T::of(LN_2_TAIL))
}

/// The second term gives back what rounding 1 + x lost.
#[inline(always)]
pub fn log1p<T: Real>(x: T) -> T {
    let sum = T::ONE + x;
    let lost = (x - (sum - T::ONE)) / sum;
    log(sum) + select(lost.is_nan(), T::ZERO, lost)
}

#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let shrunk = expm1(x.abs() * T::of(-2.0));
    let magnitude = -shrunk / (shrunk + T::of(2.0));
    select(x < T::ZERO, -magnitude, magnitude)
}

#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    T::ONE / (T::ONE + exp(-x))
}

#[inline(always)]
pub fn softplus<T: Real>(x: T) -> T {
    max(x, T::ZERO) + log1p(exp(-x.abs()))
}

/// Whether [`sine`] holds for it.
#[inline(always)]
pub fn is_moderate_angle<T: Real>(x: T) -> bool {
    x.abs() <= T::of(1e6)
}

/// sin (x + `quarter_turns` × π/2)
#[inline(always)]
pub fn sine(x: f64, quarter_turns: f64) -> f64 {
    let k = (x * FRAC_2_PI + f64::ROUNDER) - f64::ROUNDER;
    let r = ((x - k * QUARTER_TURN[0]) - k * QUARTER_TURN[1]) - k * QUARTER_TURN[2];
    let z = -(r * r);
    let sin = r + r * z * horner(z, [1, 2, 16], &|n| EXP_SERIES[n]);
    let cos = 1.0 + z * horner(z, [0, 2, 16], &|n| EXP_SERIES[n]);
    let turns = (k + quarter_turns) * 0.25;
    let part = turns - turns.floor();
    let value = select((part == 0.0) | (part == 0.5), sin, cos);
    select(part < 0.5, value, -value)
}

/// `(z, p, p′)` with Γ(x) = Γ(z) / p(x), where z is large enough for Stirling's series.
#[inline(always)]
fn raise<T: Real>(x: T) -> (T, T, T) {
    let (mut product, mut slope) = (x, T::ONE);
    for step in 1..STIRLING_FROM {
        let factor = x + T::of(step as f64);
        (product, slope) = (product * factor, slope * factor + product);
    }
    let shift = T::of(STIRLING_FROM as f64);
    (select(x < shift, x + shift, x), select(x < shift, product, T::ONE), select(x < shift, slope, T::ZERO))
}

/// For finite x ≥ 0.
#[inline(always)]
pub fn lgamma<T: Real>(x: T) -> T {
    const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_7;
    let (z, product, _) = raise(x);
    let inverse = T::ONE / z;
    let series = polynomial(inverse * inverse, [3, 8], |n| BERNOULLI[n] / ((2 * n + 2) * (2 * n + 1)) as f64);
    (z - T::of(0.5)) * log(z) - z + (T::of(HALF_LOG_TAU) + inverse * series) - log(product)
}

/// For finite x ≥ 0.
#[inline(always)]
pub fn digamma<T: Real>(x: T) -> T {
    let (z, product, slope) = raise(x);
    let inverse = T::ONE / z;
    let series = polynomial(inverse * inverse, [3, 8], |n| BERNOULLI[n] / (2 * n + 2) as f64);
    log(z) - inverse * (T::of(0.5) + inverse * series) - slope / product
}

/// For finite x > 0.
#[inline(always)]
pub fn trigamma<T: Real>(x: T) -> T {
    let (z, mut passed) = (x + T::of(2.0 * STIRLING_FROM as f64), T::ZERO);
    for step in (0..2 * STIRLING_FROM).rev() {
        let term = x + T::of(step as f64);
        passed = passed + T::ONE / (term * term);
    }
    let inverse = T::ONE / z;
    let series = polynomial(inverse * inverse, [3, 8], |n| BERNOULLI[n]);
    passed + inverse * (T::ONE + inverse * (T::of(0.5) + inverse * series))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Unary;

    /// Errors are relative to the result, or to `floor` near a function's zeros.
    fn check<T: Real>(op: Unary, function: fn(T) -> T, floor: f64, epsilon: f64) {
        let magnitudes =
            (-3000..1900).map(|step| 1.01_f64.powi(step)).chain([0.0, 1.0, 1e-40, f64::INFINITY, f64::NAN]);
        let positive_only = matches!(op, Unary::Lgamma | Unary::Polygamma(_));
        for x in magnitudes.flat_map(|x| [x, -x]).map(T::of) {
            if positive_only && !(1e-30..f64::INFINITY).contains(&x.widen())
                || matches!(op, Unary::Sin | Unary::Cos) && !is_moderate_angle(x)
            {
                continue;
            }
            let (got, wanted) = (function(x).widen(), T::of(op.apply(x.widen())).widen());
            let tolerance = 4.0 * epsilon * wanted.abs().max(floor) + 8.0 * T::MIN_POSITIVE.widen();
            let agrees = got == wanted
                || got.is_nan() && wanted.is_nan()
                || wanted.is_finite() && (got - wanted).abs() <= tolerance;
            assert!(agrees, "{op:?}({:e}) = {got:e}, not {wanted:e}", x.widen());
        }
    }

    fn check_all<T: Real>(epsilon: f64) {
        check::<T>(Unary::Exp, exp, 0.0, epsilon);
        check::<T>(Unary::Expm1, expm1, 0.0, epsilon);
        check::<T>(Unary::Log, log, 0.0, epsilon);
        check::<T>(Unary::Log1p, log1p, 0.0, epsilon);
        check::<T>(Unary::Tanh, tanh, 0.0, epsilon);
        check::<T>(Unary::Sigmoid, sigmoid, 0.0, epsilon);
        check::<T>(Unary::Softplus, softplus, 0.0, epsilon);
        check::<T>(Unary::Sin, |x| T::of(sine(x.widen(), 0.0)), 0.0, epsilon);
        check::<T>(Unary::Cos, |x| T::of(sine(x.widen(), 1.0)), 0.0, epsilon);
        check::<T>(Unary::Lgamma, lgamma, 20.0, epsilon);
        check::<T>(Unary::Polygamma(0), digamma, 4.0, epsilon);
        check::<T>(Unary::Polygamma(1), trigamma, 0.0, epsilon);
    }

    #[test]
    fn functions_are_within_four_epsilon_of_libm() {
        check_all::<f32>(f32::EPSILON.into());
        check_all::<f64>(f64::EPSILON);
    }
}
