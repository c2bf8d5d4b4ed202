//! Standard errors: exact for bare parameters and small tables, and from random draws for large ones.

use std::ops::RangeInclusive;

use super::course::Descent;
use super::curvature::Curvature;
use super::eigen::{diagonalize, identity};
use super::marginal::Laplace;
use super::search::Search;
use super::secants::Secants;
use super::solve::{Iterate, System};
use super::vectors::{add_scaled, difference, dot, masked};
use super::{Halt, Status};
use crate::settings::Errors;
use crate::train::Pass;

/// Each exact row takes a solve. The rows of tables get as many as this many terms allow.
const EXACT_TERMS: usize = 50_000_000;
/// Draws for the model's errors end once every parameter's are typically this near.
const MODEL_DRAWS: RangeInclusive<usize> = 10..=64;
const ENOUGH: f64 = 0.01;
const SANDWICH_DRAWS: usize = 200;
/// Each learned scale with an error takes a further fit.
const MOST_SCALES: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct StandardErrors {
    /// For each of this process's rows. NaN where there is none.
    pub rows: Vec<f64>,
    /// For each trained parameter whose errors are estimates, how far off they typically are, as a share.
    pub noise: Vec<Option<f64>>,
    /// There are none, as the optimum lies on a kink.
    pub is_on_kink: bool,
}

