//! Learns scales by Laplace's approximation: with the rows u that have a prior at their optimum, all else minimises
//! the objective plus ½ log det Hᵤᵤ.
//!
//! The slope of that term is ½ tr(Hᵤᵤ⁻¹ ∂Hᵤᵤ), which Hutchinson's probes give without the matrix. The scales follow it by
//! quasi-Newton steps, each from a level point. For the other parameters it is a constant *tilt* in between.

use std::rc::Rc;

use super::curvature::Curvature;
use super::search::Search;
use super::secants::{Secant, Secants};
use super::solve::System;
use super::vectors::{add_scaled, difference, masked, scaled};
use super::{Halt, Status};
use crate::train::Pass;

/// Up to so many rows, the trace is exact. Beyond, the probes together have about `PROBED_ROWS`.
const EXACT_ROWS: usize = 64;
const PROBED_ROWS: usize = 1 << 14;

/// The approximation at one point.
pub(super) struct Laplace {
    /// The tilt that the point calls for.
    pub tilt: Vec<f64>,
    /// Of the marginal objective, in the scales.
    pub slope: Vec<f64>,
    metric: Rc<Curvature>,
}

impl Search<'_> {
    /// A scale that cannot be negative moves by factors. This is its slope in the coordinate that it moves in.
    pub fn stretches(&self) -> Vec<f64> {
        let point = &self.state.here.point;
        self.rows().map(|(row, segment, _)| if segment.trained.low >= 0.0 { point[row] } else { 1.0 }).collect()
    }

    /// The current point, with the scales moved in those coordinates.
    pub fn with_scales_moved(&self, step: &[f64]) -> Vec<f64> {
        let mut point = self.state.here.point.clone();
        for (row, segment, _) in self.rows().filter(|&(row, ..)| step[row] != 0.0) {
            let (low, high) = (segment.trained.low, segment.trained.high);
            point[row] =
                if low >= 0.0 { point[row] * libm::exp(step[row]) } else { point[row] + step[row] }.clamp(low, high);
        }
        point
    }

    /// From a level point. Returns whether it took a step.
    pub fn learn_scales(&mut self) -> Result<bool, Halt> {
        if self.state.marginal.is_done || !self.problem.shape.learns_scales() {
            return Ok(false);
        }
        let Laplace { tilt, slope: gradient, metric } = self.uncounted(Self::laplace)?;
        let (stretches, mut is_free) = (self.stretches(), vec![false; self.len()]);
        let slope = Vec::from_iter(gradient.iter().zip(&stretches).map(|(slope, stretch)| slope * stretch));
        let mut curvature = vec![1.0; self.len()];
        for (row, segment, _) in self.rows().filter(|(_, _, role)| role.is_marginal) {
            let (value, trained, own) = (self.state.here.point[row], segment.trained, self.state.here.gradient[row]);
            // With the objective's own curvature, the step is about Fellner and Schall's.
            let bend = if trained.low >= 0.0 { value * own } else { 0.0 };
            curvature[row] =
                (metric.diagonal[row] * stretches[row].powi(2) + bend).abs().max(slope[row].abs()).max(1e-100);
            let vanishes =
                (0.0..1e-5).contains(&slope[row]) && slope[row] > 1e-3 * curvature[row] && trained.low <= 0.0;
            is_free[row] =
                !(vanishes || value <= trained.low && slope[row] > 0.0 || value >= trained.high && slope[row] < 0.0);
            self.state.statuses[row] = if vanishes { Status::OnBound } else { Status::Fitted };
        }
        let slope = masked(slope, &is_free);
        let step = self.scale_step(&slope, &curvature, &is_free)?;
        let change = masked(difference(&tilt, &self.state.rows.tilt), &self.face().is_free);
        let (longest, shift) = (self.longest(&step)?, self.dot(&change, &metric.divide(&change))?);

        let marginal = &mut self.state.marginal;
        marginal.steps += 1;
        marginal.is_done = longest < 1e-4 && shift < 1e-7 || marginal.has_given_up();
        if marginal.is_done {
            return Ok(false);
        }
        let step = scaled(-1.0 / longest.max(1.0), &step);
        let (before, point) = (self.state.here.point.clone(), self.with_scales_moved(&step));
        let taken = |(row, segment, _): (usize, &super::Segment, _)| match () {
            () if point[row] == before[row] => 0.0,
            () if segment.trained.low >= 0.0 => libm::log(point[row] / before[row]),
            () => point[row] - before[row],
        };
        self.state.marginal.last =
            Some(Secant { step: self.rows().map(taken).collect(), change: slope, curvature: 0.0 });
        self.state.rows.tilt = tilt;
        self.restart();
        self.uncounted(|search| search.move_to(point)).map(|()| true)
    }

    /// Uphill.
    fn scale_step(&mut self, slope: &[f64], curvature: &[f64], is_free: &[bool]) -> Result<Vec<f64>, Halt> {
        let mut secants = std::mem::take(&mut self.state.marginal.secants);
        if let Some(Secant { step, change: earlier, .. }) = self.state.marginal.last.take() {
            let (step, change) = (masked(step, is_free), masked(difference(slope, &earlier), is_free));
            match self.dot(&step, &change)? {
                curvature if curvature > 0.0 => secants.push(Secant { step, change, curvature }, 4),
                _ => secants.clear(),
            }
        }
        let first_guess = |rest: &[f64]| rest.iter().zip(curvature).map(|(rest, curvature)| rest / curvature).collect();
        let step = masked(secants.divide(|a, b| self.dot(a, b), slope, first_guess)?, is_free);
        self.state.marginal.secants = secants;
        Ok(step)
    }

    fn longest(&mut self, step: &[f64]) -> Result<f64, Halt> {
        self.passes.greatest(step.iter().fold(0.0, |longest, along| along.abs().max(longest)))
    }

    pub fn laplace(&mut self) -> Result<Laplace, Halt> {
        let (face, secants) = (self.face(), Secants::default());
        let metric = self.measure_metric(&face)?;
        let is_integrated = Vec::from_iter(self.rows().map(|(row, _, role)| role.is_integrated && face.is_free[row]));
        let system =
            System { tolerance: 1e-8, most_iterations: 500, ..System::exact(&is_integrated, &metric, &secants) };
        let rows = self.sum(|_, row| f64::from(is_integrated[row]))? as usize;
        let integrated = Vec::from_iter(
            (0..self.problem.shape.roles.len()).filter(|&at| self.problem.shape.roles[at].is_integrated),
        );
        let is_diagonal = matches!(integrated[..], [only] if self.problem.shape.roles[only].is_single);
        let units = if rows <= EXACT_ROWS && !is_diagonal { self.enumerate(&is_integrated)? } else { Vec::new() };
        let draws = if is_diagonal { 1 } else { (PROBED_ROWS / rows.max(1)).clamp(2, EXACT_ROWS) };

        let mut slope = vec![0.0; self.len()];
        for probe in 0..if units.is_empty() { draws } else { units.len() } {
            let (signs, weight) = match units.get(probe) {
                Some(&unit) => ((0..self.len()).map(|row| f64::from(Some(row) == unit)).collect(), 1.0),
                None => (masked(self.random_signs(probe as u64, 0.0), &is_integrated), 1.0 / draws as f64),
            };
            let left = Vec::from_iter(signs.iter().zip(&metric.scale).map(|(sign, scale)| sign / scale.sqrt()));
            let right = self
                .solve(system, signs.iter().zip(&metric.scale).map(|(sign, scale)| sign * scale.sqrt()).collect())?
                .x;
            // 4 aᵀHb = (a + b)ᵀH(a + b) − (a − b)ᵀH(a − b)
            for side in [1.0, -1.0] {
                let mut direction = left.clone();
                add_scaled(&mut direction, side, &right);
                add_scaled(&mut slope, side * weight / 8.0, &self.run(Pass::Third, &[], &direction)?.first);
            }
        }
        // Unless the likelihood is normal, the determinant also changes as the rows follow the rest.
        let followed = self.solve(system, slope.clone())?.x;
        add_scaled(&mut slope, -1.0, &self.product(&followed)?);
        let is_tilted = Vec::from_iter(self.rows().map(|(_, _, role)| !role.is_integrated && !role.is_held));
        let tilt = masked(slope.clone(), &is_tilted);
        add_scaled(&mut slope, 1.0, &self.state.here.gradient);
        Ok(Laplace { tilt, slope, metric })
    }
}
