//! A shard's own copy of a parameter, and how a step visits the rows that a batch reached.

use super::Reached;
use super::optimizer::{FIELDS, Step, weights};
use super::transfer::{block_stride, is_wide};
use crate::kernel::math::select;
use crate::kernel::{LANES, Lanes, Real};
use crate::settings::Optimizer;

/// With one row in this many reached, stepping all costs less than moving the reached ones to and from their places.
const DENSE_FROM_ONE_IN: usize = 8;

/// Blocks of `width` rows, [`block_stride`] apart, and padded to whole vectors.
pub(super) struct LocalParameters<T> {
    pub width: usize,
    blocks: usize,
    /// The values come first.
    pub fields: [Vec<T>; FIELDS],
    /// Whether the last two of them are up to date.
    has_weights: bool,
    /// Zero between steps.
    pub gradient: Vec<T>,
    /// For each row, how many observations reach it. Zero between steps.
    counts: Vec<T>,
    /// Room for the fields, gradients and counts of the rows of one step.
    packed: Vec<[Lanes<T>; FIELDS + 2]>,
}

impl<T: Real> LocalParameters<T> {
    pub fn new(blocks: usize, width: usize) -> Self {
        let zeros = || vec![T::ZERO; ((blocks + 1) * block_stride(width)).next_multiple_of(LANES)];
        Self {
            width,
            blocks,
            fields: std::array::from_fn(|_| zeros()),
            has_weights: false,
            gradient: zeros(),
            counts: zeros(),
            packed: Vec::new(),
        }
    }

    /// Those of each block, and of the spare.
    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.fields[0][..(self.blocks + 1) * block_stride(self.width)]
    }

    /// The places of the rows of some blocks.
    pub fn rows<'a>(&self, blocks: &'a [u32]) -> impl Iterator<Item = usize> + use<'a, T> {
        let (width, stride) = (self.width, block_stride(self.width));
        blocks.iter().flat_map(move |&block| (0..width).map(move |row| block as usize * stride + row))
    }

    /// Steps each reached block along its gradient, divided by its count.
    #[inline(always)]
    pub fn step(&mut self, step: Step<T>, reached: &Reached) {
        let is_dense = self.gradient.len() <= (reached.blocks.len() * self.width * DENSE_FROM_ONE_IN).max(LANES);
        if !is_dense && !is_wide(self.width) {
            return self.step_sparse(step, reached);
        }
        if step.optimizer == Optimizer::Adam && !self.has_weights {
            // Steps then keep them up to date, which spares two exponentials.
            let [.., steps, momentum_weights, variance_weights] = &mut self.fields;
            weigh(steps, momentum_weights, variance_weights);
            self.has_weights = true;
        }
        if is_wide(self.width) { self.step_wide(step, reached) } else { self.step_dense(step, reached) }
    }

    #[inline(always)]
    fn step_wide(&mut self, step: Step<T>, reached: &Reached) {
        let (vectors, mut rows) = (block_stride(self.width) / LANES, Vectors::of(&mut self.fields, &mut self.gradient));
        for (&block, &count) in reached.blocks.iter().zip(&reached.counts) {
            for at in block as usize * vectors..(block as usize + 1) * vectors {
                let (fields, sums) = rows.take(at);
                rows.put(at, step.apply(fields, sums, [T::of(count.into()); LANES]));
            }
        }
    }

    /// Every row is stepped, and those that were not reached keep their old fields.
    #[inline(always)]
    fn step_dense(&mut self, step: Step<T>, reached: &Reached) {
        for row in 0..self.width {
            for (&block, &count) in reached.blocks.iter().zip(&reached.counts) {
                self.counts[block as usize * self.width + row] = T::of(count.into());
            }
        }
        let mut rows = Vectors::of(&mut self.fields, &mut self.gradient);
        for (at, counts) in self.counts.as_chunks_mut().0.iter_mut().enumerate() {
            let ((old, sums), counts) = (rows.take(at), std::mem::replace(counts, [T::ZERO; LANES]));
            let mut new = step.apply(old, sums, counts);
            for (new, old) in new.iter_mut().zip(&old) {
                for lane in 0..LANES {
                    new[lane] = select(counts[lane] > T::ZERO, new[lane], old[lane]);
                }
            }
            rows.put(at, new);
        }
    }

    /// Rows are copied side by side, all stepped, and copied back, so that no vector waits for the one before. Here
    /// the weights are quicker to derive than to fetch.
    #[inline(always)]
    fn step_sparse(&mut self, step: Step<T>, reached: &Reached) {
        let (len, width) = (self.gradient.len(), self.width);
        let [values, momenta, variances, steps, ..] = &mut self.fields;
        let (gradients, mut columns) =
            (&mut self.gradient[..], [values, momenta, variances, steps].map(|fields| &mut fields[..len]));
        self.has_weights = false;
        let vectors = reached.blocks.len().div_ceil(LANES);
        self.packed.resize(self.packed.len().max(vectors), [[T::ONE; LANES]; FIELDS + 2]);
        let packed = &mut self.packed[..vectors];
        for row in 0..width {
            for ((blocks, counts), [fields @ .., sums, divisors]) in
                reached.blocks.chunks(LANES).zip(reached.counts.chunks(LANES)).zip(&mut *packed)
            {
                for (lane, (&block, &count)) in (0..LANES).zip(blocks.iter().zip(counts)) {
                    let at = block as usize * width + row;
                    (sums[lane], divisors[lane]) = (std::mem::take(&mut gradients[at]), T::of(count.into()));
                    for (field, column) in fields.iter_mut().zip(&columns) {
                        field[lane] = column[at];
                    }
                }
            }
            for [fields @ .., sums, divisors] in &mut *packed {
                if step.optimizer == Optimizer::Adam {
                    let [.., steps, momentum_weights, variance_weights] = fields;
                    weigh(steps, momentum_weights, variance_weights);
                }
                *fields = step.apply(*fields, *sums, *divisors);
            }
            for (blocks, [fields @ .., _, _]) in reached.blocks.chunks(LANES).zip(&*packed) {
                for (lane, &block) in (0..LANES).zip(blocks) {
                    for (field, column) in fields.iter().zip(&mut columns) {
                        column[block as usize * width + row] = field[lane];
                    }
                }
            }
        }
    }
}

