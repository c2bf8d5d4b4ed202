//! The optimisers' steps, on a vector of rows.

use super::Row;
use crate::kernel::math::{self, select};
use crate::kernel::{LANES, Lanes, Real};
use crate::settings::Optimizer;

const MOMENTUM_DECAY: f64 = 0.9;
const VARIANCE_DECAY: f64 = 0.999;
const LOG_MOMENTUM_DECAY: f64 = -0.105_360_515_657_826_3;
const LOG_VARIANCE_DECAY: f64 = -0.001_000_500_333_583_533_5;
const EPSILON: f64 = 1e-8;

/// The four fields of a [`Row`], and then the weights 1 − βᵗ of Adam's momentum and variance.
pub(super) const FIELDS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Update<T> {
    pub optimizer: Optimizer,
    pub rate: T,
    pub bounds: [T; 2],
}

impl<T: Real> Update<T> {
    #[inline(always)]
    pub fn apply(self, fields: [Lanes<T>; FIELDS], sums: Lanes<T>, counts: Lanes<T>) -> [Lanes<T>; FIELDS] {
        let gradient = math::zip(sums, counts, |sum, count| sum / count);
        let mut fields = self.absorb(fields, gradient);
        fields[0] = self.advance(&fields, gradient);
        fields
    }

    /// Takes a gradient into the optimiser's state.
    #[inline(always)]
    pub fn absorb(self, fields: [Lanes<T>; FIELDS], g: Lanes<T>) -> [Lanes<T>; FIELDS] {
        let [value, mut m, mut v, mut t, mut m_weight, mut v_weight] = fields;
        match self.optimizer {
            Optimizer::Sgd => {}
            Optimizer::Momentum => m = math::zip(m, g, |m, g| flush(T::of(MOMENTUM_DECAY) * m + g)),
            Optimizer::Adagrad => v = math::zip(v, g, |v, g| v + g * g),
            Optimizer::Adam => {
                let (m_share, v_share) = (T::of(1.0 - MOMENTUM_DECAY), T::of(1.0 - VARIANCE_DECAY));
                for lane in 0..LANES {
                    m[lane] = flush(T::of(MOMENTUM_DECAY) * m[lane] + m_share * g[lane]);
                    v[lane] = T::of(VARIANCE_DECAY) * v[lane] + v_share * g[lane] * g[lane];
                    t[lane] = t[lane] + T::ONE;
                    m_weight[lane] = T::of(MOMENTUM_DECAY) * m_weight[lane] + m_share;
                    v_weight[lane] = T::of(VARIANCE_DECAY) * v_weight[lane] + v_share;
                }
            }
        }
        [value, m, v, t, m_weight, v_weight]
    }

    /// The values after a step, from the state that has absorbed its gradient.
    #[inline(always)]
    pub fn advance(self, fields: &[Lanes<T>; FIELDS], g: Lanes<T>) -> Lanes<T> {
        let ([mut value, m, v, _, m_weight, v_weight], mut direction) = (*fields, g);
        match self.optimizer {
            Optimizer::Sgd => {}
            Optimizer::Momentum => direction = m,
            Optimizer::Adagrad => direction = math::zip(g, v, |g, v| g / (v.sqrt() + T::of(EPSILON))),
            Optimizer::Adam => {
                for lane in 0..LANES {
                    direction[lane] = adam_direction(m[lane], v[lane], [m_weight[lane], v_weight[lane]]);
                }
            }
        }
        let [low, high] = self.bounds;
        for lane in 0..LANES {
            // A NaN stays, so that it is found.
            let moved = value[lane] - self.rate * direction[lane];
            let raised = select(moved < low, low, moved);
            value[lane] = select(raised > high, high, raised);
        }
        value
    }
}

/// A merge averages step counts, so they need not be whole.
#[inline(always)]
pub(super) fn weights<T: Real, const N: usize>(steps: [T; N]) -> [[T; N]; 2] {
    [weight(steps, LOG_MOMENTUM_DECAY), weight(steps, LOG_VARIANCE_DECAY)]
}

#[inline(always)]
fn weight<T: Real, const N: usize>(mut lanes: [T; N], log_decay: f64) -> [T; N] {
    if !T::IS_SINGLE {
        // From here on the weight is 1, and the exponential would go on to be subnormal.
        let least = T::of(-40.0);
        for lane in &mut lanes {
            let exponent = *lane * T::of(log_decay);
            *lane = -math::expm1(select(exponent < least, least, exponent));
        }
        return lanes;
    }
    // Five digits are plenty for the length of a step, and take half the work. A short series gives the weight w of a
    // sixteenth of the steps, and twice as many have w (2 − w).
    for lane in &mut lanes {
        let x = *lane * T::of(-log_decay / 16.0);
        let x = select(x < T::ONE, x, T::ONE);
        *lane = x + x * x * (T::of(-0.5) + x * (T::of(1.0 / 6.0) - x * T::of(1.0 / 24.0)));
    }
    for _ in 0..4 {
        lanes = math::zip(lanes, [T::of(2.0); N], |w, two| w * (two - w));
    }
    lanes
}

#[inline(always)]
fn adam_direction<T: Real>(m: T, v: T, [m_weight, v_weight]: [T; 2]) -> T {
    m / (m_weight * ((v / v_weight).sqrt() + T::of(EPSILON)))
}

/// Momentum that only decays would become subnormal, which some CPUs compute with a hundred times more slowly.
#[inline(always)]
fn flush<T: Real>(momentum: T) -> T {
    select(momentum.abs() < T::MIN_POSITIVE * T::of(1024.0), T::ZERO, momentum)
}

/// Whether Adam's last step moved a row nearly as far as it can.
pub fn is_at_full_speed([_, momentum, variance, steps]: Row<f64>) -> bool {
    adam_direction(momentum, variance, weights([steps]).map(|[weight]| weight)).abs() > 0.8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_precision_weights_have_five_digits() {
        for steps in (0..400).map(|power| 1.03_f32.powi(power) - 1.0) {
            for ([found], decay) in weights([steps]).into_iter().zip([MOMENTUM_DECAY, VARIANCE_DECAY]) {
                let exact = 1.0 - decay.powf(steps.into());
                assert!((f64::from(found) - exact).abs() <= 4e-6 * exact, "{found} for {exact} after {steps} steps");
            }
        }
    }
}
