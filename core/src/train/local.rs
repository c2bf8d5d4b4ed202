//! A shard's own copy of a parameter, and how a step visits the rows that a batch reached.

use super::optimizer::{FIELDS, Update, weights};
use super::transfer::{gather, scatter, scatter_ragged};
use super::{Reached, Row, block_stride, is_wide};
use crate::kernel::math::{self, select};
use crate::kernel::{LANES, Lanes, Real, Simd, end_vector, prefetch};
use crate::settings::Optimizer;

/// Blocks of `width` rows, [`block_stride`] apart, then a spare block, and padded to whole vectors.
pub(super) struct LocalParameters<T> {
    width: usize,
    blocks: usize,
    /// The values come first, and are all that the finish has.
    fields: [Vec<T>; FIELDS],
    /// For each row, how many observations reach it. Zero between steps.
    counts: Vec<T>,
    /// Zero between steps.
    pub gradient: Vec<T>,
    /// Present where a step takes few rows of many. The other fields then have only the blocks of the current batch.
    sparse: Option<SparseRows<T>>,
}

/// Each row is read once and written once in a step, with all of its state. All other work is on a compact copy.
///
/// Of wide blocks the copy has only the values, so that it fits in the cache, and the step copies a few blocks at a time.
struct SparseRows<T> {
    /// Those of the round, and then one of zeros.
    rows: Vec<Row<T>>,
    /// The place of each row of the copy.
    places: Vec<u32>,
    /// Those of a few wide blocks.
    fields: [Vec<T>; FIELDS],
}

impl<T: Real> LocalParameters<T> {
    /// For a round.
    #[inline(always)]
    pub fn of_rows(mut rows: Vec<Row<T>>, width: usize, is_sparse: bool) -> Self {
        if is_sparse {
            rows.push([T::ZERO; 4]);
            return Self {
                sparse: Some(SparseRows { rows, places: Vec::new(), fields: Default::default() }),
                ..Self::empty(0, width)
            };
        }
        let mut local = Self::empty(rows.len() / width, width);
        let zeros = || vec![T::ZERO; local.gradient.len()];
        (local.fields, local.counts) = (std::array::from_fn(|_| zeros()), zeros());
        for (place, row) in local.places().zip(&rows) {
            local.fields.iter_mut().zip(row).for_each(|(field, &number)| field[place] = number);
        }
        // Steps then keep Adam's weights up to date, which spares two exponentials.
        let [.., steps, momentum_weights, variance_weights] = &mut local.fields;
        weigh(steps, momentum_weights, variance_weights);
        local
    }

    /// For a pass of the finish, which takes no step.
    pub fn of_values(values: impl ExactSizeIterator<Item = T>, width: usize) -> Self {
        let mut local = Self::empty(values.len() / width, width);
        local.fields[0] = vec![T::ZERO; local.gradient.len()];
        local.places().zip(values).for_each(|(place, value)| local.fields[0][place] = value);
        local
    }

    fn empty(blocks: usize, width: usize) -> Self {
        let gradient = vec![T::ZERO; padded_len(blocks, width)];
        Self { width, blocks, fields: Default::default(), counts: Vec::new(), gradient, sparse: None }
    }

    pub fn into_rows(mut self) -> Vec<Row<T>> {
        if let Some(SparseRows { mut rows, .. }) = self.sparse.take() {
            rows.pop();
            return rows;
        }
        self.places().map(|place| std::array::from_fn(|field| self.fields[field][place])).collect()
    }

    pub fn into_gradient(mut self) -> Vec<T> {
        if is_wide(self.width) {
            return self.places().map(|place| self.gradient[place]).collect();
        }
        self.gradient.truncate(self.blocks * self.width);
        self.gradient
    }

    fn places(&self) -> impl Iterator<Item = usize> + use<T> {
        let (width, stride) = (self.width, block_stride(self.width));
        (0..self.blocks).flat_map(move |block| block * stride..block * stride + width)
    }

