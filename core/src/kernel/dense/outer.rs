//! Sums outer products over observations. Here alone, lanes run along a matrix and not across observations.

use super::multiply::multiply;
use crate::kernel::{LANES, Lanes, Real, Simd, wide};

pub(super) struct OuterSums<T> {
    rows: [usize; 2],
    /// The factor whose rows lie in the lanes.
    along: usize,
    /// For each vector of that one's rows, one for each row of the other.
    sums: Vec<Lanes<T>>,
}

impl<T: Real> OuterSums<T> {
    pub fn new(rows: [usize; 2]) -> Self {
        let vectors = |along: usize| rows[along].div_ceil(LANES) * rows[1 - along];
        let along = usize::from(vectors(1) <= vectors(0));
        Self { rows, along, sums: vec![[T::ZERO; LANES]; vectors(along)] }
    }

    pub fn clear(&mut self) {
        self.sums.fill([T::ZERO; LANES]);
    }

    /// Those of a tile's first `observations`.
    #[inline(always)]
    pub fn add(&mut self, simd: Simd, factors: [&[Lanes<T>]; 2], observations: usize) {
        let [along, across] = [self.along, 1 - self.along].map(|side| factors[side].chunks_exact(self.rows[side]));
        for (group, (along, across)) in along.zip(across).enumerate() {
            let lanes = LANES.min(observations - group * LANES);
            for (rows, sums) in along.chunks(LANES).zip(self.sums.chunks_exact_mut(across.len())) {
                multiply(sums, across.as_flattened(), [LANES, 1], &transposed(simd, rows)[..lanes]);
            }
        }
    }

    /// Adds each sum, times its coefficient, to its entry of a matrix.
    #[inline(always)]
    pub fn add_to(&self, totals: &mut [T], coefficients: &[T], [_, columns]: [usize; 2]) {
        let (rows, sums) = (totals.chunks_exact_mut(columns).zip(coefficients.chunks_exact(columns)), &self.sums);
        for (row, (totals, coefficients)) in rows.enumerate() {
            let row = row.min(self.rows[0] - 1);
            if self.along == 1 && self.rows[1] > 1 {
                let pieces = totals.chunks_mut(LANES).zip(coefficients.chunks(LANES));
                for ((totals, coefficients), sums) in pieces.zip(sums[row..].iter().step_by(self.rows[0])) {
                    for ((total, &coefficient), &sum) in totals.iter_mut().zip(coefficients).zip(sums) {
                        *total = *total + coefficient * sum;
                    }
                }
                continue;
            }
            let (first, lane) = if self.along == 0 { (row / LANES * self.rows[1], row % LANES) } else { (row, 0) };
            match &sums[first..][..self.rows[1]] {
                [same] => {
                    for (total, &coefficient) in totals.iter_mut().zip(coefficients) {
                        *total = *total + coefficient * same[lane];
                    }
                }
                each => {
                    for ((total, &coefficient), sums) in totals.iter_mut().zip(coefficients).zip(each) {
                        *total = *total + coefficient * sums[lane];
                    }
                }
            }
        }
    }
}

/// Up to [`LANES`] rows, as a vector for each observation. Spare lanes repeat the last row, and their sums are never read.
#[inline(always)]
fn transposed<T: Real>(simd: Simd, rows: &[Lanes<T>]) -> [Lanes<T>; LANES] {
    let (mut vectors, slots) = ([[T::ZERO; LANES]; LANES], std::array::from_fn(|lane| lane.min(rows.len() - 1) as u32));
    wide::gather(simd, rows.as_flattened(), LANES, &[slots], &mut vectors);
    vectors
}
