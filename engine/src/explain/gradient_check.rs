//! Compares the adjoint with finite differences, on the kernel that trains and one round's observations of one shard.

use std::time::Instant;

use adsl_core::ir::{Input, Names};
use adsl_core::kernel::{Kernel, Simd};
use adsl_core::train::{Delta, ReachedRows, ShardRound, ShardTask, Task, Trained};
use adsl_planner::error::{Error, Result};
use adsl_planner::planning::PlannedFit;
use adsl_planner::staging::{StagedRound, explain_failure};

use super::grid::grid;

/// Start values often lie on a kink or make a gradient zero, so the check moves up to this share away from them.
const NUDGE: f64 = 0.01;
/// A long step may cross a kink and a short one drowns in rounding, so the best of these counts.
const STEPS: [f64; 4] = [1e-4, 1e-5, 1e-6, 1e-8];
const TOLERANCE: f64 = 1e-4;

/// The slope of the loss along one direction of a parameter, found both ways.
struct Comparison {
    adjoint: f64,
    differences: f64,
    error: f64,
}

struct Probe<'a> {
    fit: &'a PlannedFit,
    shard: &'a ShardRound,
    /// The reached rows of each trained parameter.
    point: Vec<Vec<f64>>,
}

/// A table with a line for each parameter. A gradient that is wrong is an error.
pub fn check_gradient(fit: &PlannedFit) -> Result<String> {
    let (model, shard) = (&fit.bound.model, first_round(fit)?);
    let probe = Probe::new(fit, &shard);
    let at_point = probe.run(&probe.point)?;
    let heading = ["parameter", "rows", "adjoint", "differences", "error", ""].map(str::to_owned);
    let (mut lines, mut agrees) = (vec![heading], true);
    for (place, trained) in fit.objective.trained.iter().enumerate() {
        let Comparison { adjoint, differences, error } = probe.compare(place, &at_point)?;
        agrees &= error <= TOLERANCE;
        lines.push([
            model.input(Input::Parameter(trained.id)),
            probe.point[place].len().to_string(),
            format!("{adjoint:.6e}"),
            format!("{differences:.6e}"),
            format!("{error:.0e}"),
            if error <= TOLERANCE { "agrees" } else { "differs" }.to_owned(),
        ]);
    }
    let report = format!(
        "Gradient on {} observations, in {:.2} times the time of the loss\n{}",
        shard.round.observations,
        probe.cost(),
        grid(lines.into_iter())
    );
    match (agrees, model.rounds_parameters()) {
        (true, _) => Ok(report),
        (false, true) => {
            Ok(report + "`floor`, `ceil`, `round` and `at` pass on a slope that differences do not see.\n")
        }
        (false, false) => Err(Error::Invalid(format!(
            "the gradient differs from finite differences; look for an `if` or a comparison that makes the loss jump as a parameter moves\n{report}"
        ))),
    }
}

/// Of the first shard that has any observation.
fn first_round(fit: &PlannedFit) -> Result<StagedRound> {
    for shard in 0..fit.plan.shards {
        if let Some(round) =
            fit.stage(shard..shard + 1, Ok)?.into_iter().flat_map(|shard| shard.rounds).flatten().next()
        {
            return Ok(round);
        }
    }
    unreachable!("a planned fit has observations")
}

impl<'a> Probe<'a> {
    fn new(fit: &'a PlannedFit, StagedRound { round, rows, .. }: &'a StagedRound) -> Self {
        let nudged = |(trained, reached): (&Trained, &ReachedRows)| {
            let start = &fit.start[trained.id.index()];
            let nudge = |row: u32| {
                let value = start[row as usize];
                let reach = (NUDGE * size(value)).min((trained.high - trained.low) / 4.0);
                let offset = reach * scatter(trained.id.index(), row as usize);
                if (trained.low..=trained.high).contains(&(value + offset)) { value + offset } else { value - offset }
            };
            reached.rows().map(nudge).collect()
        };
        Self { fit, shard: round, point: fit.objective.trained.iter().zip(rows).map(nudged).collect() }
    }

    fn run(&self, point: &[Vec<f64>]) -> Result<Delta<f64>> {
        let PlannedFit { objective, plan, .. } = self.fit;
        let task = ShardTask::new(self.shard, objective, plan, Task::Pass);
        task.gradient(point, Simd::chosen()).map_err(|failure| explain_failure(self.fit, self.shard.shard, failure))
    }

    /// The time of a pass with the gradient over that of one without, at their best.
    fn cost(&self) -> f64 {
        let PlannedFit { objective, plan, .. } = self.fit;
        let (task, loss) = (ShardTask::new(self.shard, objective, plan, Task::Pass), Kernel::new(&objective.loss));
        let mut best = [f64::INFINITY; 2];
        for _ in 0..7 {
            for (kernel, best) in [objective.kernel(), &loss].into_iter().zip(&mut best) {
                let started = Instant::now();
                std::hint::black_box(task.loss(kernel, &self.point));
                *best = best.min(started.elapsed().as_secs_f64());
            }
        }
        best[0] / best[1]
    }

    /// All rows of the parameter move at once, each by its own amount, so that no two errors cancel.
    fn compare(&self, place: usize, at_point: &Delta<f64>) -> Result<Comparison> {
        let values = &self.point[place];
        let direction: Vec<f64> = (0..values.len()).map(|row| size(values[row]) * scatter(row, place)).collect();
        let terms = at_point.rows[place].iter().zip(&direction).map(|(gradient, along)| gradient * along);
        let (adjoint, scale) = (terms.clone().sum::<f64>(), terms.map(|term| term * term).sum::<f64>().sqrt());
        let loss_at = |step: f64| {
            let mut point = self.point.clone();
            point[place].iter_mut().zip(&direction).for_each(|(value, along)| *value += step * along);
            self.run(&point).map(|delta| delta.loss)
        };
        // A slope below this is lost in the rounding of the loss.
        let faintest = 1e-6 * at_point.loss.abs() + f64::MIN_POSITIVE;
        let mut best = Comparison { adjoint, differences: f64::NAN, error: f64::INFINITY };
        for step in STEPS {
            let differences = (loss_at(step)? - loss_at(-step)?) / (2.0 * step);
            let error = (adjoint - differences).abs() / scale.max(differences.abs()).max(faintest);
            if error < best.error {
                best = Comparison { adjoint, differences, error };
            }
        }
        Ok(best)
    }
}

fn size(value: f64) -> f64 {
    if value == 0.0 { 1.0 } else { value.abs() }
}

/// A number that looks random, with either sign and a size between ½ and 1.
fn scatter(a: usize, b: usize) -> f64 {
    let digest = blake3::hash([a as u64, b as u64].map(u64::to_le_bytes).as_flattened());
    let [sign, high, low, ..] = *digest.as_bytes();
    (0.5 + f64::from(u16::from_le_bytes([low, high])) / 131_072.0) * if sign % 2 == 0 { 1.0 } else { -1.0 }
}
