//! Judges a level point: is it a saddle, has every parameter a best value, and only one?

use foldhash::HashSet;

use super::block::NULL;
use super::course::Descent;
use super::curvature::Curvature;
use super::face::Face;
use super::measure::Scaling;
use super::search::Search;
use super::secants::Secants;
use super::solve::{Iterate, System};
use super::sweep::{FLOOR, NOTICEABLE};
use super::vectors::{difference, masked, scaled};
use super::{Halt, Status};
use crate::train::{Pass, Role, Verdict};

/// So many of Newton's steps ahead, a finite optimum shows as a rising objective.
const RAY_LENGTHS: [f64; 3] = [16.0, 128.0, 1024.0];
const SADDLE_ITERATIONS: usize = 40;

impl Search<'_> {
    /// `None` if the search goes on.
    pub fn judge(&mut self, descent: Descent) -> Result<Option<Verdict>, Halt> {
        let mut face = self.face();
        let metric = self.measure_metric(&face)?;
        self.state
            .statuses
            .iter_mut()
            .filter(|it| matches!(it, Status::RunsOff | Status::OnPlateau | Status::Unidentified))
            .for_each(|it| *it = Status::Fitted);
        if self.find_runaways(&face, &metric)? {
            self.restart();
            return Ok(None);
        }
        self.find_plateaus(&face, &metric);
        let is_unsettled = self.unsettled_rows(&face, &metric, 100.0 * self.tolerance()).contains(&true);
        if descent == Descent::Stalled || self.any(is_unsettled)? {
            return Ok(Some(Verdict::Stalled));
        }
        self.find_flat_blocks(&face, &metric)?;
        face.is_free
            .iter_mut()
            .zip(&self.state.statuses)
            .for_each(|(free, status)| *free &= *status != Status::RunsOff);
        Ok((!self.probe(&face, &metric, true)?).then_some(Verdict::Converged))
    }

    /// Returns whether the point was one.
    pub fn leave_saddle(&mut self) -> Result<bool, Halt> {
        let face = self.face();
        let metric = self.measure_metric(&face)?;
        self.probe(&face, &metric, false)
    }

    /// Returns whether a block that seemed to be running off is only far from its optimum.
    fn find_runaways(&mut self, face: &Face, metric: &Curvature) -> Result<bool, Halt> {
        let mut is_resumed = false;
        for group in 0..self.problem.layout.groups.len() {
            let mut step = vec![0.0; self.len()];
            for block in metric.blocks(group) {
                let own = block.combine(&block.newton_step(&block.slopes(face)));
                block.rows.iter().zip(own).for_each(|(&row, along)| step[row] = along);
            }
            let mut suspects = Vec::from_iter(metric.blocks(group).map(|block| (block, true)));
            suspects.retain(|(block, _)| block.rows.iter().any(|&row| self.is_on_its_way(face, &step, row)));
            if !self.any(!suspects.is_empty())? {
                continue;
            }
            for length in RAY_LENGTHS {
                let (_, there) = self.evaluate(face.project(&self.state.here.point, length, &step))?;
                for (block, falls) in &mut suspects {
                    let along = |slope: &[f64]| block.rows.iter().map(|&row| step[row] * slope[row]).sum::<f64>();
                    *falls &= still_falls(length, along(&face.slope), along(&there.gradient));
                }
            }
            for (block, falls) in suspects {
                if falls {
                    self.mark_runaways(face, &step, block.rows.iter().copied());
                } else if self.is_settled(&block, face, 0.0) && !block.is_level(face, &self.state.here.point, 1e-6) {
                    self.state.rows.floors[block.rows[0]] = (FLOOR * block.decrement(&block.slopes(face))).max(1e-300);
                    is_resumed = true;
                }
            }
        }
        self.find_joint_runaway(face, metric)?;
        self.any(is_resumed)
    }

    /// Parameters of several tables may run off together. The objective then rises only backwards along the flat part
    /// of the step that showed it.
    fn find_joint_runaway(&mut self, face: &Face, metric: &Curvature) -> Result<(), Halt> {
        let is_open = Vec::from_iter(
            self.state.statuses.iter().zip(&face.is_free).map(|(it, &free)| free && *it != Status::RunsOff),
        );
        let tail = masked(self.state.rows.tail.clone(), &is_open);
        if !self.any((0..self.len()).any(|row| self.is_on_its_way(face, &tail, row)))? {
            return Ok(());
        }
        let (none, target) = (Secants::default(), self.product(&tail)?);
        let system =
            System { damping: 1e-6, tolerance: 1e-8, most_iterations: 200, ..System::exact(&is_open, metric, &none) };
        let flat = difference(&tail, &self.solve(system, target)?.x);
        let [ahead, behind] =
            [1.0, -1.0].map(|side| face.project(&self.state.here.point, side * RAY_LENGTHS[0], &flat));
        let (ahead, behind) =
            (self.evaluate(ahead)?.0 - self.state.objective, self.evaluate(behind)?.0 - self.state.objective);
        if behind > 1e-12 * self.state.objective.abs() && ahead < NOTICEABLE * behind {
            self.mark_runaways(face, &flat, 0..self.len());
        }
        Ok(())
    }

    /// At a finite optimum, Newton's steps shrink to nothing. On the way to infinity they do not.
    fn is_on_its_way(&self, face: &Face, step: &[f64], row: usize) -> bool {
        let (value, bound) = (self.state.here.point[row], if step[row] < 0.0 { face.low[row] } else { face.high[row] });
        step[row].abs() > (NOTICEABLE * value.abs()).max(1e-8) && step[row] * value > 0.0 && bound.is_infinite()
    }

    fn mark_runaways(&mut self, face: &Face, step: &[f64], rows: impl Iterator<Item = usize>) {
        for row in rows {
            if self.is_on_its_way(face, step, row) {
                self.state.statuses[row] = Status::RunsOff;
            }
        }
    }

    /// Beside a row that is on a bound or runs off, such as a level of zero, it is natural to have no effect.
    fn find_plateaus(&mut self, face: &Face, metric: &Curvature) {
        let (shape, state) = (self.problem.shape, &mut *self.state);
        for block in metric.all_blocks().filter(|_| !shape.is_linear && shape.kinks == 0) {
            if block.rows.iter().all(|&row| face.is_free[row] && state.statuses[row] == Status::Fitted) {
                let is_mute = |&&row: &&usize| metric.diagonal[row].abs() < 1e-12 * state.rows.stiffness[row];
                let has_effect = |&row: &usize| metric.diagonal[row].abs() > 1e-6 * state.rows.stiffness[row];
                // If all have lost their effect, it is the scale of the loss that has changed.
                let is_uneven =
                    block.rows.iter().any(has_effect) || block.rows.iter().all(|&row| metric.diagonal[row] == 0.0);
                block
                    .rows
                    .iter()
                    .filter(is_mute)
                    .filter(|_| is_uneven)
                    .for_each(|&row| state.statuses[row] = Status::OnPlateau);
            }
        }
    }

    fn find_flat_blocks(&mut self, face: &Face, metric: &Curvature) -> Result<(), Halt> {
        let (shape, mut flat) = (self.problem.shape, Vec::new());
        for block in metric.all_blocks() {
            // Along a curved valley, the curvature is zero only as far as the slope is.
            let length = |of: &[f64], power: i32| -> f64 {
                block.rows.iter().map(|&row| of[row] * of[row] * metric.scale[row].powi(power)).sum::<f64>().sqrt()
            };
            let blur = (1e-14 + 100.0 * length(&face.slope, -1) / length(&self.state.here.point, 1)).min(1e-8);
            flat.extend(block.rows_flatter_than(if shape.is_linear { NULL } else { blur }));
        }
        // Without the curvature of what is squared, a valley is exactly flat, and a narrow bowl is not.
        if shape.is_least_squares && !shape.is_linear && self.any(!flat.is_empty())? {
            let squares = self.measure(face, None, Pass::GaussNewton, Scaling::Curvature)?;
            let exactly = HashSet::from_iter(squares.all_blocks().flat_map(|block| block.rows_flatter_than(1e-20)));
            flat.retain(|row| exactly.contains(row));
        }
        flat.into_iter().for_each(|row| self.mark_unidentified(row));
        Ok(())
    }

    fn mark_unidentified(&mut self, row: usize) {
        if self.state.statuses[row] == Status::Fitted {
            self.state.statuses[row] = Status::Unidentified;
        }
    }

    /// Solves Hx = Hb for a random b. That meets a direction that curves down, if there is one, and the point then
    /// leaves along it. Otherwise b − x is the part of b that the Hessian does not see. Returns whether the point moved.
    fn probe(&mut self, face: &Face, metric: &Curvature, identifies: bool) -> Result<bool, Halt> {
        let shape = self.problem.shape;
        let wants_all = identifies && self.problem.errors.is_some();
        let is_wanted = |role: &Role| identifies && role.is_bare && !role.is_intercept && !role.is_held;
        let wants_any = wants_all || shape.roles.iter().any(is_wanted);
        if self.is_separable() || shape.is_linear && !wants_any {
            return Ok(false);
        }
        let wanted =
            Vec::from_iter(self.rows().filter(|(_, _, role)| wants_all || is_wanted(role)).map(|(row, ..)| row));
        let signs = self.random_signs(self.state.course.escapes, 0.5);
        let mut rest = masked(metric.divide(&metric.multiply_by_root(&signs)), &face.is_free);
        let (most_iterations, secants) = (if wants_any { 1000 } else { SADDLE_ITERATIONS }, self.state.secants.clone());
        let system = System { tolerance: 1e-13, most_iterations, ..System::exact(&face.is_free, metric, &secants) };
        for _ in 0..3 {
            let is_left = |search: &mut Self, rest: &[f64], x: Option<&[f64]>| {
                let part = |&row: &usize| (rest[row] - x.map_or(0.0, |x| x[row])).abs() * metric.scale[row].sqrt();
                search.any(wanted.iter().map(part).any(|part| part > NOTICEABLE))
            };
            let (target, mut iterations) = (self.product(&rest)?, 0);
            let solution = self.solve_until(system, target, |search, Iterate { x, share, .. }| {
                iterations += 1;
                Ok(share < 1e-6
                    && (shape.is_linear || iterations >= SADDLE_ITERATIONS)
                    && !is_left(search, &rest, Some(x))?)
            })?;
            if let Some((direction, curvature)) = solution.concave.filter(|(_, curvature)| *curvature < -1e-7) {
                let square = self.dot(&direction, &metric.multiply(&direction))?;
                return self.escape(face, &direction, curvature * square);
            }
            rest = difference(&rest, &solution.x);
            if !is_left(self, &rest, None)? {
                break;
            }
            let product = self.product(&rest)?;
            let ratio = self.dot(&rest, &product)? / self.dot(&rest, &metric.multiply(&rest))?;
            if ratio <= if shape.is_linear { 1e-18 } else { 1e-8 } {
                // A row with few observations has a small part in a direction that all rows share.
                let least = if wants_all { (100.0 * ratio.abs().sqrt()).clamp(1e-8, NOTICEABLE) } else { NOTICEABLE };
                let has_part = |&row: &usize| rest[row].abs() * metric.scale[row].sqrt() > least;
                (0..self.len()).filter(has_part).for_each(|row| self.mark_unidentified(row));
                break;
            }
        }
        Ok(false)
    }

    fn escape(&mut self, face: &Face, direction: &[f64], curvature: f64) -> Result<bool, Halt> {
        let (objective, downhill) = (self.state.objective, -self.dot(direction, &face.slope)?.signum());
        let mut step = scaled(downhill * (objective.abs().max(1e-3) / -curvature).sqrt(), direction);
        for _ in 0..12 {
            let there = self.evaluate(face.project(&self.state.here.point, 1.0, &step))?;
            if self.is_finite(&there)? && there.0 < objective - 1e-9 * objective.abs() {
                self.state.secants.clear();
                (self.state.course.damping, self.state.course.is_near) = (0.1, false);
                self.state.course.escapes += 1;
                self.restart();
                return self.accept(there).map(|()| true);
            }
            step = scaled(0.3, &step);
        }
        Ok(false)
    }

    /// Gives the rows what statuses any end allows, and the verdict that follows.
    pub fn review(&mut self, verdict: Verdict) -> Result<Verdict, Halt> {
        let (face, is_on_kink) = (self.face(), self.state.smoothing.ends_on_kink);
        // Where all rows move together, any of them may be what is still falling.
        let is_short = verdict == Verdict::Stalled || verdict == Verdict::OutOfPasses && self.is_separable();
        let is_stalled = is_short && self.problem.shape.kinks == 0;
        let metric = if is_stalled || self.metric.is_some() {
            self.measure_metric(&face)?
        } else {
            self.measure_diagonal()?.into()
        };
        let (unsettled, mut has_no_optimum) = (self.unsettled_rows(&face, &metric, 1e-4), false);
        for (row, segment, role) in self.rows() {
            let (value, start, low) = (self.state.here.point[row], self.state.rows.start[row], segment.trained.low);
            let is_inert = metric.spread[row] == 0.0 && metric.diagonal[row] == 0.0 && value == start && !role.has_abs;
            let is_learned = role.is_marginal || !role.is_held;
            let status = &mut self.state.statuses[row];
            *status = match *status {
                _ if role.undoes_prior => Status::RunsOff,
                Status::Fitted | Status::Unidentified if is_inert && !role.is_bare && !is_on_kink => Status::Untrained,
                _ if role.is_scale && is_learned && (value <= low || low == 0.0 && value < 1e-9 * start) => {
                    Status::OnBound
                }
                Status::Fitted if is_stalled && unsettled[row] => Status::Unsettled,
                status => status,
            };
            // One that has had no effect from the start may have begun on a plateau.
            let is_doubtful =
                role.is_bare && is_inert && !self.problem.shape.is_linear && *status == Status::Unidentified;
            has_no_optimum |= matches!(*status, Status::RunsOff | Status::Collapses | Status::OnPlateau) || is_doubtful;
        }
        let verdict = if self.state.marginal.has_given_up() { Verdict::Stalled } else { verdict };
        Ok(if self.any(has_no_optimum)? && verdict == Verdict::Converged { Verdict::NoOptimum } else { verdict })
    }
}

/// In a bowl, the slope so far ahead would be many times the first, and upwards. Very far ahead the loss may overflow.
fn still_falls(length: f64, first_slope: f64, slope: f64) -> bool {
    if slope.is_finite() { slope <= first_slope.abs() } else { length > RAY_LENGTHS[0] }
}
