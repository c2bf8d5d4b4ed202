//! The finish: L-BFGS, scaled by the Hessian's diagonal and projected onto the bounds.
//!
//! It never runs a pass itself. It names the next one, and is told the sums; in between it can be checkpointed. Each
//! process has a finish for its own rows. All decide by the same sums, and so take the same turns.

#[cfg(test)]
mod tests;
mod vectors;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use self::vectors::{Reduce, Segment};
use self::vectors::{add_scaled, difference, dots, product};
use super::Task;

/// The objective has stopped falling when this many iterations together gain less than a share of it. A search that
/// has gone on for long converges slowly, and its last digits are not worth as many passes again.
const STALL_ITERATIONS: usize = 10;
const STALL_GAIN: f64 = 1e-10;
const LONG_SEARCH_PASSES: u32 = 200;
const LONG_SEARCH_STALL_GAIN: f64 = 2e-7;
/// The share of the predicted fall that a step must achieve (Armijo's condition).
const SUFFICIENT_FALL: f64 = 1e-4;
const MOST_BACKTRACKS: u32 = 25;

/// Its vectors are left out of its serial form, which is therefore the same in every process: see [`Self::vectors`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finish {
    #[serde(skip)]
    pub segments: Vec<Segment>,
    /// How many parameters are trained.
    parameters: usize,
    phase: Phase,
    passes: u32,
    /// The best point so far, its objective and its gradient.
    #[serde(skip)]
    pub point: Vec<f64>,
    pub objective: f64,
    #[serde(skip)]
    gradient: Vec<f64>,
    /// The inverse of the Hessian's diagonal, and the pass after which to measure it again.
    #[serde(skip)]
    scale: Vec<f64>,
    rescale_after: u32,
    /// That of the line search.
    #[serde(skip)]
    direction: Vec<f64>,
    /// The latest steps, with the change in the gradient that each made, and how many to keep.
    pairs: VecDeque<Pair>,
    memory: usize,
    recent_objectives: VecDeque<f64>,
}

