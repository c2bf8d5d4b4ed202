//! Vectors whose rows are divided among processes. Only their sums travel.

use std::ops::Range;

use crate::kernel::{Simd, math};
use crate::train::Trained;

/// Some rows of one parameter, and where they lie in this process's vectors. Which rows make up a segment does not
/// depend on who holds it, and so nor do its sums. The parameters of a group have like segments, in like order.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The same on any cluster.
    pub number: usize,
    /// Among the trained parameters.
    pub place: usize,
    pub trained: Trained,
    pub rows: Range<usize>,
}

/// The terms of a dot product, one for each segment.
pub(super) fn dots(segments: &[Segment], a: &[f64], b: &[f64]) -> Vec<f64> {
    segments.iter().map(|Segment { rows, .. }| dot(&a[rows.clone()], &b[rows.clone()])).collect()
}

/// Eight running sums, so that the compiler may use vectors without changing the order.
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = Simd::chosen().run(
        #[inline(always)]
        || {
            let mut sums = [0.0; 8];
            for (&a, &b) in a.iter().zip(b) {
                sums = math::zip(sums, math::zip(a, b, |a, b| a * b), |sum, term| sum + term);
            }
            sums
        },
    );
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

pub(super) fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub(super) fn scaled(factor: f64, terms: &[f64]) -> Vec<f64> {
    terms.iter().map(|term| factor * term).collect()
}

pub(super) fn add_scaled(sum: &mut [f64], factor: f64, terms: &[f64]) {
    Simd::chosen().run(
        #[inline(always)]
        || {
            for (sum, term) in sum.iter_mut().zip(terms) {
                *sum += factor * term;
            }
        },
    );
}

/// Zero in the rows that are not `kept`, even where they were NaN.
pub(super) fn masked(mut values: Vec<f64>, kept: &[bool]) -> Vec<f64> {
    values.iter_mut().zip(kept).for_each(|(value, &kept)| *value = if kept { *value } else { 0.0 });
    values
}
