//! Vectors whose rows are divided among processes. Only their sums travel.

use std::ops::Range;

use crate::train::Trained;

/// Some rows of one parameter, and where they lie in this process's vectors. Which rows make up a segment does not
/// depend on who holds it, and so nor do its sums.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Among the trained parameters.
    pub place: usize,
    pub trained: Trained,
    pub rows: Range<usize>,
}

pub trait Reduce {
    type Error;

    /// Adds up each list with its like in every other process, to the same bits for terms in any order.
    fn sums(&self, terms: &[Vec<f64>]) -> Result<Vec<f64>, Self::Error>;
}

/// The terms of a dot product, one for each segment.
pub(super) fn dots(segments: &[Segment], a: &[f64], b: &[f64]) -> Vec<f64> {
    segments.iter().map(|Segment { rows, .. }| dot(&a[rows.clone()], &b[rows.clone()])).collect()
}

/// Eight running sums, so that the compiler may use vectors without changing the order.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums =
        a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

pub(super) fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub(super) fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

pub(super) fn add_scaled(sum: &mut [f64], factor: f64, terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
