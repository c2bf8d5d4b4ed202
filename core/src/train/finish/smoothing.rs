//! Reaches an optimum that lies on kinks, as the limit of smooth ones.
//!
//! Each kink is replaced by a parabola, which is narrowed whenever the point is level. Once the same observations stay
//! within it, the optimum is linear in its width. So the next one is known, and at last the one at a width of zero.

use super::Halt;
use super::course::Descent;
use super::search::Search;
use super::state::Smoothing;
use super::vectors::{difference, scaled};
use crate::train::{Pass, Verdict};

/// The first width, over the mean distance from the kink, and each later one over the last.
const FIRST_WIDTH: f64 = 0.5;
const NARROWING: f64 = 0.1;
/// The point has converged if it was level after so many narrowings. Further ones serve small series beside large.
const DECISIVE_STAGE: u32 = 6;
const LAST_STAGE: u32 = 12;

impl Search<'_> {
    pub fn smooth_kinks(&mut self) -> Result<(), Halt> {
        // After an approach, the point need not travel far.
        let first = if self.needs_approach() { NARROWING * NARROWING * FIRST_WIDTH } else { FIRST_WIDTH };
        let (kinks, mut widths) = (self.problem.shape.kinks, Vec::new());
        for kink in 0..kinks {
            let gates = Vec::from_iter((0..kinks).map(|other| f64::from(other == kink)));
            let distance = self.passes.run(Pass::Distance, false, &gates, &self.state.here.point, &[])?.total;
            widths.push(first * if distance.is_normal() { distance / self.problem.observations as f64 } else { 1.0 });
        }
        // A parabola that is too wide may lead out of a function's domain.
        for _ in 0..if kinks > 0 { LAST_STAGE } else { 0 } {
            self.state.smoothing.widths.clone_from(&widths);
            let here = self.uncounted(|search| search.evaluate(search.state.here.point.clone()))?;
            if self.is_finite(&here)? {
                return self.accept(here);
            }
            widths = scaled(NARROWING, &widths);
        }
        self.state.smoothing.widths.clear();
        Ok(())
    }

    /// A wide parabola must not take all passes.
    pub fn is_stage_overdue(&self) -> bool {
        let Smoothing { widths, stage_began, .. } = &self.state.smoothing;
        !widths.is_empty()
            && self.state.passes - stage_began > (self.problem.most_passes / (DECISIVE_STAGE + 2)).max(10)
    }

    pub fn narrow_kinks(&mut self, descent: Descent) -> Result<Option<Verdict>, Halt> {
        let (stage, point) = (self.state.smoothing.stage, self.state.here.point.clone());
        if stage == 0 && descent != Descent::Moving && self.uncounted(Self::leave_saddle)? {
            return Ok(None);
        }
        let (objective, exact) =
            (self.state.objective, self.passes.run(Pass::Gradient, false, &[], &point, &[])?.total);
        self.state.course.reported = self.state.course.reported.min(exact);
        self.restart();
        if exact == objective && stage < DECISIVE_STAGE {
            (self.state.smoothing.widths, self.metric) = Default::default();
            self.state.marginal.reopen();
            return Ok(None);
        }
        let face = self.face();
        let trend = difference(&point, if stage == 0 { &point } else { &self.state.rows.smoother });
        let smoothing = &mut self.state.smoothing;
        smoothing.is_decided |= stage >= DECISIVE_STAGE && descent == Descent::Level;
        let is_last = stage == LAST_STAGE || smoothing.is_decided && descent != Descent::Level;
        (smoothing.stage, smoothing.stage_began, smoothing.ends_on_kink) = (stage + 1, self.state.passes, is_last);
        smoothing.widths = if is_last { Vec::new() } else { scaled(NARROWING, &smoothing.widths) };
        let ahead = face.project(&point, if is_last { NARROWING / (1.0 - NARROWING) } else { NARROWING }, &trend);
        self.state.rows.smoother.clone_from(&point);
        self.state.secants.clear();
        self.uncounted(|search| {
            let (here, ahead) = (search.evaluate(point)?, search.evaluate(ahead)?);
            let is_better = search.is_finite(&ahead)? && ahead.0 <= here.0 + 1e-15 * here.0.abs();
            search.accept(if is_better { ahead } else { here })
        })?;
        Ok(is_last.then_some(if self.state.smoothing.is_decided { Verdict::Converged } else { Verdict::Stalled }))
    }
}