impl Search<'_> {
    pub fn errors(&mut self, kind: Errors) -> Result<StandardErrors, Halt> {
        let (mut variances, mut noise) = (vec![f64::NAN; self.len()], vec![None; self.problem.shape.roles.len()]);
        if self.state.smoothing.ends_on_kink {
            return Ok(StandardErrors { rows: variances, noise, is_on_kink: true });
        }
        let (mut face, secants) = (self.face(), self.state.secants.clone());
        for (row, status) in self.state.statuses.iter().enumerate() {
            let is_inside = (face.low[row]..face.high[row]).contains(&self.state.here.point[row]);
            face.is_free[row] &= is_inside && self.state.here.point[row] > face.low[row];
            face.is_free[row] &= matches!(status, Status::Fitted | Status::Unidentified);
        }
        let metric = self.measure_metric(&face)?;
        let system = System::exact(&face.is_free, &metric, &secants);
        let mut is_wanted =
            Vec::from_iter((0..self.len()).map(|row| face.is_free[row] && self.state.statuses[row] == Status::Fitted));
        if kind != Errors::Model {
            self.drop_rows_of_one_cluster(&mut is_wanted, &metric)?;
        }
        let counts = self.sums_by_parameter(|row| f64::from(is_wanted[row]))?;
        let is_exact = self.exact_parameters(&counts, kind);

        let chosen = Vec::from_iter(self.rows().map(|(row, segment, _)| is_wanted[row] && is_exact[segment.place]));
        for own in self.enumerate(&chosen)? {
            let column = self.solve(system, (0..self.len()).map(|row| f64::from(Some(row) == own)).collect())?;
            let sandwich = (kind != Errors::Model).then(|| self.run(Pass::Sandwich, &[], &column.x)).transpose()?;
            if let Some(row) = own.filter(|_| column.is_converged) {
                variances[row] = sandwich.map_or(column.x[row], |sums| sums.total);
            }
        }
        if counts.iter().zip(&is_exact).any(|(&count, &is_exact)| count > 0.0 && !is_exact) {
            let is_estimated = Vec::from_iter(is_wanted.iter().zip(&chosen).map(|(&wanted, &exact)| wanted && !exact));
            let (estimates, spreads) = match kind {
                Errors::Model => self.sample_posterior(system, &is_estimated)?,
                _ => self.sample_sandwich(system)?,
            };
            noise = self.typical(&spreads, &is_estimated)?;
            (0..self.len()).filter(|&row| is_estimated[row]).for_each(|row| variances[row] = estimates[row]);
        }
        if kind == Errors::Model {
            self.add_scale_variances(&mut variances)?;
        }
        Ok(StandardErrors { rows: variances.into_iter().map(f64::sqrt).collect(), noise, is_on_kink: false })
    }

    /// At the optimum, the gradient of a row's only cluster or observation is zero, whatever the noise. Random signs
    /// then make no difference to the sum.
    fn drop_rows_of_one_cluster(&mut self, is_wanted: &mut [bool], metric: &Curvature) -> Result<(), Halt> {
        const DRAWS: usize = 20;
        let mut doubtful =
            Vec::from_iter(self.rows().filter(|(row, _, role)| is_wanted[*row] && !role.is_bare).map(|it| it.0));
        for draw in 0..DRAWS {
            if !self.any(!doubtful.is_empty())? {
                break;
            }
            let sums = self.signed_gradients(draw)?;
            let rounding =
                |row: usize| (1e-11 * metric.diagonal[row] * self.state.here.point[row].abs().max(1.0)).powi(2);
            doubtful.retain(|&row| sums[row] * sums[row] <= (1e-6 * metric.spread[row]).max(rounding(row)));
        }
        doubtful.into_iter().for_each(|row| is_wanted[row] = false);
        Ok(())
    }

    /// Σ ±g over the clusters or the observations, with the signs of one draw.
    fn signed_gradients(&mut self, draw: usize) -> Result<Vec<f64>, Halt> {
        Ok(self.passes.run(Pass::SandwichDraw, false, &[draw as f64], &self.state.here.point, &[])?.first)
    }

    /// The bare ones, and the smallest tables.
    fn exact_parameters(&self, counts: &[f64], kind: Errors) -> Vec<bool> {
        let mut is_exact = Vec::from_iter(self.problem.shape.roles.iter().map(|role| role.is_bare));
        // The inverse of a block that stands alone is exact already.
        let is_needless = kind == Errors::Model && self.is_separable();
        let mut left = if is_needless { 0.0 } else { (EXACT_TERMS / self.problem.terms).clamp(32, 1000) as f64 };
        let mut tables = Vec::from_iter((0..counts.len()).filter(|&place| !is_exact[place]));
        tables.sort_by(|&a, &b| counts[a].total_cmp(&counts[b]));
        for place in tables {
            left -= counts[place];
            is_exact[place] = left >= 0.0;
        }
        is_exact
    }

    /// Each row's variance, and the relative error of its root.
    ///
    /// With x drawn from N(0, H⁻¹), a block's variance is its own inverse, plus that of its mean given all other rows.
    fn sample_posterior(&mut self, system: System, is_wanted: &[bool]) -> Result<(Vec<f64>, Vec<f64>), Halt> {
        let (none, metric) = (Secants::default(), system.metric);
        let system = System {
            secants: &none,
            uses_valleys: false,
            tolerance: 1e-6,
            damping: 1e-12,
            most_iterations: 500,
            ..system
        };
        // For the rows of a long vector, the metric is only an estimate.
        let in_block = Vec::from_iter(self.rows().map(|(_, it, _)| self.problem.layout.is_in_block(it.place)));
        let (own, mut others) = (masked(metric.inverse_diagonal(), &in_block), vec![0.0; self.len()]);
        let mut estimates = (own.clone(), vec![0.0; self.len()]);
        for draws in (1..=*MODEL_DRAWS.end()).take(if self.is_separable() { 0 } else { usize::MAX }) {
            let x = self.draw_from_inverse(system, metric, draws as u64)?;
            let explained = masked(metric.divide(&masked(self.product(&x)?, system.is_free)), &in_block);
            others.iter_mut().zip(difference(&x, &explained)).for_each(|(sum, mean)| *sum += mean * mean);
            let estimate = |(own, others): (&f64, &f64)| {
                let others = others / draws as f64;
                (own + others, (0.5 / draws as f64).sqrt() * others / (own + others))
            };
            estimates = own.iter().zip(&others).map(estimate).unzip();
            if MODEL_DRAWS.contains(&draws)
                && self.typical(&estimates.1, is_wanted)?.iter().flatten().all(|&noise| noise <= ENOUGH)
            {
                break;
            }
        }
        Ok(estimates)
    }

    /// For each parameter, the root mean square over its rows that are wanted, unless that is zero.
    fn typical(&mut self, values: &[f64], is_wanted: &[bool]) -> Result<Vec<Option<f64>>, Halt> {
        let squares = self.sums_by_parameter(|row| if is_wanted[row] { values[row] * values[row] } else { 0.0 })?;
        let counts = self.sums_by_parameter(|row| f64::from(is_wanted[row]))?;
        Ok(squares.into_iter().zip(counts).map(|(sum, count)| (sum > 0.0).then(|| (sum / count).sqrt())).collect())
    }

    /// Lanczos's approximation of H^(−½) times random signs. Conjugate gradients give its tridiagonal matrix T, and when
    /// run again its vectors, so that none need be kept.
    fn draw_from_inverse(&mut self, system: System, metric: &Curvature, draw: u64) -> Result<Vec<f64>, Halt> {
        let target = metric.multiply_by_root(&masked(self.random_signs(draw, 0.0), system.is_free));
        let mut steps = Vec::new();
        self.solve_until(system, target.clone(), |_, Iterate { square, length, .. }| {
            steps.push((square, length));
            Ok(false)
        })?;
        let (mut weights, mut x) = (inverse_root_column(&steps).into_iter(), vec![0.0; self.len()]);
        self.solve_until(system, target, |_, Iterate { preconditioned, square, .. }| {
            add_scaled(&mut x, weights.next().unwrap_or(0.0) * (steps[0].0 / square).sqrt(), preconditioned);
            Ok(false)
        })?;
        Ok(x)
    }

    /// As [`Self::sample_posterior`], from H⁻¹ Σ ±g.
    fn sample_sandwich(&mut self, system: System) -> Result<(Vec<f64>, Vec<f64>), Halt> {
        let mut variances = vec![0.0; self.len()];
        for draw in 0..SANDWICH_DRAWS {
            let scores = self.signed_gradients(draw)?;
            let x = self.solve(System { tolerance: 1e-7, ..system }, scores)?.x;
            variances.iter_mut().zip(x).for_each(|(sum, x)| *sum += x * x / SANDWICH_DRAWS as f64);
        }
        Ok((variances, vec![(0.5 / SANDWICH_DRAWS as f64).sqrt(); self.len()]))
    }

    /// Those of a few learned scales, from the differences of the marginal objective's slope. Unless the likelihood is
    /// normal, the other parameters follow the scales, and take on their share of that variance.
    fn add_scale_variances(&mut self, variances: &mut [f64]) -> Result<(), Halt> {
        const STEP: f64 = 0.01;
        let chosen = Vec::from_iter(
            self.rows().map(|(row, _, role)| role.is_marginal && self.state.statuses[row] == Status::Fitted),
        );
        let count = self.sum(|_, row| f64::from(chosen[row]))? as usize;
        if count == 0 || count > MOST_SCALES {
            return Ok(());
        }
        let (scales, fitted, stretches) = (self.enumerate(&chosen)?, self.state.clone(), self.stretches());
        let is_tilted = self.any(fitted.rows.tilt.iter().any(|&tilt| tilt != 0.0))?;
        let (mut hessian, mut responses) = (vec![0.0; count * count], vec![vec![0.0; self.len()]; count]);
        for (column, side) in (0..count).flat_map(|column| [(column, 1.0), (column, -1.0)]) {
            let step = Vec::from_iter((0..self.len()).map(|row| f64::from(Some(row) == scales[column]) * side * STEP));
            let mut slope = Vec::new();
            for _ in 0..if is_tilted { 4 } else { 1 } {
                self.settle_at(if slope.is_empty() {
                    self.with_scales_moved(&step)
                } else {
                    self.state.here.point.clone()
                })?;
                Laplace { tilt: self.state.rows.tilt, slope, .. } = self.laplace()?;
            }
            let moved = self.stretches();
            let terms = Vec::from_iter(scales.iter().map(|own| Vec::from_iter(own.map(|row| slope[row] * moved[row]))));
            for (row, slope) in self.passes.sums(&terms)?.into_iter().enumerate() {
                hessian[row * count + column] += side * slope / (4.0 * STEP);
                hessian[column * count + row] += side * slope / (4.0 * STEP);
            }
            add_scaled(&mut responses[column], side / (2.0 * STEP), &self.state.here.point);
            self.state.clone_from(&fitted);
        }
        let mut vectors = identity(count);
        let values = diagonalize(&mut hessian, &mut vectors, count);
        if !values.iter().all(|&value| value > 0.0) {
            return Ok(());
        }
        let variance = |response: &[f64]| -> f64 {
            vectors.chunks(count).zip(&values).map(|(vector, value)| dot(vector, response).powi(2) / value).sum()
        };
        for (row, _, role) in self.rows().filter(|(row, _, role)| chosen[*row] || is_tilted && !role.is_integrated) {
            let own = |at: usize| {
                if role.is_marginal { f64::from(scales[at] == Some(row)) * stretches[row] } else { responses[at][row] }
            };
            variances[row] =
                variance(&Vec::from_iter((0..count).map(own))) + if chosen[row] { 0.0 } else { variances[row] };
        }
        Ok(())
    }

    /// Goes to a point near the optimum, and from there to where all but the scales are level.
    fn settle_at(&mut self, point: Vec<f64>) -> Result<(), Halt> {
        const MOST_ITERATIONS: usize = 50;
        self.move_to(point)?;
        self.restart();
        for _ in 0..MOST_ITERATIONS {
            if self.descend()? != Descent::Moving {
                break;
            }
        }
        Ok(())
    }
}