/// Derives Adam's weights from the step counts.
#[inline(always)]
fn weigh<T: Real>(steps: &[T], momentum_weights: &mut [T], variance_weights: &mut [T]) {
    for ((&t, momentum), variance) in steps.iter().zip(momentum_weights).zip(variance_weights) {
        [*momentum, *variance] = weights(t);
    }
}

/// Local parameters, a vector of rows at a time.
struct Vectors<'a, T> {
    fields: [&'a mut [Lanes<T>]; FIELDS],
    gradient: &'a mut [Lanes<T>],
}

impl<'a, T: Real> Vectors<'a, T> {
    #[inline(always)]
    fn of(fields: &'a mut [Vec<T>; FIELDS], gradient: &'a mut [T]) -> Self {
        let gradient = gradient.as_chunks_mut().0;
        Self { fields: fields.each_mut().map(|fields| &mut fields.as_chunks_mut().0[..gradient.len()]), gradient }
    }

    /// The fields, and the gradient, which is left zero.
    #[inline(always)]
    fn take(&mut self, at: usize) -> ([Lanes<T>; FIELDS], Lanes<T>) {
        let mut fields = [[T::ZERO; LANES]; FIELDS];
        for (field, column) in fields.iter_mut().zip(&self.fields) {
            *field = column[at];
        }
        (fields, std::mem::replace(&mut self.gradient[at], [T::ZERO; LANES]))
    }

    #[inline(always)]
    fn put(&mut self, at: usize, fields: [Lanes<T>; FIELDS]) {
        for (field, column) in fields.iter().zip(&mut self.fields) {
            column[at] = *field;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_steps_agree_in_any_turn_and_leave_other_rows_alone() {
        let step = Step { optimizer: Optimizer::Adam, rate: 0.1_f64, bounds: [-0.35, 9.0] };
        // Block 3 has rows 6 and 7. Reaching many others too makes a step dense.
        for others in [[0, 0, 0, 0], [20, 20, 20, 20], [20, 0, 20, 0], [0, 20, 20, 0]] {
            let mut local = LocalParameters::new(40, 2);
            for others in others {
                let blocks = Vec::from_iter((20..20 + others).chain([3]));
                for row in local.rows(&blocks) {
                    local.gradient[row] = row as f64 - 6.5;
                }
                local.step(step, &Reached { counts: vec![2; blocks.len()], blocks });
                assert_eq!(local.has_weights, others > 0);
                assert!(local.gradient.iter().all(|&sum| sum == 0.0));
            }
            let [values, _, _, steps, ..] = local.fields;
            assert!((values[6] - 0.4).abs() < 1e-7 && values[7] == -0.35 && values[8] == 0.0);
            assert_eq!([steps[6], steps[8]], [4.0, 0.0]);
        }
    }
}
