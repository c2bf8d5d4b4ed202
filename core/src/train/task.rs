//! One shard's work in a round, or in a pass of the finish. The embedded run and the cluster both come here.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::blame::{Fault, Tracer};
use super::local::LocalParameters;
use super::optimizer::Step;
use super::paths::Gated;
use super::tile::ShardTile;
use super::transfer::{scatter, scatter_uniform};
use super::{Batch, Change, Delta, Objective, ParameterRows, Plan, Reached, RoundBatches, RowLayout, Shard};
use crate::kernel::{Backend, Kernel, Real, Simd, prefetch};
use crate::settings::{Estimator, Paths, Precision, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Steps through the shard's batches of a round. Rounds are counted over all epochs.
    Round(u64),
    /// Sums the gradient over all observations, in `f64`. At a trial point of a line search it need not be finite.
    Gradient { is_trial: bool },
    /// Sums the diagonal of the Hessian likewise.
    Curvature,
}

impl Task {
    /// The rounds of an epoch whose batches the task visits.
    pub fn rounds(self, plan: &Plan) -> Range<usize> {
        match self {
            Self::Round(round) => {
                let within_epoch = (round % u64::from(plan.rounds)) as usize;
                within_epoch..within_epoch + 1
            }
            Self::Gradient { .. } | Self::Curvature => 0..plan.rounds as usize,
        }
    }
}

/// Why a round ended with a number that is NaN or infinite.
#[derive(Clone, Copy, Debug)]
pub enum NotFinite {
    Observation(Fault),
    /// Every loss and gradient was finite, but a sum or a step was too large.
    Overflow,
}

/// The batches of one task, and what they reach.
pub struct ShardTask<'a> {
    shard: &'a Shard,
    objective: &'a Objective,
    plan: &'a Plan,
    kind: Task,
    batches: Vec<usize>,
    steps_taken: usize,
    /// By lookup.
    reached: &'a [Reached],
}

impl<'a> ShardTask<'a> {
    pub fn new(shard: &'a Shard, objective: &'a Objective, plan: &'a Plan, kind: Task) -> Self {
        let all = 0..shard.batches.len();
        let Task::Round(round) = kind else {
            return Self {
                shard,
                objective,
                plan,
                kind,
                batches: all.collect(),
                steps_taken: 0,
                reached: &shard.reached,
            };
        };
        let (epoch, RoundBatches { batches, reached }) =
            (round / u64::from(plan.rounds), &shard.rounds[kind.rounds(plan).start]);
        // Observations were shuffled at staging; each epoch shuffles the batches of each round. A short one stays last.
        let full = (shard.observations.len() / plan.batch as usize).clamp(batches.start, batches.end) - batches.start;
        let (steps_taken, mut batches) = (epoch as usize * all.len() + batches.start, Vec::from_iter(batches.clone()));
        plan.shuffle(&mut batches[..full], shard.index, Some(round));
        Self { shard, objective, plan, kind, batches, steps_taken, reached }
    }

    /// The value of [`crate::ir::Input::Epoch`].
    fn epoch(&self) -> u64 {
        if let Task::Round(round) = self.kind { 1 + round / u64::from(self.plan.rounds) } else { 0 }
    }

    /// For each trained parameter, the rows that the task reaches.
    pub fn rows(&self) -> Vec<Vec<u32>> {
        (self.shard.layouts.iter())
            .map(|layout| {
                let starts = self.reached[layout.lookup].blocks.iter().map(|&block| layout.starts[block as usize]);
                starts.flat_map(|start| layout.offsets.iter().map(move |offset| start + offset)).collect()
            })
            .collect()
    }

    /// Runs the task, from the values of [`Self::rows`].
    pub fn run(&self, start: &[ParameterRows], simd: Simd) -> Result<Delta, NotFinite> {
        match (self.kind, self.plan.precision) {
            (Task::Round(_), Precision::F32) => self.run_in::<f32>(start, simd),
            _ => self.run_in::<f64>(start, simd),
        }
    }

    /// The sum of the losses, from the kernel of the loss alone or of its adjoint. No parameter moves.
    pub fn loss(&self, kernel: &Kernel, start: &[ParameterRows]) -> f64 {
        let mut stepper = Stepper::<f64>::new(self, kernel, start, Simd::chosen());
        (0..self.batches.len()).for_each(|place| stepper.accumulate(place));
        stepper.loss
    }

