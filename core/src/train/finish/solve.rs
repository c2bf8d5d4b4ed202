//! Preconditioned conjugate gradients, on products with the Hessian at the current point.

use super::Halt;
use super::curvature::Curvature;
use super::search::Search;
use super::secants::{Secant, Secants};
use super::vectors::{add_scaled, masked};

/// (H + damping × M) x = b, in some of the rows.
#[derive(Clone, Copy)]
pub(super) struct System<'a> {
    pub is_free: &'a [bool],
    pub metric: &'a Curvature,
    pub secants: &'a Secants,
    pub uses_valleys: bool,
    pub damping: f64,
    /// Of the square of the residual, as a share of the first.
    pub tolerance: f64,
    pub most_iterations: usize,
    /// How many of its own secants to keep.
    pub capacity: usize,
}

#[derive(Default)]
pub(super) struct Solution {
    pub x: Vec<f64>,
    pub is_converged: bool,
    pub iterations: usize,
    /// A direction in which the system is not positive, with the Hessian's curvature along it, over the metric's.
    pub concave: Option<(Vec<f64>, f64)>,
    pub secants: Secants,
}

/// What an iteration has done.
pub(super) struct Iterate<'a> {
    pub x: &'a [f64],
    /// The residual that it began with, preconditioned, and the product of the two.
    pub preconditioned: &'a [f64],
    pub square: f64,
    pub length: f64,
    /// The square of the residual that it leaves, as a share of the first.
    pub share: f64,
}

impl<'a> System<'a> {
    /// One that is solved about as well as rounding allows.
    pub fn exact(is_free: &'a [bool], metric: &'a Curvature, secants: &'a Secants) -> Self {
        Self {
            is_free,
            metric,
            secants,
            uses_valleys: true,
            damping: 0.0,
            tolerance: 1e-14,
            most_iterations: 2000,
            capacity: 0,
        }
    }
}

impl Search<'_> {
    pub fn solve(&mut self, system: System, target: Vec<f64>) -> Result<Solution, Halt> {
        self.solve_until(system, target, |_, _| Ok(false))
    }

    pub fn solve_until(
        &mut self,
        system: System,
        target: Vec<f64>,
        mut is_enough: impl FnMut(&mut Self, Iterate) -> Result<bool, Halt>,
    ) -> Result<Solution, Halt> {
        let System { is_free, metric, secants, damping, .. } = system;
        let precondition = |search: &mut Self, residual: &[f64]| {
            let first_guess = |rest: &[f64]| {
                let rest = masked(rest.to_vec(), is_free);
                let mut quotient = metric.divide(&rest);
                if system.uses_valleys {
                    metric.add_valleys(&mut quotient, &rest, is_free, damping);
                }
                masked(quotient, is_free)
            };
            let quotient = masked(secants.divide(|a, b| search.dot(a, b), residual, first_guess)?, is_free);
            search.dot(residual, &quotient).map(|square| (quotient, square))
        };
        let (mut residual, mut solution) =
            (masked(target, is_free), Solution { x: vec![0.0; self.len()], ..Solution::default() });
        let (mut preconditioned, first) = precondition(self, &residual)?;
        let (mut direction, mut square) = (preconditioned.clone(), first);
        solution.is_converged = first == 0.0;
        while !solution.is_converged && solution.iterations < system.most_iterations && square.is_finite() {
            let mut product = self.product(&direction)?;
            if damping > 0.0 {
                add_scaled(&mut product, damping, &metric.multiply(&direction));
            }
            let product = masked(product, is_free);
            let curvature = self.dot(&direction, &product)?;
            if !curvature.is_normal() || curvature < 0.0 {
                let ratio = curvature / self.dot(&direction, &metric.multiply(&direction))? - damping;
                solution.concave = Some((direction, if ratio.is_finite() { ratio } else { 0.0 }));
                break;
            }
            let length = square / curvature;
            add_scaled(&mut solution.x, length, &direction);
            add_scaled(&mut residual, -length, &product);
            let (mut next, next_square) = precondition(self, &residual)?;
            let iterate =
                Iterate { x: &solution.x, preconditioned: &preconditioned, square, length, share: next_square / first };
            solution.is_converged = is_enough(self, iterate)? || next_square <= system.tolerance * first;
            solution.iterations += 1;
            preconditioned.clone_from(&next);
            add_scaled(&mut next, next_square / square, &direction);
            let step = std::mem::replace(&mut direction, next);
            solution.secants.push(Secant { step, change: product, curvature }, system.capacity);
            square = next_square;
        }
        Ok(solution)
    }
}
