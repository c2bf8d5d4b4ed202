//! A block that is not linear may have several minima, and plateaus. So it goes down from its start in several ways, and
//! keeps the best: always if that costs little, and otherwise if it ends in trouble.

use super::measure::Scaling;
use super::search::Search;
use super::{Halt, Status};
use crate::train::{Pass, Verdict};

pub(super) const ATTEMPTS: [(Pass, Scaling); 3] = [
    (Pass::GaussNewton, Scaling::Stiffness),
    (Pass::GaussNewton, Scaling::Relative),
    (Pass::Product, Scaling::Relative),
];
const SMALL_TERMS: usize = 20_000;

impl Search<'_> {
    pub fn has_attempts_left(&self) -> bool {
        let (shape, layout) = (self.problem.shape, self.problem.layout);
        let is_plain = !shape.is_linear && shape.kinks == 0 && !shape.learns_scales();
        is_plain && layout.is_separable && !layout.groups.is_empty() && self.state.course.attempt < ATTEMPTS.len()
    }

    /// After the last attempt, it goes on from the best.
    pub fn end_attempt(&mut self, verdict: Verdict) -> Result<Option<Verdict>, Halt> {
        if !self.has_attempts_left() {
            return Ok(Some(verdict));
        }
        let (face, is_small) = (self.face(), self.problem.terms <= SMALL_TERMS);
        let metric = self.uncounted(|search| search.measure_metric(&face))?;
        let (unsettled, mut point) = (self.unsettled_rows(&face, &metric, 1e-4), self.keep_best());
        let is_troubled =
            |&row: &usize| unsettled[row] || matches!(self.state.statuses[row], Status::RunsOff | Status::OnPlateau);
        let again = metric.all_blocks().filter(|block| is_small || block.rows.iter().any(is_troubled));
        let again = Vec::from_iter(again.flat_map(|block| block.rows.iter().copied()));
        let (goes_on, state) = (self.any(!again.is_empty())?, &mut *self.state);
        if !goes_on && state.course.attempt == 0 && verdict != Verdict::OutOfPasses {
            return Ok(Some(verdict));
        }
        state.course.attempt = if goes_on { state.course.attempt + 1 } else { ATTEMPTS.len() };
        let is_last = state.course.attempt == ATTEMPTS.len();
        (state.course.attempt_began, state.course.is_exact) = (state.passes, is_last);
        for row in again {
            if is_last {
                // A plateau shows only beside the stiffness that came before it.
                state.rows.stiffness[row] = state.rows.best_stiffness[row];
            } else {
                (point[row], state.rows.stiffness[row]) = (state.rows.start[row], 0.0);
            }
        }
        self.restart();
        self.uncounted(|search| search.move_to(point)).map(|()| None)
    }

    /// Gives each block's best point so far.
    pub fn keep_best(&mut self) -> Vec<f64> {
        let (blocks, state) = (self.lay_out(&self.problem.layout.groups[0]), &mut *self.state);
        if state.course.attempt == 0 {
            state.rows.best.clone_from(&state.here.point);
        }
        for rows in blocks.rows.chunks(blocks.size) {
            let (share, best) = (state.here.shares[rows[0]], state.rows.best_shares[rows[0]]);
            // An exact fit ends at any loss that is far below what its values could change.
            let size: f64 = rows.iter().map(|&row| state.rows.stiffness[row] * state.here.point[row].powi(2)).sum();
            if state.course.attempt == 0 || share < best - 1e-7 * best.abs() - (1e-26 * size).min(0.9 * best.abs()) {
                for &row in rows {
                    (state.rows.best[row], state.rows.best_shares[row]) = (state.here.point[row], share);
                    state.rows.best_stiffness[row] = state.rows.stiffness[row];
                }
            }
        }
        state.rows.best.clone()
    }
}
