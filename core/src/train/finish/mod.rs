//! The finish: L-BFGS, scaled by the Hessian's diagonal and projected onto the bounds.
//!
//! It never runs a pass itself. It names the next one, and is told the sums; in between it can be checkpointed.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{State, Sums, Task, Trained};
use crate::settings::Precision;

/// The objective has stopped falling when this many iterations together gain less than a share of it. A search that
/// has gone on for long converges slowly, and its last digits are not worth as many passes again.
const STALL_ITERATIONS: usize = 10;
const STALL_GAIN: f64 = 1e-10;
const LONG_SEARCH_PASSES: u32 = 200;
const LONG_SEARCH_STALL_GAIN: f64 = 2e-7;
/// The share of the predicted fall that a step must achieve (Armijo's condition).
const SUFFICIENT_FALL: f64 = 1e-4;
const MOST_BACKTRACKS: u32 = 25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finish {
    /// Each trained parameter, with its number of rows. Vectors hold their rows end to end.
    layout: Vec<(Trained, usize)>,
    phase: Phase,
    pub passes: u32,
    /// The best point so far, its objective and its gradient.
    point: Vec<f64>,
    pub objective: f64,
    gradient: Vec<f64>,
    /// The inverse of the Hessian's diagonal, and the pass after which to measure it again.
    scale: Vec<f64>,
    rescale_after: u32,
    /// The latest steps, with the change in the gradient that each made.
    pairs: VecDeque<Pair>,
    recent_objectives: VecDeque<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Phase {
    Start,
    Rescale,
    Search { direction: Vec<f64>, length: f64, backtracks: u32 },
    Converged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

impl Finish {
    pub fn new(state: &State, trained: &[Trained]) -> Self {
        let values = |trained: &Trained| &state.parameters[trained.id.index()].value;
        Self {
            layout: trained.iter().map(|trained| (*trained, values(trained).len())).collect(),
            phase: Phase::Start,
            passes: 0,
            point: trained.iter().flat_map(values).copied().collect(),
            objective: f64::NAN,
            gradient: Vec::new(),
            scale: Vec::new(),
            rescale_after: 0,
            pairs: VecDeque::new(),
            recent_objectives: VecDeque::new(),
        }
    }

    pub fn has_converged(&self) -> bool {
        matches!(self.phase, Phase::Converged)
    }

    /// Sets `state` to the point of the next pass, and says which kind of pass that is.
    pub fn prepare(&self, state: &mut State) -> Task {
        self.write(&self.trial(), state, Precision::F64);
        match self.phase {
            Phase::Rescale => Task::Curvature,
            _ => Task::Gradient { is_trial: matches!(self.phase, Phase::Search { .. }) },
        }
    }

    /// Sets `state` to the best point so far.
    pub fn conclude(&self, state: &mut State, precision: Precision) {
        self.write(&self.point, state, precision);
    }

    pub fn absorb(&mut self, sums: Sums) {
        self.passes += 1;
        let trial = self.trial();
        self.phase = match std::mem::replace(&mut self.phase, Phase::Start) {
            Phase::Start => {
                (self.objective, self.gradient) = (sums.objective, sums.totals);
                Phase::Rescale
            }
            Phase::Rescale => {
                self.rescale(&sums);
                self.search(1.0)
            }
            Phase::Search { direction, length, backtracks } => self.judge(trial, sums, direction, length, backtracks),
            Phase::Converged => Phase::Converged,
        };
    }

    fn judge(&mut self, trial: Vec<f64>, sums: Sums, direction: Vec<f64>, length: f64, backtracks: u32) -> Phase {
        let step = difference(&trial, &self.point);
        let (slope, rise) = (dot(&self.gradient, &step), sums.objective - self.objective);
        let is_finite = rise.is_finite() && sums.totals.iter().all(|total| total.is_finite());
        if !(is_finite && rise < 0.0 && rise <= SUFFICIENT_FALL * slope) {
            let is_below_rounding = slope.abs() <= f64::EPSILON * self.objective.abs();
            if backtracks < MOST_BACKTRACKS && !is_below_rounding {
                // To the minimum of the parabola through both ends.
                let shrink =
                    if is_finite && slope < 0.0 { (-slope / (2.0 * (rise - slope))).clamp(0.1, 0.5) } else { 0.1 };
                return Phase::Search { direction, length: length * shrink, backtracks: backtracks + 1 };
            }
            return if std::mem::take(&mut self.pairs).is_empty() { Phase::Converged } else { Phase::Rescale };
        }

        let change = difference(&sums.totals, &self.gradient);
        let curvature = dot(&step, &change);
        let is_convex = curvature > -1e-8 * slope;
        if is_convex {
            let memory = memory(&sums.counts);
            self.pairs.drain(..(self.pairs.len() + 1).saturating_sub(memory));
            self.pairs.push_back(Pair { step, change, curvature });
        }
        self.recent_objectives.push_back(self.objective);
        (self.point, self.objective, self.gradient) = (trial, sums.objective, sums.totals);
        let earlier =
            (self.recent_objectives.len() == STALL_ITERATIONS).then(|| self.recent_objectives.pop_front()).flatten();
        let least_gain = if self.passes < LONG_SEARCH_PASSES { STALL_GAIN } else { LONG_SEARCH_STALL_GAIN };
        match earlier {
            Some(earlier) if earlier - self.objective <= least_gain * self.objective.abs() => Phase::Converged,
            _ if self.passes >= self.rescale_after => Phase::Rescale,
            // A step that met no curvature taught nothing, so the next must be bolder.
            _ => self.search(if is_convex { 1.0 } else { 4.0 * length }),
        }
    }

    /// Where the diagonal is near zero, as under a piecewise linear loss, a row's reach stands in for it.
    fn rescale(&mut self, sums: &Sums) {
        let magnitudes: Vec<f64> =
            sums.totals.iter().map(|total| if total.is_finite() { total.abs() } else { 0.0 }).collect();
        let per_reach = |rows: std::ops::Range<usize>| {
            Some(magnitudes[rows.clone()].iter().sum::<f64>() / sums.counts[rows].iter().sum::<f64>())
                .filter(|mean| mean.is_normal())
        };
        let overall = per_reach(0..magnitudes.len()).unwrap_or(1.0);
        self.scale.clear();
        for &(trained, rows) in &self.layout {
            let rows = self.scale.len()..self.scale.len() + rows;
            let floor = per_reach(rows.clone()).map_or(overall, |mean| 1e-4 * mean);
            let is_free = |row: usize| sums.counts[row] > 0.0 && trained.rate > 0.0;
            self.scale.extend(
                rows.map(|row| if is_free(row) { 1.0 / magnitudes[row].max(floor * sums.counts[row]) } else { 0.0 }),
            );
        }
        self.rescale_after = 2 * self.passes + 10;
    }

    /// The two-loop recursion, over the rows that no bound holds.
    fn search(&mut self, length: f64) -> Phase {
        let is_held =
            |((x, g), (low, high)): ((&f64, &f64), (f64, f64))| *x <= low && *g > 0.0 || *x >= high && *g < 0.0;
        let held = self.point.iter().zip(&self.gradient).zip(self.bounds()).map(is_held);
        let free: Vec<f64> = held.zip(&self.scale).map(|(held, &scale)| f64::from(!held && scale > 0.0)).collect();
        let restrict = |vector: &[f64]| -> Vec<f64> { vector.iter().zip(&free).map(|(x, free)| x * free).collect() };
        let restricted: Vec<Pair>;
        let pairs: Vec<&Pair> = if free.iter().zip(&self.scale).all(|(&free, &scale)| free == 1.0 || scale == 0.0) {
            self.pairs.iter().collect()
        } else {
            let restrict = |pair: &Pair| {
                let (step, change) = (restrict(&pair.step), restrict(&pair.change));
                Pair { curvature: dot(&step, &change), step, change }
            };
            restricted = self.pairs.iter().map(restrict).collect();
            restricted.iter().filter(|pair| pair.curvature > 0.0).collect()
        };

        let mut direction: Vec<f64> = restrict(&self.gradient).iter().map(|g| -g).collect();
        let mut weights = Vec::new();
        for pair in pairs.iter().rev() {
            weights.push(dot(&pair.step, &direction) / pair.curvature);
            add_scaled(&mut direction, -weights[weights.len() - 1], &pair.change);
        }
        let scaled_norm = |change: &[f64]| change.iter().zip(&self.scale).map(|(y, scale)| y * y * scale).sum::<f64>();
        let size =
            pairs.last().map_or(1.0 / self.layout.len() as f64, |pair| pair.curvature / scaled_norm(&pair.change));
        direction.iter_mut().zip(&self.scale).for_each(|(d, scale)| *d *= size * scale);
        for (pair, weight) in pairs.iter().zip(weights.iter().rev()) {
            let correction = weight - dot(&pair.change, &direction) / pair.curvature;
            add_scaled(&mut direction, correction, &pair.step);
        }
        if dot(&direction, &self.gradient) < 0.0 {
            Phase::Search { direction, length, backtracks: 0 }
        } else if std::mem::take(&mut self.pairs).is_empty() {
            Phase::Converged
        } else {
            self.search(1.0)
        }
    }

    fn trial(&self) -> Vec<f64> {
        let Phase::Search { direction, length, .. } = &self.phase else { return self.point.clone() };
        let moved = self.point.iter().zip(direction).map(|(x, d)| x + length * d);
        moved.zip(self.bounds()).map(|(x, (low, high))| x.clamp(low, high)).collect()
    }

    fn bounds(&self) -> impl Iterator<Item = (f64, f64)> {
        self.layout.iter().flat_map(|&(trained, rows)| std::iter::repeat_n((trained.low, trained.high), rows))
    }

    fn write(&self, point: &[f64], state: &mut State, precision: Precision) {
        let mut point = point.iter();
        for (trained, _) in &self.layout {
            let values = &mut state.parameters[trained.id.index()].value;
            values.iter_mut().zip(point.by_ref()).for_each(|(value, &x)| *value = precision.round(x));
        }
    }
}

/// How many pairs to keep, given each row's reach. More save passes, and are worth it while a pass costs far more than
/// the search between two.
fn memory(counts: &[f64]) -> usize {
    let mean_reach = counts.iter().sum::<f64>() / counts.len() as f64;
    ((mean_reach / 4.0) as usize).clamp(40, 200).min((1 << 24) / counts.len()).max(5)
}

/// Eight running sums, so that the compiler may use vectors without changing the order.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums =
        a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

fn add_scaled(sum: &mut [f64], factor: f64, terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
