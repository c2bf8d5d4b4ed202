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
        let [mut value, mut m, mut v, mut t, mut m_weight, mut v_weight] = fields;
        let g = math::zip(sums, counts, |sum, count| sum / count);
        let mut direction = g;
        match self.optimizer {
            Optimizer::Sgd => {}
            Optimizer::Momentum => {
                m = math::zip(m, g, |m, g| flush(T::of(MOMENTUM_DECAY) * m + g));
                direction = m;
            }
            Optimizer::Adagrad => {
                v = math::zip(v, g, |v, g| v + g * g);
                direction = math::zip(g, v, |g, v| g / (v.sqrt() + T::of(EPSILON)));
            }
            Optimizer::Adam => {
                let (m_share, v_share) = (T::of(1.0 - MOMENTUM_DECAY), T::of(1.0 - VARIANCE_DECAY));
                for lane in 0..LANES {
                    m[lane] = flush(T::of(MOMENTUM_DECAY) * m[lane] + m_share * g[lane]);
                    v[lane] = T::of(VARIANCE_DECAY) * v[lane] + v_share * g[lane] * g[lane];
                    t[lane] = t[lane] + T::ONE;
                    m_weight[lane] = T::of(MOMENTUM_DECAY) * m_weight[lane] + m_share;
                    v_weight[lane] = T::of(VARIANCE_DECAY) * v_weight[lane] + v_share;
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
        [value, m, v, t, m_weight, v_weight]
    }
}

/// A merge averages step counts, so t need not be whole.
#[inline(always)]
pub(super) fn weights<T: Real>(t: T) -> [T; 2] {
    [weight(t * T::of(LOG_MOMENTUM_DECAY)), weight(t * T::of(LOG_VARIANCE_DECAY))]
}

#[inline(always)]
fn weight<T: Real>(exponent: T) -> T {
    // From here on the weight is 1 in either precision, and the exponential would go on to be subnormal.
    let least = T::of(-40.0);
    -math::expm1(select(exponent < least, least, exponent))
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
    adam_direction(momentum, variance, weights(steps)).abs() > 0.8
}
