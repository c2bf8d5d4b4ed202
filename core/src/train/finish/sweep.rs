//! Steps the blocks of one group, each within its own trust region and judged by its own observations' losses. So a
//! small series is fitted as well as a huge one beside it.

use super::block::Block;
use super::curvature::Curvature;
use super::face::Face;
use super::measure::Scaling;
use super::search::{Search, gain};
use super::state::Evaluation;
use super::vectors::dot;
use super::{Halt, Status};
use crate::train::Pass;

/// A block that can gain less than this, or this share of its first dispersion, may be running off to infinity.
pub(super) const FLOOR: f64 = 1e-11;
/// From this share of a value on, a step is long; and from this share of a direction on, a row has a part in it.
pub(super) const NOTICEABLE: f64 = 1e-3;
/// The radius of a block that no step has helped. Zero stands for one that is yet to be chosen.
const STALLED: f64 = -1.0;
const MOST_TRIALS: usize = 8;

/// A block's step that waits to be judged.
struct Trial<'a> {
    block: Block<'a>,
    predicted: f64,
    length: f64,
}

impl Search<'_> {
    /// Returns whether any block was short of the `tolerance`, and not stalled.
    pub fn sweep(&mut self, group: usize, tolerance: f64, product: Pass, scaling: Scaling) -> Result<bool, Halt> {
        let face = self.face();
        let curvature = self.measure(&face, Some(group), product, scaling)?;
        if self.hold_collapsing_scales(&curvature)? {
            return Ok(true);
        }
        self.set_floors(&curvature, &face);
        let is_open = |block: &Block| {
            self.state.rows.radii[block.rows[0]] != STALLED && !self.is_settled(block, &face, tolerance)
        };
        let (mut open, mut point) =
            (Vec::from_iter(curvature.blocks(group).filter(is_open)), self.state.here.point.clone());
        if !self.any(!open.is_empty())? {
            return Ok(false);
        }
        for round in 0.. {
            // The last round only takes back the steps that failed.
            open.truncate(if round < MOST_TRIALS && self.passes_left() > 1 { usize::MAX } else { 0 });
            let trials = Vec::from_iter(open.drain(..).filter_map(|block| self.propose(block, &face, &mut point)));
            let there = self.evaluate(point.clone())?;
            for trial in trials {
                if !self.is_better(&trial, &face, &there.1) {
                    trial.block.rows.iter().for_each(|&row| point[row] = self.state.here.point[row]);
                    open.push(trial.block);
                }
            }
            if !self.any(!open.is_empty())? {
                self.accept(there)?;
                break;
            }
        }
        Ok(true)
    }

    pub fn set_floors(&mut self, curvature: &Curvature, face: &Face) {
        for block in curvature.all_blocks() {
            if let floor @ 0.0 = &mut self.state.rows.floors[block.rows[0]] {
                *floor = FLOOR * block.dispersion(face).clamp(1e-6, 1.0);
            }
        }
    }

    pub fn is_settled(&self, block: &Block, face: &Face, tolerance: f64) -> bool {
        let point = &self.state.here.point;
        let is_slight = || {
            let slopes = block.slopes(face);
            let is_long = |(&row, along): (&usize, f64)| along.abs() > NOTICEABLE * point[row].abs();
            // Beside other groups, the slope may be only their rounding.
            block.decrement(&slopes) <= self.state.rows.floors[block.rows[0]]
                && (!self.is_separable()
                    || block.rows.iter().zip(block.combine(&block.newton_step(&slopes))).any(is_long))
        };
        block.concave().is_none() && (block.is_level(face, point, tolerance) || is_slight())
    }

    /// As [`Self::is_settled`], but a block that no step helps may be a hundredth of a standard error off: so far can the
    /// rounding of its loss keep it.
    pub fn is_optimal(&self, block: &Block, face: &Face, tolerance: f64) -> bool {
        let is_stalled = self.state.rows.radii[block.rows[0]] == STALLED;
        self.is_settled(block, face, tolerance) || is_stalled && block.is_level(face, &self.state.here.point, 1e-4)
    }

    /// Writes a block's step into `point`, unless its trust region has closed.
    fn propose<'b>(&mut self, block: Block<'b>, face: &Face, point: &mut [f64]) -> Option<Trial<'b>> {
        let (Evaluation { point: from, shares, .. }, scale) = (&self.state.here, block.scale);
        let (slopes, first) = (block.slopes(face), block.rows[0]);
        let free = block.rows.iter().filter(|&&row| face.is_free[row]);
        let size = free.map(|&row| scale[row] * from[row] * from[row]).sum::<f64>().sqrt();
        let saddle = block.concave().filter(|_| block.is_level(face, from, 1e-6));
        let exit = saddle.map(|at| (at, (shares[first].abs().max(1e-3) / -block.values[at]).sqrt()));
        let radius = &mut self.state.rows.radii[first];
        if *radius == 0.0 {
            let (newton, is_bold) = (block.newton_step(&slopes), self.problem.shape.is_linear || size == 0.0);
            *radius =
                exit.map_or(if is_bold { dot(&newton, &newton).sqrt() } else { 0.1 * size }, |(_, length)| length);
            *radius = radius.min(1e100);
        }
        while *radius > (1e-16 * size).max(1e-100) {
            let mut step = block.step(&slopes, *radius);
            if let Some((at, length)) = exit {
                step[at] = -slopes[at].signum() * length.min(*radius);
            }
            let (wanted, mut is_clamped) = (dot(&step, &step).sqrt(), false);
            for (&row, along) in block.rows.iter().zip(block.combine(&step)) {
                point[row] = face.clamp(row, from[row] + along);
                is_clamped |= point[row] != from[row] + along;
            }
            if is_clamped {
                step = block.coordinates(|row| scale[row] * (point[row] - from[row]));
            }
            let predicted = block.predicted_gain(&slopes, &step);
            if predicted > 0.0 && block.rows.iter().any(|&row| point[row] != from[row]) {
                return Some(Trial { block, predicted, length: wanted });
            }
            *radius = 0.5 * wanted.min(*radius);
        }
        *radius = STALLED;
        block.rows.iter().for_each(|&row| point[row] = from[row]);
        None
    }

    /// Also adapts the block's trust region.
    fn is_better(&mut self, Trial { block, predicted, length }: &Trial, face: &Face, there: &Evaluation) -> bool {
        let (here, first) = (&self.state.here, block.rows[0]);
        let along = |slope: &dyn Fn(usize) -> f64| -> f64 {
            block.rows.iter().map(|&row| (there.point[row] - here.point[row]) * slope(row)).sum()
        };
        let fall = here.shares[first] - there.shares[first] - along(&|row| self.state.rows.tilt[row]);
        let by_slopes = -0.5 * along(&|row| face.slope[row] + self.slope_at(there, row));
        let ratio = gain(fall, by_slopes, *predicted, here.shares[first]) / predicted;
        let radius = &mut self.state.rows.radii[first];
        *radius = match ratio {
            0.99..1.01 if self.problem.shape.is_linear => radius.max(8.0 * length),
            0.75.. => radius.max(2.0 * length),
            0.25.. => *radius,
            1e-4.. => 0.5 * length,
            -1e3.. => 0.25 * length,
            _ => 0.1 * length,
        };
        ratio >= 1e-4
    }

    /// Where some observations fit exactly, their sd falls to the rounding of the data, and their weight then drowns all
    /// else. Such a scale goes back to its start, and stays there. Returns whether any did.
    pub fn hold_collapsing_scales(&mut self, curvature: &Curvature) -> Result<bool, Halt> {
        let (Evaluation { point, shares, .. }, start) = (&self.state.here, &self.state.rows.start);
        // The square of the number of standard errors that a value is from zero.
        let sharpness = |row: usize| curvature.diagonal[row].abs() * (point[row] * point[row]).max(1e-40);
        let sharpest = self.passes.greatest((0..point.len()).map(sharpness).fold(0.0, f64::max))?;
        if sharpest < 1e20 {
            return Ok(false);
        }
        let (roles, mut held) = (Vec::from_iter(self.rows()), Vec::new());
        for block in curvature.all_blocks() {
            let (size, is_bare) =
                (shares[block.rows[0]].abs().max(1.0), block.rows.iter().any(|&row| roles[row].2.is_bare));
            let own = if is_bare { sharpest } else { block.rows.iter().map(|&row| sharpness(row)).fold(0.0, f64::max) };
            let is_written_out = shares[block.rows[0]] < 0.0 && block.rows.iter().all(|&row| !roles[row].2.is_scale);
            let is_scale = |&&row: &&usize| {
                let ((_, segment, role), moved) = (roles[row], point[row] - start[row]);
                // The log of a scale shows as a value that has gone far without curvature.
                let is_flat = moved.abs() > 8.0 && curvature.diagonal[row].abs() * moved * moved < 1e3 * size;
                match segment.trained.low {
                    0.0 => role.is_scale && point[row] < 1e-6 * start[row],
                    low => {
                        low.is_infinite()
                            && (is_flat && (role.is_scale || is_written_out)
                                || role.is_scale && point[row].abs() < 1e-6 * start[row].abs())
                    }
                }
            };
            held.extend(
                block.rows.iter().filter(|_| own >= 1e20 * size).filter(is_scale).map(|&row| (row, block.rows)),
            );
        }
        if !self.any(!held.is_empty())? {
            return Ok(false);
        }
        let mut point = self.state.here.point.clone();
        for (row, block) in held {
            (point[row], self.state.statuses[row]) = (self.state.rows.start[row], Status::Collapses);
            block.iter().for_each(|&row| (self.state.rows.stiffness[row], self.state.rows.radii[row]) = (0.0, 0.0));
        }
        self.state.secants.clear();
        // An objective that the collapse has lowered is none to go back to.
        self.state.course.approached = None;
        self.uncounted(|search| search.move_to(point)).map(|()| true)
    }
}
