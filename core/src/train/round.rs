//! One shard's part in a round, or in a pass of the finish. The embedded run and the cluster both come here.

use serde::{Deserialize, Serialize};

use super::blame::{Fault, Tracer};
use super::feed::ShardTile;
use super::optimizer::{Step, Working};
use super::transfer::{scatter, scatter_uniform};
use super::{Batch, Cells, Change, Delta, Objective, Part, Placement, Plan, Reached, Shard};
use crate::kernel::{Frame, Kernel, Real, Simd, prefetch};
use crate::settings::{Estimator, Precision, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Steps through the shard's part of a round. Rounds are counted over all epochs.
    Round(u64),
    /// Sums the gradient over all observations, in `f64`. At a trial point of a line search it need not be finite.
    Gradient { is_trial: bool },
    /// Sums the diagonal of the Hessian likewise.
    Curvature,
}

/// Why a round ended with a number that is NaN or infinite.
#[derive(Clone, Copy, Debug)]
pub enum NotFinite {
    Observation(Fault),
    /// Every loss and gradient was finite, but a sum or a step was too large.
    Overflow,
}

/// The batches of one task, and what they reach.
pub struct Visit<'a> {
    shard: &'a Shard,
    objective: &'a Objective,
    plan: &'a Plan,
    task: Task,
    batches: Vec<usize>,
    steps_taken: usize,
    /// By lookup.
    reached: &'a [Reached],
}

impl<'a> Visit<'a> {
    pub fn new(shard: &'a Shard, objective: &'a Objective, plan: &'a Plan, task: Task) -> Self {
        let all = 0..shard.batches.len();
        let Task::Round(round) = task else {
            return Self {
                shard,
                objective,
                plan,
                task,
                batches: all.collect(),
                steps_taken: 0,
                reached: &shard.reached,
            };
        };
        let (epoch, Part { batches, reached }) =
            (round / u64::from(plan.rounds), &shard.parts[(round % u64::from(plan.rounds)) as usize]);
        // Observations were shuffled at staging; each epoch shuffles the batches of each part. A short one stays last.
        let full = (shard.observations.len() / plan.batch as usize).clamp(batches.start, batches.end) - batches.start;
        let (steps_taken, mut batches) = (epoch as usize * all.len() + batches.start, Vec::from_iter(batches.clone()));
        plan.shuffle(&mut batches[..full], shard.index, Some(round));
        Self { shard, objective, plan, task, batches, steps_taken, reached }
    }

    /// For each trained parameter, the rows that the task reaches.
    pub fn rows(&self) -> Vec<Vec<u32>> {
        (self.shard.placements.iter())
            .map(|placement| {
                let starts =
                    self.reached[placement.lookup].blocks.iter().map(|&block| placement.starts[block as usize]);
                starts.flat_map(|start| placement.offsets.iter().map(move |offset| start + offset)).collect()
            })
            .collect()
    }

    /// Runs the task, from the cells of [`Self::rows`].
    pub fn run(&self, start: &[Cells], simd: Simd) -> Result<Delta, NotFinite> {
        match (self.task, self.plan.precision) {
            (Task::Round(_), Precision::F32) => self.run_checked::<f32>(start, simd),
            (Task::Round(_) | Task::Gradient { is_trial: false }, _) => self.run_checked::<f64>(start, simd),
            (Task::Gradient { is_trial: true }, _) => {
                Ok(Runner::<f64>::new(self, &self.objective.kernel, start, simd).run())
            }
            (Task::Curvature, _) => Ok(Runner::<f64>::new(self, self.objective.curvature(), start, simd).run()),
        }
    }

    /// A task that goes wrong is run again, with a search for the culprit before each batch.
    fn run_checked<T: Real>(&self, start: &[Cells], simd: Simd) -> Result<Delta, NotFinite> {
        let runner = || Runner::<T>::new(self, &self.objective.kernel, start, simd);
        let delta = runner().run();
        let numbers = delta.changes.iter().flat_map(|change| change.cells.columns()).flatten();
        if numbers.chain([&delta.loss]).all(|number| number.is_finite()) {
            return Ok(delta);
        }
        let (mut careful, tracer) = (runner(), Tracer::new(self.objective));
        for (place, &batch) in self.batches.iter().enumerate() {
            let first = batch * self.plan.batch as usize;
            if let Some(fault) = tracer.search(self.shard, batch, first, &careful.working) {
                return Err(NotFinite::Observation(fault));
            }
            careful.take(place);
        }
        Err(NotFinite::Overflow)
    }
}

