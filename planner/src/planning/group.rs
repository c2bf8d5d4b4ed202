//! An aggregate for each row of a table, to the same bits for terms that come in any order and in any process.

use adsl_core::ir::Aggregator;
use adsl_core::kernel::Real;

use crate::error::Result;
use crate::peers::Peers;
use crate::total::Total;

/// Sums of up to 2³³ whole numbers below this are exact in an `f64`.
const SMALL: f64 = (1 << 20) as f64;

pub(super) struct Groups {
    aggregator: Aggregator,
    /// The greatest term, or the sum of the small whole ones, which most are.
    plain: Vec<f64>,
    /// The sums of the other terms, once there is any.
    exact: Vec<Total>,
}

impl Groups {
    pub fn new(aggregator: Aggregator, rows: usize) -> Self {
        Self { aggregator, plain: vec![aggregator.identity(); rows], exact: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.plain[..]) + size_of_val(&self.exact[..])
    }

    pub fn add(&mut self, rows: &[u32], terms: &[f64]) {
        let rows = rows.iter().map(|&row| row as usize).zip(terms);
        if self.aggregator == Aggregator::Max {
            return rows.for_each(|(row, &term)| raise(&mut self.plain[row], term));
        }
        if terms.iter().fold(true, |all, &term| all & is_small_and_whole(term)) {
            return rows.for_each(|(row, &term)| self.plain[row] += term);
        }
        for (row, &term) in rows {
            if is_small_and_whole(term) {
                self.plain[row] += term;
            } else {
                self.exact.resize(self.plain.len(), Total::default());
                self.exact[row].add(term);
            }
        }
    }

    /// With the terms of all processes.
    pub fn finish(mut self, peers: &Peers) -> Result<Vec<f64>> {
        match self.aggregator {
            Aggregator::Max => peers.combine(&mut self.plain, raise)?,
            Aggregator::Sum => peers.combine(&mut self.plain, |sum, other| *sum += other)?,
        }
        if peers.any(!self.exact.is_empty())? {
            self.exact.resize(self.plain.len(), Total::default());
            peers.combine(&mut self.exact, |total, other| total.merge(&other))?;
            for (sum, mut total) in self.plain.iter_mut().zip(self.exact) {
                total.add(*sum);
                *sum = total.sum();
            }
        }
        Ok(self.plain)
    }
}

/// Unlike a cast, this is a vector operation.
fn is_small_and_whole(term: f64) -> bool {
    (term.abs() < SMALL) & (term + f64::ROUNDER - f64::ROUNDER == term)
}

/// A NaN stays, so that it is found.
fn raise(greatest: &mut f64, term: f64) {
    if term.is_nan() {
        *greatest = f64::NAN;
    } else if !greatest.is_nan() && term.total_cmp(greatest).is_gt() {
        *greatest = term;
    }
}