    /// The places of the rows that the current batch has `reached`.
    pub fn rows<'a>(&self, reached: &'a Reached) -> impl Iterator<Item = usize> + use<'a, T> {
        let (width, stride, is_sparse) = (self.width, block_stride(self.width), self.sparse.is_some());
        let block = move |(place, &block): (usize, &u32)| if is_sparse { place } else { block as usize };
        reached.blocks.iter().enumerate().map(block).flat_map(move |block| block * stride..block * stride + width)
    }

    /// Readies the rows that a batch has `reached`.
    #[inline(always)]
    pub fn begin(&mut self, simd: Simd, reached: &Reached) {
        let Some(SparseRows { rows, places, .. }) = &mut self.sparse else { return };
        let (width, len) = (self.width, padded_len(reached.blocks.len(), self.width));
        self.blocks = reached.blocks.len();
        if is_wide(width) {
            self.gradient.resize(len, T::ZERO);
            self.fields[0].resize(len, T::ZERO);
            return copy_values(rows, width, &reached.blocks, &mut self.fields[0]);
        }
        places.clear();
        let counts = reached.counts.iter().map(|count| T::of(count.cast_signed().into()));
        if width == 1 {
            places.extend_from_slice(&reached.blocks);
            self.counts.resize(self.blocks, T::ONE);
            for (divisor, count) in self.counts.iter_mut().zip(counts) {
                *divisor = count;
            }
        } else {
            places.extend(reached.blocks.iter().flat_map(|block| block * width as u32..(block + 1) * width as u32));
            self.counts.clear();
            self.counts.extend(counts.flat_map(|count| std::iter::repeat_n(count, width)));
        }
        places.resize(len, rows.len() as u32 - 1);
        self.counts.resize(len, T::ONE);
        for numbers in self.fields.iter_mut().chain([&mut self.gradient]) {
            numbers.resize(len, T::ZERO);
        }
        let [a, b, c, d, ..] = &mut self.fields;
        simd.gather_fields(rows, places, [a, b, c, d]);
    }

    /// The values that all observations load, of a parameter that has no others.
    pub fn first_block(&self) -> &[T] {
        &self.fields[0][..self.width]
    }

    /// Fills each lane with the values of the block that its slot names.
    #[inline(always)]
    pub fn gather(&self, simd: Simd, slots: &[Lanes<u32>], into: &mut [Lanes<T>]) {
        gather(simd, &self.fields[0][..(self.blocks + 1) * block_stride(self.width)], self.width, slots, into);
    }

    /// Adds each lane to the gradient of the block that its slot names.
    #[inline(always)]
    pub fn scatter(&mut self, simd: Simd, slots: &[Lanes<u32>], reached: &Reached, from: &[Lanes<T>]) {
        let reached = self.sparse.is_none().then_some(&reached.blocks[..]);
        scatter(simd, &mut self.gradient, self.width, slots, reached, from);
    }

    /// As [`Self::scatter`], for a ragged lookup in so many `groups`.
    #[inline(always)]
    pub fn scatter_ragged(&mut self, slots: &[Lanes<u32>], groups: usize, from: &[Lanes<T>]) {
        scatter_ragged(&mut self.gradient[..self.blocks], slots, slots.len() / groups, from);
    }

    /// Steps each reached block along its gradient, divided by its count. A sparse step also prefetches some of
    /// `upcoming`, and leaves the rest.
    #[inline(always)]
    pub fn step(&mut self, simd: Simd, update: Update<T>, reached: &Reached, upcoming: &mut &[u64]) {
        match update.optimizer {
            // As a constant, the default leaves no branch in its loops.
            Optimizer::Adam => self.step_by(simd, Update { optimizer: Optimizer::Adam, ..update }, reached, upcoming),
            _ => self.step_by(simd, update, reached, upcoming),
        }
    }

    #[inline(always)]
    fn step_by(&mut self, simd: Simd, update: Update<T>, reached: &Reached, upcoming: &mut &[u64]) {
        if let Some(sparse) = self.sparse.as_mut().filter(|_| is_wide(self.width)) {
            return sparse.step_wide(simd, self.width, (&mut self.gradient, &mut self.counts), update, reached);
        }
        let (width, mut rows) = (self.width, Vectors::of(&mut self.fields, &mut self.gradient));
        match &mut self.sparse {
            Some(SparseRows { rows: all, places, .. }) => {
                step_all(&mut rows, &self.counts, update, upcoming);
                let ([a, b, c, d, ..], spare) = (rows.fields.map(|field| field.as_flattened()), all.len() - 1);
                simd.scatter_fields(all, places, [a, b, c, d]);
                all[spare] = [T::ZERO; 4];
            }
            None if is_wide(width) => step_wide(rows, width, update, reached),
            None => step_dense(rows, &mut self.counts, width, update, reached),
        }
    }
}

