//! Takes a task's batches one by one: runs the kernel on each tile, sums its results and, in a round, steps.

use super::assembly::Assembly;
use super::local::LocalParameters;
use super::optimizer::Update;
use super::paths::Gated;
use super::runner::Runner;
use super::slots::Slots;
use super::tile::ShardTile;
use super::transfer::scatter_uniform;
use super::{Batch, BlockLayout, ShardTask};
use crate::kernel::{Dense, Kernel, LANES, Real, Simd, prefetch};
use crate::settings::{Estimator, Paths};

pub(super) struct Stepper<'a, T> {
    task: &'a ShardTask<'a>,
    simd: Simd,
    runner: Runner<'a, T>,
    /// One for each trained parameter. A pass may have as many again, for the directions and for the second sums.
    pub local: Vec<LocalParameters<T>>,
    pub has_directions: bool,
    /// Where the results are kept for each observation, and not summed.
    pub scores: Option<Vec<[f64; 3]>>,
    /// Where the results are the factors of the Hessian's entries.
    pub assembly: Option<Assembly<'a, T>>,
    pub slots: Slots<'a>,
    /// What is yet to be prefetched of the next batch.
    upcoming: &'a [u64],
    pub gates: Vec<f64>,
    /// How many gradients the kernel computes.
    gradients: usize,
    pub loss: f64,
}

impl<'a, T: Real> Stepper<'a, T> {
    pub fn new(
        task: &'a ShardTask<'a>,
        (kernel, dense): (&'a Kernel, Option<&'a Dense>),
        local: Vec<LocalParameters<T>>,
        simd: Simd,
    ) -> Self {
        let slots = Slots::new(task.shard, task.is_round());
        let (gates, gradients) = (Vec::new(), kernel.result_count() - 1);
        let runner = Runner::new(kernel, dense, simd, task.shard);
        let (has_directions, scores, assembly) = (false, None, None);
        Self {
            task,
            simd,
            runner,
            local,
            has_directions,
            scores,
            assembly,
            slots,
            upcoming: &[],
            gates,
            gradients,
            loss: 0.0,
        }
    }

    pub fn take_all(&mut self) {
        (0..self.task.batches.len()).for_each(|place| self.take(place));
    }

    /// Takes in the task's batch at `place`.
    pub fn take(&mut self, place: usize) {
        self.begin(place);
        if let Some(gated) = self.task.gated() {
            self.choose_paths(gated, place);
        }
        self.accumulate(place);
        let is_round = self.task.is_round();
        if let Some(dense) = self.runner.dense.as_mut().filter(|_| is_round || place + 1 == self.task.batches.len()) {
            dense.take_sums(&mut self.local.iter_mut().map(|local| &mut local.gradient[..]));
        }
        if is_round {
            self.step(place);
        }
    }

    pub fn begin(&mut self, place: usize) {
        let ShardTask { shard, batches, .. } = self.task;
        prefetch(self.upcoming);
        // Batches come in random order, so the hardware cannot guess the next.
        let ahead = |distance: usize| batches.get(place + distance).map(|&batch| &shard.batches[batch]);
        prefetch(ahead(2).map_or(&[][..], std::slice::from_ref));
        self.upcoming = ahead(1).map_or(&[][..], Batch::prepare);
        self.simd.run(
            #[inline(always)]
            || {
                self.slots.begin_batch(&shard.batches[batches[place]]);
                for (local, layout) in self.local.iter_mut().zip(&shard.layouts) {
                    local.begin(self.simd, &self.slots.reached[layout.lookup]);
                }
            },
        );
    }

    fn choose_paths(&mut self, gated: &Gated, place: usize) {
        let ShardTask { shard, objective, plan, steps_taken, .. } = self.task;
        let (identity, loss) = ([plan.seed, shard.shard.into(), (steps_taken + place) as u64], self.loss);
        if plan.paths == Paths::Rad {
            self.gates = gated.draw(identity);
        } else if place.is_multiple_of(plan.path_steps.get() as usize) {
            self.gates = gated.strongest(identity, &objective.trained, |gates| {
                self.gates = gates;
                self.accumulate(place);
                let take_size = |(local, layout): (&mut LocalParameters<T>, &BlockLayout)| {
                    let rows = local.rows(&self.slots.reached[layout.lookup]);
                    rows.map(|row| std::mem::take(&mut local.gradient[row]).widen()).map(|g| g * g).sum::<f64>()
                };
                self.local.iter_mut().zip(&shard.layouts).map(take_size).collect()
            });
            self.loss = loss;
        }
    }