    fn gated(&self) -> Option<&'a Gated> {
        self.objective.gated.as_ref().filter(|_| matches!(self.kind, Task::Round(_)))
    }

    fn run_in<T: Real>(&self, start: &[ParameterRows], simd: Simd) -> Result<Delta, NotFinite> {
        let run = |kernel: &Kernel| Stepper::<T>::new(self, kernel, start, simd).run();
        let delta = match (self.kind, self.gated()) {
            (Task::Curvature, _) => run(self.objective.curvature()),
            (_, Some(gated)) => run(&gated.kernel),
            (_, None) => self.objective.speculate(run),
        };
        let may_be_infinite = matches!(self.kind, Task::Curvature | Task::Gradient { is_trial: true });
        if may_be_infinite || delta.is_finite() { Ok(delta) } else { Err(self.blame::<T>(start, simd)) }
    }

    /// Runs a task that went wrong again, with a search for the culprit before each batch.
    fn blame<T: Real>(&self, start: &[ParameterRows], simd: Simd) -> NotFinite {
        let kernel = self.gated().map_or(&self.objective.kernel, |gated| &gated.kernel);
        let (mut careful, tracer) = (Stepper::<T>::new(self, kernel, start, simd), Tracer::new(self.objective));
        for (place, &batch) in self.batches.iter().enumerate() {
            let first = batch * self.plan.batch as usize;
            if let Some(fault) = tracer.search(self.shard, batch, first, self.epoch(), &careful.local) {
                return NotFinite::Observation(fault);
            }
            careful.take(place);
        }
        NotFinite::Overflow
    }
}

struct Stepper<'a, T> {
    task: &'a ShardTask<'a>,
    simd: Simd,
    backend: Backend<'a, T>,
    local: Vec<LocalParameters<T>>,
    /// By lookup: what the current batch reaches, and the current tile's slots.
    reached: Vec<Reached>,
    slots: Vec<Vec<u32>>,
    gates: Vec<f64>,
    /// How many gradients the kernel computes.
    gradients: usize,
    loss: f64,
}

impl<'a, T: Real> Stepper<'a, T> {
    fn new(task: &'a ShardTask<'a>, kernel: &'a Kernel, start: &[ParameterRows], simd: Simd) -> Self {
        let lookups = &task.shard.lookups;
        let load = |(layout, start): (&RowLayout, &ParameterRows)| {
            let mut local = LocalParameters::new(lookups[layout.lookup].blocks, layout.offsets.len());
            for (field, column) in start.columns().into_iter().enumerate() {
                let rows = local.rows(&task.reached[layout.lookup].blocks);
                rows.zip(column).for_each(|(row, &number)| local.fields[field][row] = T::of(number));
            }
            local
        };
        let local = task.shard.layouts.iter().zip(start).map(load).collect();
        let (reached, slots) = (vec![Reached::default(); lookups.len()], vec![Vec::new(); lookups.len()]);
        let (gates, gradients) = (Vec::new(), kernel.result_count() - 1);
        let backend = Backend::new(kernel, simd, task.shard.tile_maps.is_empty());
        Self { task, simd, backend, local, reached, slots, gates, gradients, loss: 0.0 }
    }

    fn run(mut self) -> Delta {
        (0..self.task.batches.len()).for_each(|place| self.take(place));
        match self.task.kind {
            Task::Round(_) => self.delta(|local| std::array::from_fn(|field| &local.fields[field][..])),
            Task::Gradient { .. } | Task::Curvature => self.delta(|local| [&local.gradient, &[], &[], &[]]),
        }
    }

    /// Takes in the task's batch at `place`.
    fn take(&mut self, place: usize) {
        if let Some(gated) = self.task.gated() {
            self.choose_paths(gated, place);
        }
        self.accumulate(place);
        if matches!(self.task.kind, Task::Round(_)) {
            self.step(place);
        }
    }

    fn choose_paths(&mut self, gated: &Gated, place: usize) {
        let ShardTask { shard, objective, plan, steps_taken, .. } = self.task;
        let (identity, loss) = ([plan.seed, shard.index.into(), (steps_taken + place) as u64], self.loss);
        if plan.paths == Paths::Rad {
            self.gates = gated.draw(identity);
        } else if place.is_multiple_of(plan.path_steps.get() as usize) {
            self.gates = gated.strongest(identity, &objective.trained, |gates| {
                self.gates = gates;
                self.accumulate(place);
                let take_size = |(local, layout): (&mut LocalParameters<T>, &RowLayout)| {
                    let rows = local.rows(&self.reached[layout.lookup].blocks);
                    rows.map(|row| std::mem::take(&mut local.gradient[row]).widen()).map(|g| g * g).sum::<f64>()
                };
                self.local.iter_mut().zip(&shard.layouts).map(take_size).collect()
            });
            self.loss = loss;
        }
    }