/// What a pass found: the objective, and for each of this process's rows its sum and its reach.
#[derive(Clone, Debug)]
pub struct Sums {
    pub objective: f64,
    pub totals: Vec<f64>,
    pub counts: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Phase {
    Start,
    Rescale,
    Search { length: f64, backtracks: u32 },
    Converged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pair {
    #[serde(skip)]
    step: Vec<f64>,
    #[serde(skip)]
    change: Vec<f64>,
    curvature: f64,
}

impl Finish {
    pub fn new(point: Vec<f64>, segments: Vec<Segment>, parameters: usize) -> Self {
        let zeros = vec![0.0; point.len()];
        Self {
            segments,
            parameters,
            phase: Phase::Start,
            passes: 0,
            point,
            objective: f64::NAN,
            gradient: zeros.clone(),
            scale: zeros.clone(),
            rescale_after: 0,
            direction: zeros,
            pairs: VecDeque::new(),
            memory: 0,
            recent_objectives: VecDeque::new(),
        }
    }

    /// The most vectors that a finish of so many rows and passes holds at once, with their copies in a checkpoint. A pass
    /// needs fewer than that for its work.
    pub fn most_vectors(rows: usize, passes: u32) -> usize {
        2 * (4 + 2 * memory(f64::INFINITY, rows).min(passes as usize))
    }

    pub fn has_converged(&self) -> bool {
        matches!(self.phase, Phase::Converged)
    }

    /// All of its vectors, to save or to restore.
    pub fn vectors(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        let pairs = self.pairs.iter_mut().flat_map(|pair| [&mut pair.step, &mut pair.change]);
        [&mut self.point, &mut self.gradient, &mut self.scale, &mut self.direction].into_iter().chain(pairs)
    }

    /// The kind of the next pass, and its point.
    pub fn next_pass(&self) -> (Task, Vec<f64>) {
        let task = match self.phase {
            Phase::Rescale => Task::Curvature,
            phase => Task::Gradient { is_trial: matches!(phase, Phase::Search { .. }) },
        };
        (task, self.trial())
    }

    pub fn absorb<R: Reduce>(&mut self, sums: Sums, reduce: &R) -> Result<(), R::Error> {
        self.passes += 1;
        self.phase = match self.phase {
            Phase::Start => {
                let totals = reduce.sums(&[vec![sums.counts.iter().sum()], vec![sums.counts.len() as f64]])?;
                self.memory = memory(totals[0] / totals[1], totals[1] as usize);
                (self.objective, self.gradient) = (sums.objective, sums.totals);
                Phase::Rescale
            }
            Phase::Rescale => {
                self.rescale(&sums, reduce)?;
                self.search(1.0, reduce)?
            }
            Phase::Search { length, backtracks } => self.judge(sums, length, backtracks, reduce)?,
            Phase::Converged => Phase::Converged,
        };
        Ok(())
    }

    fn judge<R: Reduce>(&mut self, sums: Sums, length: f64, backtracks: u32, reduce: &R) -> Result<Phase, R::Error> {
        let (trial, change) = (self.trial(), difference(&sums.totals, &self.gradient));
        let step = difference(&trial, &self.point);
        let products = reduce.sums(&[self.dots(&self.gradient, &step), self.dots(&step, &change)])?;
        let (slope, curvature, rise) = (products[0], products[1], sums.objective - self.objective);
        // Any row of the gradient that is not finite shows in the curvature, even where its step is zero.
        let is_finite = rise.is_finite() && curvature.is_finite();
        if !(is_finite && rise < 0.0 && rise <= SUFFICIENT_FALL * slope) {
            let is_below_rounding = slope.abs() <= f64::EPSILON * self.objective.abs();
            if backtracks < MOST_BACKTRACKS && !is_below_rounding {
                // To the minimum of the parabola through both ends.
                let shrink =
                    if is_finite && slope < 0.0 { (-slope / (2.0 * (rise - slope))).clamp(0.1, 0.5) } else { 0.1 };
                return Ok(Phase::Search { length: length * shrink, backtracks: backtracks + 1 });
            }
            return Ok(if std::mem::take(&mut self.pairs).is_empty() { Phase::Converged } else { Phase::Rescale });
        }

        let is_convex = curvature > -1e-8 * slope;
        if is_convex {
            self.pairs.drain(..(self.pairs.len() + 1).saturating_sub(self.memory));
            self.pairs.push_back(Pair { step, change, curvature });
        }
        self.recent_objectives.push_back(self.objective);
        (self.point, self.objective, self.gradient) = (trial, sums.objective, sums.totals);
        let earlier =
            (self.recent_objectives.len() == STALL_ITERATIONS).then(|| self.recent_objectives.pop_front()).flatten();
        let least_gain = if self.passes < LONG_SEARCH_PASSES { STALL_GAIN } else { LONG_SEARCH_STALL_GAIN };
        match earlier {
            Some(earlier) if earlier - self.objective <= least_gain * self.objective.abs() => Ok(Phase::Converged),
            _ if self.passes >= self.rescale_after => Ok(Phase::Rescale),
            // A step that met no curvature taught nothing, so the next must be bolder.
            _ => self.search(if is_convex { 1.0 } else { 4.0 * length }, reduce),
        }
    }

    /// Where the diagonal is near zero, as under a piecewise linear loss, a row's reach stands in for it.
    fn rescale<R: Reduce>(&mut self, sums: &Sums, reduce: &R) -> Result<(), R::Error> {
        let magnitude = |row: usize| if sums.totals[row].is_finite() { sums.totals[row].abs() } else { 0.0 };
        // For each parameter, the magnitudes and then the counts.
        let mut terms = vec![Vec::new(); 2 * self.parameters];
        for Segment { place, rows, .. } in &self.segments {
            terms[2 * place].push(rows.clone().map(magnitude).sum());
            terms[2 * place + 1].push(sums.counts[rows.clone()].iter().sum());
        }
        let totals = reduce.sums(&terms)?;
        let per_reach = |totals: &[f64]| {
            let [magnitudes, counts] = [0, 1].map(|first| totals.iter().skip(first).step_by(2).sum::<f64>());
            Some(magnitudes / counts).filter(|mean| mean.is_normal())
        };
        let overall = per_reach(&totals).unwrap_or(1.0);
        for Segment { place, trained, rows } in &self.segments {
            let floor = per_reach(&totals[2 * place..][..2]).map_or(overall, |mean| 1e-4 * mean);
            for row in rows.clone() {
                let is_free = sums.counts[row] > 0.0 && trained.rate > 0.0;
                self.scale[row] = if is_free { 1.0 / magnitude(row).max(floor * sums.counts[row]) } else { 0.0 };
            }
        }
        self.rescale_after = 2 * self.passes + 10;
        Ok(())
    }

    /// The two-loop recursion, over the rows that no bound holds.
    fn search<R: Reduce>(&mut self, length: f64, reduce: &R) -> Result<Phase, R::Error> {
        let dot = |a: &[f64], b: &[f64]| Ok(reduce.sums(&[self.dots(a, b)])?[0]);
        let (free, held) = self.free_rows();
        let mut curvatures: Vec<f64> = self.pairs.iter().map(|pair| pair.curvature).collect();
        let is_restricted = reduce.sums(&[vec![held as f64]])?[0] > 0.0;
        if is_restricted {
            let terms = self.pairs.iter().map(|pair| self.dots(&product(&pair.step, &free), &pair.change));
            curvatures = reduce.sums(&terms.collect::<Vec<_>>())?;
        }
        let pairs: Vec<(&Pair, f64)> =
            self.pairs.iter().zip(curvatures).filter(|(_, curvature)| *curvature > 0.0).collect();
        // The direction stays zero in the rows that are held, so that they add nothing to a product.
        let add = |direction: &mut [f64], factor: f64, terms: &[f64]| {
            add_scaled(direction, factor, is_restricted.then(|| product(terms, &free)).as_deref().unwrap_or(terms));
        };

        let mut direction = vec![0.0; free.len()];
        add_scaled(&mut direction, -1.0, &product(&self.gradient, &free));
        let mut weights = Vec::new();
        for (pair, curvature) in pairs.iter().rev() {
            weights.push(dot(&pair.step, &direction)? / curvature);
            add(&mut direction, -weights[weights.len() - 1], &pair.change);
        }
        let scale = product(&self.scale, &free);
        let size = match pairs.last() {
            Some((pair, curvature)) => curvature / dot(&product(&pair.change, &scale), &pair.change)?,
            None => 1.0 / self.parameters as f64,
        };
        direction.iter_mut().zip(scale).for_each(|(direction, scale)| *direction *= size * scale);
        for ((pair, curvature), weight) in pairs.iter().zip(weights.iter().rev()) {
            let correction = weight - dot(&pair.change, &direction)? / curvature;
            add(&mut direction, correction, &pair.step);
        }
        if dot(&direction, &self.gradient)? < 0.0 {
            self.direction = direction;
            Ok(Phase::Search { length, backtracks: 0 })
        } else if std::mem::take(&mut self.pairs).is_empty() {
            Ok(Phase::Converged)
        } else {
            self.search(1.0, reduce)
        }
    }

    /// 1 for each row that may move, and how many more could but for a bound.
    fn free_rows(&self) -> (Vec<f64>, usize) {
        let (mut free, mut held) = (vec![0.0; self.point.len()], 0);
        for Segment { trained, rows, .. } in &self.segments {
            for row in rows.clone().filter(|&row| self.scale[row] > 0.0) {
                let (x, slope) = (self.point[row], self.gradient[row]);
                let is_held = x <= trained.low && slope > 0.0 || x >= trained.high && slope < 0.0;
                free[row] = f64::from(!is_held);
                held += usize::from(is_held);
            }
        }
        (free, held)
    }

    fn trial(&self) -> Vec<f64> {
        let mut trial = self.point.clone();
        if let Phase::Search { length, .. } = self.phase {
            add_scaled(&mut trial, length, &self.direction);
            for Segment { trained, rows, .. } in &self.segments {
                trial[rows.clone()].iter_mut().for_each(|x| *x = x.clamp(trained.low, trained.high));
            }
        }
        trial
    }

    fn dots(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        dots(&self.segments, a, b)
    }
}

/// How many pairs to keep. More save passes, and are worth it while a pass costs far more than the search between two.
fn memory(mean_reach: f64, rows: usize) -> usize {
    ((mean_reach / 4.0) as usize).clamp(40, 200).min((1 << 24) / rows.max(1)).max(5)
}