/// The first column of T^(−½), from each iteration's square residual and step length. That is (2/π) ∫ (T + t²)⁻¹ dt,
/// here by the trapezoid rule in log t.
fn inverse_root_column(steps: &[(f64, f64)]) -> Vec<f64> {
    const SPACING: f64 = 0.5;
    let ratio = |at: usize| steps[at].0 / steps[at - 1].0;
    let diagonal = |at: usize| 1.0 / steps[at].1 + if at > 0 { ratio(at) / steps[at - 1].1 } else { 0.0 };
    let beside = |at: usize| -ratio(at).sqrt() / steps[at - 1].1;
    let (mut column, mut pivots) = (vec![0.0; steps.len()], vec![0.0; steps.len()]);
    for t in (-48..=28).map(|node| libm::exp(SPACING * f64::from(node))) {
        for at in (0..steps.len()).rev() {
            pivots[at] =
                diagonal(at) + t * t - if at + 1 < steps.len() { beside(at + 1).powi(2) / pivots[at + 1] } else { 0.0 };
        }
        let mut entry = std::f64::consts::FRAC_2_PI * SPACING * t;
        for at in 0..steps.len() {
            entry *= if at == 0 { 1.0 } else { -beside(at) } / pivots[at];
            column[at] += entry;
        }
    }
    column
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inverse_root_of_a_small_matrix_is_that_of_its_eigenvalues() {
        // T is [[2, −1], [−1, 2]], with the eigenvalues 1 and 3.
        let (column, root) = (inverse_root_column(&[(1.0, 0.5), (0.25, 2.0 / 3.0)]), 3_f64.sqrt().recip());
        assert!(
            (column[0] - (1.0 + root) / 2.0).abs() < 1e-5 && (column[1] - (1.0 - root) / 2.0).abs() < 1e-5,
            "{column:?}"
        );
    }
}