    fn step(&mut self, place: usize) {
        let ShardTask { shard, objective, plan, batches, steps_taken, .. } = self.task;
        if plan.estimator == Estimator::Plain {
            for (reached, all) in self.reached.iter_mut().zip(self.task.reached) {
                reached.blocks.clone_from(&all.blocks);
                reached.counts.clear();
                reached.counts.resize(all.blocks.len(), shard.batches[batches[place]].observations as u32);
            }
        }
        let all_steps = (plan.epochs as usize * shard.batches.len()) as f64;
        let left = if plan.schedule == Schedule::Linear { 1.0 - (steps_taken + place) as f64 / all_steps } else { 1.0 };
        self.simd.run(
            #[inline(always)]
            || {
                for ((local, layout), trained) in self.local.iter_mut().zip(&shard.layouts).zip(&objective.trained) {
                    let step = Step {
                        optimizer: plan.optimizer,
                        rate: T::of(trained.rate * left),
                        bounds: [trained.low, trained.high].map(T::of),
                    };
                    local.step(step, &self.reached[layout.lookup]);
                }
            },
        );
    }

    /// Adds the loss and the gradient of the task's batch at `place`.
    fn accumulate(&mut self, place: usize) {
        let ShardTask { shard, objective, plan, batches, .. } = self.task;
        let (batch, simd) = (&shard.batches[batches[place]], self.simd);
        // Batches come in random order, so the hardware cannot guess the next.
        let ahead = |distance: usize| batches.get(place + distance).map(|&batch| &shard.batches[batch]);
        prefetch(ahead(2).map_or(&[][..], std::slice::from_ref));
        let upcoming = ahead(1).map_or(&[][..], Batch::prepare);
        let mut upcoming = upcoming.chunks(upcoming.len().div_ceil(batch.tiles).max(1));
        let mut first = batches[place] * plan.batch as usize;
        simd.run(
            #[inline(always)]
            || {
                for (lookup, reached) in self.reached.iter_mut().enumerate() {
                    batch.reached(lookup, reached);
                }
                for tile in 0..batch.tiles {
                    prefetch(upcoming.next().unwrap_or_default());
                    let arrays = batch.tile(tile);
                    let observations = arrays.observations;
                    for (&array, slots) in arrays.slots.iter().zip(&mut self.slots) {
                        batch.indexes(array, slots);
                    }
                    let (trained, local) = (&objective.trained, &self.local);
                    self.backend.run(&ShardTile {
                        simd,
                        shard,
                        batch,
                        arrays,
                        slots: &self.slots,
                        trained,
                        local,
                        first,
                        epoch: self.task.epoch(),
                        gates: &self.gates,
                    });
                    first += observations;

                    let mut loss = [T::ZERO];
                    scatter_uniform(&mut loss, observations, self.backend.result(0));
                    self.loss += loss[0].widen();
                    for (index, (local, layout)) in
                        self.local[..self.gradients].iter_mut().zip(&shard.layouts).enumerate()
                    {
                        let (lookup, gradient) = (layout.lookup, self.backend.result(1 + index));
                        if shard.lookups[lookup].is_uniform {
                            scatter_uniform(&mut local.gradient, observations, gradient);
                        } else {
                            let slots = self.slots[lookup].as_chunks().0;
                            scatter(
                                simd,
                                &mut local.gradient,
                                local.width,
                                slots,
                                &self.reached[lookup].blocks,
                                gradient,
                            );
                        }
                    }
                }
            },
        );
    }

    fn delta(&self, columns: impl Fn(&LocalParameters<T>) -> [&[T]; 4]) -> Delta {
        let change = |((local, layout), rows): ((&LocalParameters<T>, &RowLayout), Vec<u32>)| {
            let Reached { blocks, counts } = &self.task.reached[layout.lookup];
            let select = |column: &[T]| local.rows(blocks).map_while(|row| Some(column.get(row)?.widen())).collect();
            let counts = counts.iter().flat_map(|&count| std::iter::repeat_n(count, local.width)).collect();
            Change { rows, counts, values: ParameterRows::from_columns(columns(local).map(select)) }
        };
        let changes = self.local.iter().zip(&self.task.shard.layouts).zip(self.task.rows()).map(change).collect();
        Delta { loss: self.loss, changes }
    }
}