fn padded_len(blocks: usize, width: usize) -> usize {
    ((blocks + 1) * block_stride(width)).next_multiple_of(LANES)
}

/// In short loops, so that the divisions of several vectors are under way at once. Putting the rows back within them
/// is slower, and prefetching the next batch's gains nothing.
#[inline(always)]
fn step_all<T: Real>(rows: &mut Vectors<T>, counts: &[T], update: Update<T>, upcoming: &mut &[u64]) {
    /// Memory delivers about this much in the time of one turn of a loop.
    const WORDS: usize = 16;
    let mut fetch_some = || {
        if let Some((words, rest)) = upcoming.split_first_chunk::<WORDS>() {
            prefetch(words);
            *upcoming = rest;
        }
    };
    for (at, &counts) in counts.as_chunks().0.iter().enumerate() {
        fetch_some();
        let (fields, sums) = rows.take(at);
        let gradient = math::zip(sums, counts, |sum, count| sum / count);
        rows.gradient[at] = gradient;
        let [_, momentum, variance, steps, ..] = update.absorb(fields, gradient);
        (rows.fields[1][at], rows.fields[2][at], rows.fields[3][at]) = (momentum, variance, steps);
    }
    if update.optimizer == Optimizer::Adam {
        // Here the weights are quicker to derive than to keep.
        let [.., steps, momentum_weights, variance_weights] = &mut rows.fields;
        weigh(steps.as_flattened(), momentum_weights.as_flattened_mut(), variance_weights.as_flattened_mut());
    }
    for at in 0..rows.gradient.len() {
        fetch_some();
        let (fields, gradient) = rows.take(at);
        rows.fields[0][at] = update.advance(&fields, gradient);
    }
}

/// Copies the values of some wide `blocks` side by side, which brings their state into the cache as well.
#[inline(always)]
fn copy_values<T: Real>(rows: &[Row<T>], width: usize, blocks: &[u32], into: &mut [T]) {
    const AHEAD: usize = 8;
    let rows_of = |block: u32| &rows[block as usize * width..][..width];
    for (place, (&block, values)) in blocks.iter().zip(into.chunks_exact_mut(block_stride(width))).enumerate() {
        prefetch(blocks.get(place + AHEAD).map_or(&[][..], |&block| rows_of(block)));
        for (value, row) in values.iter_mut().zip(rows_of(block)) {
            *value = row[0];
        }
    }
}

impl<T: Real> SparseRows<T> {
    /// `gradient` has the `reached` blocks side by side, and is left zero.
    #[inline(always)]
    fn step_wide(
        &mut self,
        simd: Simd,
        width: usize,
        (gradient, counts): (&mut [T], &mut Vec<T>),
        update: Update<T>,
        reached: &Reached,
    ) {
        const ROWS_AT_ONCE: usize = 128;
        let (Self { rows, places, fields }, stride) = (self, block_stride(width));
        let (at_once, spare) = (ROWS_AT_ONCE.div_ceil(stride), rows.len() - 1);
        fields.iter_mut().chain([&mut *counts]).for_each(|numbers| numbers.resize(at_once * stride, T::ZERO));
        places.clear();
        places.resize(at_once * stride, spare as u32);
        for first in (0..reached.blocks.len()).step_by(at_once) {
            let (blocks, next) = reached.blocks[first..].split_at(at_once.min(reached.blocks.len() - first));
            for (place, (&block, &count)) in blocks.iter().zip(&reached.counts[first..]).enumerate() {
                prefetch(next.get(place).map_or(&[][..], |&block| &rows[block as usize * width..][..width]));
                for (place, row) in places[place * stride..][..width].iter_mut().zip(0..) {
                    *place = block * width as u32 + row;
                }
                counts[place * stride..][..stride].fill(T::of(count.into()));
            }
            let (len, [a, b, c, d, ..]) = (blocks.len() * stride, &mut *fields);
            simd.gather_fields(rows, &places[..len], [a, b, c, d]);
            let mut vectors = Vectors::of(fields, &mut gradient[first * stride..][..len]);
            step_all(&mut vectors, &counts[..len], update, &mut &[][..]);
            let [a, b, c, d, ..] = vectors.fields.map(|field| field.as_flattened());
            simd.scatter_fields(rows, &places[..len], [a, b, c, d]);
            rows[spare] = [T::ZERO; 4];
        }
        gradient[reached.blocks.len() * stride..].fill(T::ZERO);
    }
}

