//! A shard's working copy of a parameter, and the optimisers' steps on it.

use super::transfer::{block_stride, is_wide};
use super::{Cells, Reached, Trained};
use crate::kernel::math::{self, select};
use crate::kernel::{LANES, Lanes, Real};
use crate::settings::Optimizer;

const MOMENTUM_DECAY: f64 = 0.9;
const VARIANCE_DECAY: f64 = 0.999;
const LOG_MOMENTUM_DECAY: f64 = -0.105_360_515_657_826_3;
const LOG_VARIANCE_DECAY: f64 = -0.001_000_500_333_583_533_5;
const EPSILON: f64 = 1e-8;

/// Blocks of `width` rows, [`block_stride`] apart.
pub(super) struct Working<T> {
    pub width: usize,
    /// As in [`Cells`]: value, momentum, variance and steps.
    pub cells: [Vec<T>; 4],
    /// Zero between steps.
    pub gradient: Vec<T>,
    /// Room for the cells, gradients and counts of the rows of one step.
    packed: Vec<[Lanes<T>; 6]>,
}

#[derive(Clone, Copy)]
pub(super) struct Step<T> {
    pub optimizer: Optimizer,
    pub rate: T,
    pub bounds: [T; 2],
}

impl<T: Real> Working<T> {
    pub fn new(blocks: usize, width: usize) -> Self {
        let zeros = || vec![T::ZERO; (blocks + 1) * block_stride(width)];
        Self { width, cells: std::array::from_fn(|_| zeros()), gradient: zeros(), packed: Vec::new() }
    }

    /// The places of the rows of some blocks.
    pub fn rows<'a>(&self, blocks: &'a [u32]) -> impl Iterator<Item = usize> + use<'a, T> {
        let (width, stride) = (self.width, block_stride(self.width));
        blocks.iter().flat_map(move |&block| (0..width).map(move |row| block as usize * stride + row))
    }

    /// Steps each reached block along its gradient, divided by its count.
    #[inline(always)]
    pub fn step(&mut self, step: Step<T>, reached: &Reached) {
        if is_wide(self.width) { self.step_wide(step, reached) } else { self.step_narrow(step, reached) }
    }

    #[inline(always)]
    fn step_wide(&mut self, step: Step<T>, reached: &Reached) {
        let vectors = block_stride(self.width) / LANES;
        let gradients = self.gradient.as_chunks_mut::<LANES>().0;
        let [values, momenta, variances, steps] = self.cells.each_mut().map(|cells| cells.as_chunks_mut::<LANES>().0);
        for (&block, &count) in reached.blocks.iter().zip(&reached.counts) {
            for at in block as usize * vectors..(block as usize + 1) * vectors {
                let sums = std::mem::replace(&mut gradients[at], [T::ZERO; LANES]);
                let cells = [values[at], momenta[at], variances[at], steps[at]];
                [values[at], momenta[at], variances[at], steps[at]] =
                    step.apply(cells, sums, [T::of(count.into()); LANES]);
            }
        }
    }

    /// Rows are copied side by side, all stepped, and copied back, so that no vector waits for the one before.
    #[inline(always)]
    fn step_narrow(&mut self, step: Step<T>, reached: &Reached) {
        let (len, width) = (self.gradient.len(), self.width);
        let (gradients, [values, momenta, variances, steps]) =
            (&mut self.gradient[..], self.cells.each_mut().map(|cells| &mut cells[..len]));
        let vectors = reached.blocks.len().div_ceil(LANES);
        self.packed.resize(self.packed.len().max(vectors), [[T::ONE; LANES]; 6]);
        let packed = &mut self.packed[..vectors];
        for row in 0..width {
            for ((blocks, counts), [value, m, v, t, sums, divisors]) in
                reached.blocks.chunks(LANES).zip(reached.counts.chunks(LANES)).zip(&mut *packed)
            {
                for (lane, (&block, &count)) in (0..LANES).zip(blocks.iter().zip(counts)) {
                    let at = block as usize * width + row;
                    (sums[lane], divisors[lane]) = (std::mem::take(&mut gradients[at]), T::of(count.into()));
                    [value[lane], m[lane], v[lane], t[lane]] = [values[at], momenta[at], variances[at], steps[at]];
                }
            }
            for [value, m, v, t, sums, divisors] in &mut *packed {
                [*value, *m, *v, *t] = step.apply([*value, *m, *v, *t], *sums, *divisors);
            }
            for (blocks, [value, m, v, t, ..]) in reached.blocks.chunks(LANES).zip(&*packed) {
                for (lane, &block) in (0..LANES).zip(blocks) {
                    let at = block as usize * width + row;
                    [values[at], momenta[at], variances[at], steps[at]] = [value[lane], m[lane], v[lane], t[lane]];
                }
            }
        }
    }
}

impl<T: Real> Step<T> {
    #[inline(always)]
    fn apply(self, [mut value, mut m, mut v, mut t]: [Lanes<T>; 4], sums: Lanes<T>, counts: Lanes<T>) -> [Lanes<T>; 4] {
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
                for lane in 0..LANES {
                    m[lane] = flush(T::of(MOMENTUM_DECAY) * m[lane] + T::of(1.0 - MOMENTUM_DECAY) * g[lane]);
                    v[lane] = T::of(VARIANCE_DECAY) * v[lane] + T::of(1.0 - VARIANCE_DECAY) * g[lane] * g[lane];
                    t[lane] = t[lane] + T::ONE;
                    direction[lane] = adam_direction(m[lane], v[lane], t[lane]);
                }
            }
        }
        let [low, high] = self.bounds;
        for lane in 0..LANES {
            // A NaN stays, so that it is found.
            let moved = value[lane] - self.rate * direction[lane];
            value[lane] = select(moved < low, low, select(moved > high, high, moved));
        }
        [value, m, v, t]
    }
}

/// A merge averages step counts, so t need not be whole.
#[inline(always)]
fn adam_direction<T: Real>(m: T, v: T, t: T) -> T {
    let (m_weight, v_weight) =
        (-math::expm1(t * T::of(LOG_MOMENTUM_DECAY)), -math::expm1(t * T::of(LOG_VARIANCE_DECAY)));
    m / (m_weight * ((v / v_weight).sqrt() + T::of(EPSILON)))
}

/// Momentum that only decays would become subnormal, which some CPUs compute with a hundred times more slowly.
#[inline(always)]
fn flush<T: Real>(momentum: T) -> T {
    select(momentum.abs() < T::MIN_POSITIVE * T::of(1024.0), T::ZERO, momentum)
}

impl Cells {
    /// How many rows Adam was still moving at nearly its full speed, and how many it has moved at all.
    pub fn still_moving(&self, trained: &Trained) -> (usize, usize) {
        let stepped = (0..self.value.len()).filter(|&row| self.steps[row] > 0.0);
        let is_moving = |&row: &usize| {
            let is_free = trained.low < self.value[row] && self.value[row] < trained.high;
            is_free && adam_direction(self.momentum[row], self.variance[row], self.steps[row]).abs() > 0.8
        };
        (stepped.clone().filter(is_moving).count(), stepped.count())
    }
}
