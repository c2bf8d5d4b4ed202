//! What recent steps have shown of the curvature, as in L-BFGS. It spares each solve what the last ones found.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Halt;
use super::vectors::add_scaled;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Secants(VecDeque<Secant>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Secant {
    #[serde(skip)]
    pub step: Vec<f64>,
    /// In the gradient.
    #[serde(skip)]
    pub change: Vec<f64>,
    /// The product of the two, which is positive.
    pub curvature: f64,
}

impl Secants {
    /// More save passes, and are worth it while a pass over the `terms` costs more than using them.
    pub fn capacity(rows: usize, terms: usize) -> usize {
        (terms / rows.max(1)).clamp(20, 100).min((1 << 22) / rows.max(1)).max(3)
    }

    pub fn last(&self) -> Option<&Secant> {
        self.0.back()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn push(&mut self, secant: Secant, capacity: usize) {
        self.0.push_back(secant);
        self.0.drain(..self.0.len().saturating_sub(capacity));
    }

    pub fn append(&mut self, later: Self, capacity: usize) {
        later.0.into_iter().for_each(|secant| self.push(secant, capacity));
    }

    pub fn vectors(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        self.0.iter_mut().flat_map(|secant| [&mut secant.step, &mut secant.change])
    }

    /// The two-loop recursion: `vector` times the inverse Hessian that is `first_guess`, corrected by the secants.
    pub fn divide(
        &self,
        mut dot: impl FnMut(&[f64], &[f64]) -> Result<f64, Halt>,
        vector: &[f64],
        first_guess: impl Fn(&[f64]) -> Vec<f64>,
    ) -> Result<Vec<f64>, Halt> {
        let (mut rest, mut weights) = (vector.to_vec(), Vec::new());
        for secant in self.0.iter().rev() {
            let weight = dot(&secant.step, &rest)? / secant.curvature;
            add_scaled(&mut rest, -weight, &secant.change);
            weights.push(weight);
        }
        let mut quotient = first_guess(&rest);
        for (secant, weight) in self.0.iter().zip(weights.into_iter().rev()) {
            let correction = weight - dot(&secant.change, &quotient)? / secant.curvature;
            add_scaled(&mut quotient, correction, &secant.step);
        }
        Ok(quotient)
    }
}