struct Runner<'a, T> {
    visit: &'a Visit<'a>,
    simd: Simd,
    frame: Frame<'a, T>,
    working: Vec<Working<T>>,
    /// By lookup: what the current batch reaches, and the current tile's slots.
    reached: Vec<Reached>,
    slots: Vec<Vec<u32>>,
    loss: f64,
}

impl<'a, T: Real> Runner<'a, T> {
    fn new(visit: &'a Visit<'a>, kernel: &'a Kernel, start: &[Cells], simd: Simd) -> Self {
        let lookups = &visit.shard.lookups;
        let load = |(placement, start): (&Placement, &Cells)| {
            let mut working = Working::new(lookups[placement.lookup].blocks, placement.offsets.len());
            for (field, column) in start.columns().into_iter().enumerate() {
                let rows = working.rows(&visit.reached[placement.lookup].blocks);
                rows.zip(column).for_each(|(row, &number)| working.cells[field][row] = T::of(number));
            }
            working
        };
        let working = visit.shard.placements.iter().zip(start).map(load).collect();
        let (reached, slots) = (vec![Reached::default(); lookups.len()], vec![Vec::new(); lookups.len()]);
        Self { visit, simd, frame: Frame::new(kernel, simd), working, reached, slots, loss: 0.0 }
    }

    fn run(mut self) -> Delta {
        (0..self.visit.batches.len()).for_each(|place| self.take(place));
        match self.visit.task {
            Task::Round(_) => self.delta(|working| working.cells.each_ref().map(Vec::as_slice)),
            Task::Gradient { .. } | Task::Curvature => self.delta(|working| [&working.gradient, &[], &[], &[]]),
        }
    }

    /// Takes in the task's batch at `place`.
    fn take(&mut self, place: usize) {
        self.accumulate(place);
        if matches!(self.visit.task, Task::Round(_)) {
            self.step(place);
        }
    }

    fn step(&mut self, place: usize) {
        let Visit { shard, objective, plan, batches, steps_taken, .. } = self.visit;
        if plan.estimator == Estimator::Plain {
            for (reached, all) in self.reached.iter_mut().zip(self.visit.reached) {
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
                for ((working, placement), trained) in
                    self.working.iter_mut().zip(&shard.placements).zip(&objective.trained)
                {
                    let step = Step {
                        optimizer: plan.optimizer,
                        rate: T::of(trained.rate * left),
                        bounds: [trained.low, trained.high].map(T::of),
                    };
                    working.step(step, &self.reached[placement.lookup]);
                }
            },
        );
    }

    /// Adds the loss and the gradient of the task's batch at `place`.
    fn accumulate(&mut self, place: usize) {
        let Visit { shard, objective, plan, batches, .. } = self.visit;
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
                    let (trained, working) = (&objective.trained, &self.working);
                    self.frame.run(&ShardTile {
                        simd,
                        shard,
                        batch,
                        arrays,
                        slots: &self.slots,
                        trained,
                        working,
                        first,
                    });
                    first += observations;

                    let mut loss = [T::ZERO];
                    scatter_uniform(&mut loss, observations, self.frame.result(0));
                    self.loss += loss[0].widen();
                    for (index, (working, placement)) in self.working.iter_mut().zip(&shard.placements).enumerate() {
                        let (lookup, gradient) = (placement.lookup, self.frame.result(1 + index));
                        if shard.lookups[lookup].is_uniform {
                            scatter_uniform(&mut working.gradient, observations, gradient);
                        } else {
                            let slots = self.slots[lookup].as_chunks().0;
                            scatter(
                                simd,
                                &mut working.gradient,
                                working.width,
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

    fn delta(&self, columns: impl Fn(&Working<T>) -> [&[T]; 4]) -> Delta {
        let change = |((working, placement), rows): ((&Working<T>, &Placement), Vec<u32>)| {
            let Reached { blocks, counts } = &self.visit.reached[placement.lookup];
            let select = |column: &[T]| working.rows(blocks).map_while(|row| Some(column.get(row)?.widen())).collect();
            let counts = counts.iter().flat_map(|&count| std::iter::repeat_n(count, working.width)).collect();
            Change { rows, counts, cells: Cells::from_columns(columns(working).map(select)) }
        };
        let changes =
            self.working.iter().zip(&self.visit.shard.placements).zip(self.visit.rows()).map(change).collect();
        Delta { loss: self.loss, changes }
    }
}
