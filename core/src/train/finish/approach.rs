//! L-BFGS, scaled by the Hessian's diagonal. Far from the optimum of a model that is not linear, the Hessian holds for
//! too short a way to be worth solving with, and a pass gains more here.

use super::Halt;
use super::search::Search;
use super::secants::{Secant, Secants};
use super::state::Approach;
use super::vectors::{difference, masked, scaled};

/// It ends when so many steps together gain less than this share of the objective.
const STALL_STEPS: usize = 10;
const STALL_GAIN: f64 = 1e-6;
/// Where that ends the fit. The objective of a network varies far more with its start values.
const EARLY_GAIN: f64 = 1e-3;

impl Search<'_> {
    pub fn needs_approach(&self) -> bool {
        !self.problem.shape.is_linear && !self.is_separable()
    }

    /// Takes a step. Returns whether a further one is worth while.
    pub fn approach(&mut self, approach: &mut Approach) -> Result<bool, Halt> {
        if self.state.passes >= approach.rescale_after {
            self.state.rows.scale = self.measure_diagonal()?.scale;
            approach.rescale_after = 2 * self.state.passes + 10;
        }
        let (face, before, secants) = (self.face(), self.state.here.clone(), std::mem::take(&mut self.state.secants));
        let inverse = masked(self.state.rows.scale.iter().map(|scale| 1.0 / scale).collect(), &face.is_free);
        let divided =
            |vector: &[f64]| Vec::from_iter(vector.iter().zip(&inverse).map(|(entry, inverse)| entry * inverse));
        let size = match secants.last() {
            Some(last) => last.curvature / self.dot(&divided(&last.change), &last.change)?,
            None => 1.0 / self.problem.shape.roles.len() as f64,
        };
        let uphill = secants.divide(|a, b| self.dot(a, b), &face.slope, |rest| scaled(size, &divided(rest)))?;
        let step = scaled(-1.0, &masked(uphill, &face.is_free));
        let (predicted, objective, has_secants) =
            (-0.5 * self.dot(&step, &face.slope)?, self.state.objective, secants.last().is_some());
        if !(predicted > 0.0 && self.line_search(&face, &step, predicted, false)?.is_some()) {
            return Ok(has_secants);
        }

        self.state.secants = secants;
        let (here, is_free) = (&self.state.here, self.face().is_free);
        let (step, change) = (difference(&here.point, &before.point), difference(&here.gradient, &before.gradient));
        // Rows that a bound holds would only blur what the others show.
        let is_moving = Vec::from_iter(face.is_free.iter().zip(is_free).map(|(&before, now)| before && now));
        let (step, change) = (masked(step, &is_moving), masked(change, &is_moving));
        let curvature = self.dot(&step, &change)?;
        if curvature > 1e-8 * predicted {
            let capacity = Secants::capacity(self.problem.rows, self.problem.terms);
            self.state.secants.push(Secant { step, change, curvature }, capacity);
        }
        approach.objectives.push_back(objective);
        let earlier = (approach.objectives.len() == STALL_STEPS).then(|| approach.objectives.pop_front()).flatten();
        let least = if self.problem.may_stop_early { EARLY_GAIN } else { STALL_GAIN };
        Ok(earlier.is_none_or(|earlier| earlier - self.state.objective > least * self.state.objective.abs()))
    }
}
