//! The special functions that `libm` lacks.

use statrs::function::{erf, gamma};

/// The Bernoulli numbers B₂, B₄, …, for Stirling's series and its derivatives.
pub(crate) const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// ψ⁽ⁿ⁾(x): the recurrence carries x up to where the asymptotic series is exact.
pub fn polygamma(order: u8, x: f64) -> f64 {
    const LONGEST_RECURRENCE: f64 = 1e6;
    // Every unknown target comes here as NaN, and must not pay for the series.
    if x.is_nan() || x < -LONGEST_RECURRENCE {
        return f64::NAN;
    }
    let n = f64::from(order);
    let factorial = |k: f64| libm::tgamma(k + 1.0);
    let steps = (12.0 + n - x).ceil().max(0.0);
    let far = x + steps;
    // The largest terms come last, so that they do not swallow the others.
    let mut sum = 0.0;
    for (term, bernoulli) in BERNOULLI.iter().enumerate().rev() {
        let k = (2 * term + 2) as f64;
        sum += bernoulli * factorial(k + n - 1.0) / (factorial(k) * libm::pow(far, k + n));
    }
    sum += factorial(n) / (2.0 * libm::pow(far, n + 1.0));
    sum += if order == 0 { -libm::log(far) } else { factorial(n - 1.0) / libm::pow(far, n) };
    for step in (0..steps as u32).rev() {
        sum += factorial(n) / libm::pow(x + f64::from(step), n + 1.0);
    }
    if order.is_multiple_of(2) { -sum } else { sum }
}

pub fn probit(level: f64) -> f64 {
    if (0.0..=1.0).contains(&level) { -std::f64::consts::SQRT_2 * erf::erfc_inv(2.0 * level) } else { f64::NAN }
}

/// The least count whose cumulative probability is at least `level`. The variance is `dispersion × mean`.
pub fn count_quantile(mean: f64, dispersion: f64, level: f64) -> f64 {
    const LARGEST_COUNT: f64 = 1e15;
    let in_range = |x: f64, low: f64, high: f64| (low..high).contains(&x);
    if !(in_range(mean, 0.0, LARGEST_COUNT) && in_range(dispersion, 1.0, LARGEST_COUNT) && in_range(level, 0.0, 1.0)) {
        return f64::NAN;
    }
    if mean == 0.0 {
        return 0.0;
    }
    let covers = |count: f64| count >= 0.0 && count_cdf(mean, dispersion, count) >= level;
    // Gallop out from the normal approximation until low < quantile ≤ high, then bisect.
    let guess = (mean + probit(level) * (mean * dispersion).sqrt()).max(0.0).floor();
    let (mut low, mut high, mut stride) = (guess - 1.0, guess, 1.0);
    while covers(low) {
        (low, high, stride) = ((low - stride).max(-1.0), low, 2.0 * stride);
    }
    while !covers(high) && high < 4.0 * LARGEST_COUNT {
        (low, high, stride) = (high, high + stride, 2.0 * stride);
    }
    while high - low > 1.0 {
        let middle = ((low + high) / 2.0).floor();
        if covers(middle) { high = middle } else { low = middle }
    }
    high
}

fn count_cdf(mean: f64, dispersion: f64, count: f64) -> f64 {
    if dispersion < 1.0 + 1e-7 {
        gamma::gamma_ur(count + 1.0, mean)
    } else {
        incomplete_beta(mean / (dispersion - 1.0), count + 1.0, 1.0 / dispersion)
    }
}

/// Iₓ(a, b) by Lentz's method. `statrs` stops after 140 terms, which is too few for large counts.
fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    let mirrored = x > (a + 1.0) / (a + b + 2.0);
    let (a, b, x) = if mirrored { (b, a, 1.0 - x) } else { (a, b, x) };
    let log_beta = libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
    let front = libm::exp(a * libm::log(x) + b * libm::log1p(-x) - log_beta) / a;
    let nonzero = |value: f64| if value == 0.0 { 1e-300 } else { value };
    let (mut fraction, mut c, mut d) = (1.0, 1.0, 0.0);
    for term in 1..1_000_000 {
        let m = f64::from(term / 2);
        let numerator = if term % 2 == 0 {
            m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m))
        } else {
            -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0))
        };
        d = 1.0 / nonzero(1.0 + numerator * d);
        c = nonzero(1.0 + numerator / c);
        fraction *= c * d;
        if (c * d - 1.0).abs() < 1e-14 {
            break;
        }
    }
    if mirrored { 1.0 - front / fraction } else { front / fraction }
}

/// One of 2²³ evenly spaced numbers between 0 and 1, chosen by the bits of the operands.
pub(super) fn hash(operands: [f64; 3]) -> f64 {
    use rand::{RngCore, SeedableRng};
    const STEPS: u64 = 1 << 23;
    let mix = |state: u64, operand: f64| rand_xoshiro::SplitMix64::seed_from_u64(state ^ operand.to_bits()).next_u64();
    ((operands.into_iter().fold(0, mix) % STEPS) as f64 + 0.5) / STEPS as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polygamma_has_its_known_values() {
        for x in [-2.5, 0.01, 1.0, 7.3, 1e4] {
            assert!((polygamma(0, x) - gamma::digamma(x)).abs() < 1e-10, "at {x}");
        }
        assert!((polygamma(0, 0.107_649_563_379_171_8) + 9.702_246_311_350_305).abs() < 2e-15);
        assert!((polygamma(1, 1.0) - std::f64::consts::PI.powi(2) / 6.0).abs() < 1e-14);
        assert!((polygamma(2, 1.0) + 2.0 * 1.202_056_903_159_594).abs() < 1e-13);
    }

    #[test]
    fn count_quantiles_agree_with_summed_probabilities() {
        for (mean, dispersion) in
            [(0.05, 1.0), (3.2, 1.0), (900.0, 1.0), (0.4, 6.0), (12.0, 1.5), (2e5, 2.0), (9e3, 4e3)]
        {
            let log_probability = |k: f64| {
                if dispersion == 1.0 {
                    return k * f64::ln(mean) - mean - libm::lgamma(k + 1.0);
                }
                let r = mean / (dispersion - 1.0);
                libm::lgamma(k + r) - libm::lgamma(r) - libm::lgamma(k + 1.0) - r * f64::ln(dispersion)
                    + k * f64::ln(1.0 - 1.0 / dispersion)
            };
            for level in [0.01, 0.45, 0.9, 0.999] {
                let mut total = 0.0;
                let summed = (0..).map(f64::from).find(|&k| {
                    total += log_probability(k).exp();
                    total >= level
                });
                assert_eq!(Some(count_quantile(mean, dispersion, level)), summed, "{mean} {dispersion} {level}");
            }
        }
    }
}