    fn step(&mut self, place: usize) {
        let ShardTask { shard, objective, plan, batches, .. } = self.task;
        if plan.estimator == Estimator::Plain {
            for (reached, all) in self.slots.reached.iter_mut().zip(&shard.lookups) {
                reached.blocks.clear();
                reached.blocks.extend(0..all.blocks as u32);
                reached.counts.clear();
                reached.counts.resize(all.blocks, shard.batches[batches[place]].observations as u32);
            }
        }
        let rate_share = self.task.rate_share(place);
        self.simd.run(
            #[inline(always)]
            || {
                for ((local, layout), trained) in self.local.iter_mut().zip(&shard.layouts).zip(&objective.trained) {
                    let update = Update {
                        optimizer: plan.optimizer,
                        rate: T::of(trained.rate * rate_share),
                        bounds: [trained.low, trained.high].map(T::of),
                    };
                    local.step(self.simd, update, &self.slots.reached[layout.lookup], &mut self.upcoming);
                }
            },
        );
    }

    /// Adds the loss and the gradient of the task's batch at `place`.
    fn accumulate(&mut self, place: usize) {
        let ShardTask { shard, objective, batches, .. } = self.task;
        let (batch, simd) = (&shard.batches[batches[place]], self.simd);
        // A sparse step has more time for it than the tiles have.
        let steps_sparsely = self.task.is_round() && shard.lookups.iter().any(|it| it.is_sparse);
        let upcoming = if steps_sparsely { &[] } else { std::mem::take(&mut self.upcoming) };
        let mut upcoming = upcoming.chunks(upcoming.len().div_ceil(2 * batch.tiles).max(1));
        let mut first = self.task.first_observation(batches[place]);
        simd.run(
            #[inline(always)]
            || {
                for tile in 0..batch.tiles {
                    prefetch(upcoming.next().unwrap_or_default());
                    let arrays = batch.tile(tile);
                    let observations = arrays.observations;
                    self.slots.begin_tile(batch, &arrays);
                    let (local, second) = self.local.split_at(shard.layouts.len());
                    self.runner.run(&ShardTile {
                        simd,
                        shard,
                        batch,
                        arrays,
                        slots: &self.slots,
                        objective,
                        local,
                        directions: if self.has_directions { second } else { &[] },
                        first,
                        epoch: self.task.epoch(),
                        gates: &self.gates,
                        is_still: !self.task.is_round(),
                    });
                    // In two parts, as the CPU stalls once it has a dozen lines on their way.
                    prefetch(upcoming.next().unwrap_or_default());
                    first += observations;
                    if let Some(assembly) = &mut self.assembly {
                        assembly.add(simd, &self.slots, observations, |index| self.runner.result(index));
                        continue;
                    }
                    if let Some(scores) = &mut self.scores {
                        let results = [0, 1, 2].map(|index| self.runner.result(index).as_flattened());
                        scores.extend((0..observations).map(|lane| results.map(|result| result[lane].widen())));
                        continue;
                    }

                    let mut loss = [T::ZERO];
                    scatter_uniform(simd, &mut loss, observations, self.runner.result(0));
                    self.loss += loss[0].widen();
                    for (index, (local, layout)) in self.local[..self.gradients]
                        .iter_mut()
                        .zip(shard.layouts.iter().chain(&shard.layouts))
                        .enumerate()
                    {
                        let (lookup, gradient) = (layout.lookup, self.runner.result(1 + index));
                        if gradient.is_empty() {
                            continue;
                        }
                        if shard.lookups[lookup].is_uniform {
                            scatter_uniform(simd, &mut local.gradient, observations, gradient);
                        } else if self.slots.is_ragged(lookup) {
                            local.scatter_ragged(
                                self.slots.of_parameters(lookup),
                                observations.div_ceil(LANES),
                                gradient,
                            );
                        } else {
                            local.scatter(
                                simd,
                                self.slots.of_parameters(lookup),
                                &self.slots.reached[lookup],
                                gradient,
                            );
                        }
                    }
                }
            },
        );
    }
}