#[inline(always)]
fn step_wide<T: Real>(mut rows: Vectors<T>, width: usize, update: Update<T>, reached: &Reached) {
    let vectors = block_stride(width) / LANES;
    for (&block, &count) in reached.blocks.iter().zip(&reached.counts) {
        for at in block as usize * vectors..(block as usize + 1) * vectors {
            let (fields, sums) = rows.take(at);
            rows.put(at, update.apply(fields, sums, [T::of(count.into()); LANES]));
            end_vector();
        }
    }
}

/// Every row is stepped, and those that were not reached keep their old fields.
#[inline(always)]
fn step_dense<T: Real>(mut rows: Vectors<T>, counts: &mut [T], width: usize, update: Update<T>, reached: &Reached) {
    let blocks = reached.blocks.iter().zip(&reached.counts);
    let blocks = blocks.map(|(&block, count)| (block as usize, T::of(count.cast_signed().into())));
    match width {
        1 => blocks.for_each(|(block, count)| counts[block] = count),
        _ => blocks.for_each(|(block, count)| counts[block * width..][..width].fill(count)),
    }
    for (at, counts) in counts.as_chunks_mut().0.iter_mut().enumerate() {
        let ((old, sums), counts) = (rows.take(at), std::mem::replace(counts, [T::ZERO; LANES]));
        let mut new = update.apply(old, sums, counts);
        for (new, old) in new.iter_mut().zip(&old) {
            for lane in 0..LANES {
                new[lane] = select(counts[lane] > T::ZERO, new[lane], old[lane]);
            }
        }
        rows.put(at, new);
    }
}

/// Derives Adam's weights from the step counts.
#[inline(always)]
fn weigh<T: Real>(steps: &[T], momentum_weights: &mut [T], variance_weights: &mut [T]) {
    let all = momentum_weights.as_chunks_mut::<LANES>().0.iter_mut().zip(variance_weights.as_chunks_mut().0);
    for ((momentum, variance), &steps) in all.zip(steps.as_chunks().0) {
        [*momentum, *variance] = weights(steps);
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
        let (gradient, mut vectors) = (gradient.as_chunks_mut().0, <[&mut [_]; FIELDS]>::default());
        for (vectors, field) in vectors.iter_mut().zip(fields) {
            *vectors = &mut field.as_chunks_mut().0[..gradient.len()];
        }
        Self { fields: vectors, gradient }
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
    fn dense_and_sparse_steps_agree_and_leave_other_rows_alone() {
        let update = Update { optimizer: Optimizer::Adam, rate: 0.1_f64, bounds: [-0.35, 9.0] };
        let ways = Simd::available().into_iter().flat_map(|simd| [(simd, true), (simd, false)]);
        for ((simd, is_sparse), width) in ways.flat_map(|way| [(way, 2), (way, 20)]) {
            let mut local = LocalParameters::of_rows(vec![[0.0; 4]; 40 * width], width, is_sparse);
            for others in [0, 20, 11, 0] {
                let blocks = Vec::from_iter((20..20 + others).chain([3]));
                let reached = Reached { counts: vec![2; blocks.len()], blocks };
                local.begin(simd, &reached);
                for (row, gradient) in local.rows(&reached).zip([-0.5, 0.5].into_iter().cycle()) {
                    local.gradient[row] = gradient;
                }
                local.step(simd, update, &reached, &mut &[][..]);
                assert!(local.gradient.iter().all(|&sum| sum == 0.0));
            }
            let rows = local.into_rows();
            assert!(rows[3 * width..4 * width].chunks(2).all(|it| (it[0][0] - 0.4).abs() < 1e-7 && it[1][0] == -0.35));
            assert_eq!(rows[4 * width], [0.0; 4]);
            assert_eq!(
                [3 * width, 4 * width, 20 * width, 40 * width - 1].map(|row| rows[row][3]),
                [4.0, 0.0, 2.0, 1.0]
            );
        }
    }
}
