//! Decides what each iteration of the finish is.

use super::Halt;
use super::attempts::ATTEMPTS;
use super::curvature::Curvature;
use super::face::Face;
use super::measure::Scaling;
use super::newton::Stride;
use super::search::Search;
use super::state::{Course, Next};
use crate::train::{Pass, Verdict};

/// The squares of the steps, in standard errors, below which a point is level: where blocks are problems of their own,
/// where they are not, and on the way to a kink.
const SEPARABLE_TOLERANCE: f64 = 1e-14;
const COUPLED_TOLERANCE: f64 = 1e-9;
const SMOOTHED_TOLERANCE: f64 = 1e-6;
/// A sweep that is only to help the next step of all rows.
const ROUGH_TOLERANCE: f64 = 0.5;

/// An objective that has fallen by this many times its first size has no minimum.
const UNBOUNDED: f64 = 1e30;
const STEPS_PER_METRIC: usize = 4;
/// After so many passes, a checkpoint should get its turn.
const LONG_ITERATION: u32 = 60;

/// How an iteration left the point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Descent {
    Moving,
    Level,
    Stalled,
}

impl Search<'_> {
    /// Gives a verdict once there is no more to do.
    pub fn iterate(&mut self) -> Result<Option<Verdict>, Halt> {
        if !self.state.has_begun() {
            return self.begin().map(|()| None);
        }
        if self.state.objective < -UNBOUNDED * self.state.course.start_objective.abs().max(1.0) {
            return Ok(Some(Verdict::Unbounded));
        }
        if self.state.course.is_approaching {
            return self.go_on_approaching();
        }
        let descent = self.descend()?;
        self.report();
        let is_overdue = self.state.passes - self.state.course.attempt_began > self.problem.most_passes / 3;
        let verdict = match descent {
            Descent::Moving if self.is_stage_overdue() => self.narrow_kinks(descent)?,
            Descent::Moving => (is_overdue && self.has_attempts_left()).then_some(Verdict::OutOfPasses),
            _ if self.learn_scales()? => None,
            _ if !self.state.smoothing.widths.is_empty() => self.narrow_kinks(descent)?,
            _ => self.uncounted(|search| search.judge(descent))?,
        };
        verdict.map_or(Ok(None), |verdict| self.end_attempt(verdict))
    }

    fn begin(&mut self) -> Result<(), Halt> {
        let start = self.evaluate(self.state.rows.start.clone())?;
        let mut candidates = Vec::from_iter(self.is_finite(&start)?.then_some(start));
        if self.state.course.has_proposal {
            let proposed = self.uncounted(|search| search.evaluate(search.state.here.point.clone()))?;
            candidates.extend(self.is_finite(&proposed)?.then_some(proposed));
        }
        let Some(best) = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)) else {
            self.passes.run(Pass::Checked, false, &[], &self.state.rows.start, &[])?;
            return Err(Halt::Failed);
        };
        self.state.rows.start.clone_from(&best.1.point);
        (self.state.course.start_objective, self.state.course.reported, self.state.course.damping) =
            (best.0, best.0, 1e-3);
        (self.state.objective, self.state.here) = best;
        self.measure_weights()?;
        self.state.course.is_approaching = self.needs_approach();
        if self.state.course.is_approaching { Ok(()) } else { self.smooth_kinks() }
    }

    fn go_on_approaching(&mut self) -> Result<Option<Verdict>, Halt> {
        let mut approach = std::mem::take(&mut self.state.approach);
        let (goes_on, state) = (self.approach(&mut approach)?, &mut *self.state);
        (state.approach, state.course.is_approaching, state.course.reported) = (approach, goes_on, state.objective);
        if goes_on || self.problem.may_stop_early {
            return Ok((!goes_on).then_some(Verdict::DiminishingReturns));
        }
        (state.course.approached, state.rows.best) = (Some(state.objective), state.here.point.clone());
        state.smoothing.stage_began = state.passes;
        self.smooth_kinks().map(|()| None)
    }

    pub fn tolerance(&self) -> f64 {
        match () {
            () if !self.state.smoothing.widths.is_empty() => SMOOTHED_TOLERANCE,
            () if self.is_separable() => SEPARABLE_TOLERANCE,
            () => COUPLED_TOLERANCE,
        }
    }

    /// The objective has changed, or the point has jumped.
    pub fn restart(&mut self) {
        self.state.rows.radii.fill(0.0);
        (self.state.course.next, self.state.course.failures) = (Next::Newton, 0);
    }

    pub fn descend(&mut self) -> Result<Descent, Halt> {
        match self.state.course.next {
            _ if self.problem.layout.groups.is_empty() && self.is_separable() => Ok(Descent::Level),
            _ if self.is_separable() => self.descend_by_blocks(),
            Next::Newton | Next::Test => self.descend_together(),
            next => {
                let tolerance = if next == Next::RoughSweep { ROUGH_TOLERANCE } else { self.tolerance() };
                self.state.rows.radii.fill(0.0);
                for (group, places) in self.problem.layout.groups.iter().enumerate() {
                    let size = self.problem.layout.block_size(group);
                    // A large block is dear to measure, and the next step of all rows serves a lone one well.
                    let is_dear = next == Next::RoughSweep
                        && size > 3
                        && self.problem.shape.roles[places[places.len() - 1]].is_bare;
                    for _ in 0..if is_dear { 0 } else { (32 / size).max(1) } {
                        if !self.sweep(group, tolerance, Pass::Product, Scaling::Stiffness)? {
                            break;
                        }
                    }
                }
                self.state.course.next = Next::Newton;
                Ok(Descent::Moving)
            }
        }
    }

    fn descend_by_blocks(&mut self) -> Result<Descent, Halt> {
        let Course { attempt, is_exact, .. } = self.state.course;
        let (product, scaling) = ATTEMPTS.get(attempt).copied().unwrap_or(ATTEMPTS[0]);
        let is_approximate = product == Pass::GaussNewton && self.problem.shape.is_least_squares && !is_exact;
        // Near an optimum with large residuals, Gauss and Newton's method is slow.
        let (product, tolerance) = if is_approximate { (product, 1e-4) } else { (Pass::Product, self.tolerance()) };
        if self.sweep(0, tolerance, product, scaling)? {
            return Ok(Descent::Moving);
        }
        if is_approximate {
            self.state.course.is_exact = true;
            self.restart();
            return Ok(Descent::Moving);
        }
        Ok(Descent::Level)
    }

    fn descend_together(&mut self) -> Result<Descent, Halt> {
        let (face, tolerance) = (self.face(), self.tolerance());
        let metric = self.measure_metric(&face)?;
        if self.hold_collapsing_scales(&metric)? {
            return Ok(Descent::Moving);
        }
        self.set_floors(&metric, &face);
        if self.state.course.next == Next::Test {
            let is_unsettled = self.unsettled_rows(&face, &metric, 100.0 * tolerance).contains(&true);
            let (is_unsettled, course) = (self.any(is_unsettled)?, &mut self.state.course);
            (course.next, course.failures) =
                (if is_unsettled { Next::FineSweep } else { Next::Newton }, course.failures + 1);
            return Ok(match is_unsettled {
                false => Descent::Level,
                true if course.failures > 12 => Descent::Stalled,
                true => Descent::Moving,
            });
        }
        let began = self.state.passes;
        let mut stride = self.newton_step(&face, &metric, tolerance)?;
        // The metric serves for as long as the steps go as it says.
        for step in 1.. {
            // A Hessian that is at hand would have to be summed again for the step that confirms the last.
            if step >= STEPS_PER_METRIC && !(self.state.course.is_confirming && self.pattern().is_some()) {
                break;
            }
            self.report();
            let now = self.face();
            let has_changed =
                metric.joint_blocks().flat_map(|block| block.rows).any(|&row| now.is_free[row] != face.is_free[row]);
            if stride != Stride::Smooth || self.state.passes - began > LONG_ITERATION || self.any(has_changed)? {
                break;
            }
            stride = self.newton_step(&now, &metric, tolerance)?;
        }
        let course = &mut self.state.course;
        course.failures += u32::from(matches!(stride, Stride::Failed { .. }));
        course.next = match stride {
            Stride::Level => Next::Test,
            Stride::Failed { is_near: true } if course.failures > 2 => Next::Test,
            Stride::Failed { .. } if course.failures > 12 => return Ok(Descent::Stalled),
            Stride::Failed { .. } => Next::FineSweep,
            Stride::Rough => Next::RoughSweep,
            Stride::Smooth | Stride::Uneven => Next::Newton,
        };
        if matches!(stride, Stride::Smooth | Stride::Uneven | Stride::Rough) && !course.is_near {
            course.failures = 0;
        }
        // A Hessian that is at hand lasts only for this iteration.
        let tests_now = stride == Stride::Level && self.pattern().is_some();
        if tests_now { self.descend_together() } else { Ok(Descent::Moving) }
    }

    /// The rows that could still gain, each by itself or with its block.
    pub fn unsettled_rows(&self, face: &Face, metric: &Curvature, tolerance: f64) -> Vec<bool> {
        let point = &self.state.here.point;
        let is_unsettled = |row: usize| {
            let (square, scale) = (face.slope[row] * face.slope[row], metric.scale[row]);
            square > tolerance * metric.spread[row]
                && square / scale > (1e-24 * scale * point[row] * point[row]).max(1e-9)
        };
        let mut rows = Vec::from_iter((0..self.len()).map(is_unsettled));
        for block in metric.all_blocks() {
            let is_optimal = self.is_optimal(&block, face, tolerance);
            block.rows.iter().for_each(|&row| rows[row] = !is_optimal && face.is_free[row]);
        }
        rows
    }

    /// Settles on the point to publish, with its true objective.
    pub fn end(&mut self, verdict: Verdict) -> Result<Verdict, Halt> {
        self.uncounted(|search| {
            if !std::mem::take(&mut search.state.smoothing.widths).is_empty() {
                search.move_to(search.state.here.point.clone())?;
            }
            // A learned scale may well raise the objective, of which it is not the minimum.
            let is_comparable = !search.problem.shape.learns_scales();
            let Course { start_objective, approached, .. } = search.state.course;
            let is_worse = |than: f64, now: f64| is_comparable && (now.is_nan() || now > than + 1e-12 * than.abs());
            if search.has_attempts_left() && search.state.course.attempt > 0 {
                let best = search.keep_best();
                search.move_to(best)?;
            }
            if approached.is_some_and(|best| verdict != Verdict::Converged && is_worse(best, search.state.objective)) {
                search.move_to(search.state.rows.best.clone())?;
            }
            if is_worse(start_objective, search.state.objective) {
                search.move_to(search.state.rows.start.clone())?;
            }
            search.state.course.reported = search.state.objective;
            search.review(verdict)
        })
    }
}
