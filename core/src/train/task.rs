//! One shard's work in a round, or in a pass of the finish. The embedded run and the cluster both come here.

use super::assembly::Assembly;
use super::blame::{Fault, Tracer};
use super::local::LocalParameters;
use super::optimizer::Update;
use super::paths::Gated;
use super::runner::Runner;
use super::slots::Slots;
use super::tile::ShardTile;
use super::transfer::scatter_uniform;
use super::{Batch, BlockLayout, Delta, Objective, Pass, Pattern, Plan, Row, ShardRound};
use crate::kernel::math::are_finite;
use crate::kernel::{Dense, Kernel, LANES, Real, Simd, prefetch};
use crate::settings::{Estimator, Paths, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Steps through the shard's batches of a round. Rounds are counted over all epochs.
    Round(u64),
    /// Sums over all observations, in `f64`.
    Pass,
}

/// What a pass is to sum.
#[derive(Clone, Copy)]
pub struct PassOrder<'a> {
    pub pass: Pass,
    pub is_smoothed: bool,
    pub gates: &'a [f64],
    /// For a clustered sandwich, takes each observation's term and the two halves of its cluster's name.
    pub take_scores: &'a (dyn Fn(Vec<[f64; 3]>) + Sync),
}

/// Why a round ended with a number that is NaN or infinite.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum NotFinite {
    Observation(Fault),
    /// Every loss and gradient was finite, but a sum or a step was too large.
    Overflow,
}

/// Gives each trained parameter's [`super::ReachedRows::rows`], which a task steps in place. It asks again if it must start over.
pub type Start<'a, V> = &'a dyn Fn() -> Vec<Vec<V>>;

/// A precision that rounds step in. As a trait, it has them compiled in this crate, which is always optimised.
pub trait Steps: Real {
    /// Runs a round.
    fn step(task: &ShardTask, start: Start<Row<Self>>, simd: Simd) -> Result<Delta<Row<Self>>, NotFinite>;
}

impl Steps for f32 {
    #[inline(never)]
    fn step(task: &ShardTask, start: Start<Row<Self>>, simd: Simd) -> Result<Delta<Row<Self>>, NotFinite> {
        task.step(start, simd)
    }
}

impl Steps for f64 {
    #[inline(never)]
    fn step(task: &ShardTask, start: Start<Row<Self>>, simd: Simd) -> Result<Delta<Row<Self>>, NotFinite> {
        task.step(start, simd)
    }
}

/// A task on one round's batches of one shard, and the order in which it takes them.
pub struct ShardTask<'a> {
    shard: &'a ShardRound,
    objective: &'a Objective,
    plan: &'a Plan,
    kind: Task,
    batches: Vec<usize>,
    steps_taken: usize,
}

impl<'a> ShardTask<'a> {
    pub fn new(shard: &'a ShardRound, objective: &'a Objective, plan: &'a Plan, kind: Task) -> Self {
        let (mut batches, mut steps_taken) = (Vec::from_iter(0..shard.batches.len()), 0);
        if let Task::Round(round) = kind {
            // Observations were shuffled at staging; each epoch shuffles the batches of each round. A short one stays last.
            plan.shuffle(&mut batches[..shard.observations / plan.batch as usize], shard.shard, Some(round));
            steps_taken = (round / u64::from(plan.rounds)) as usize * shard.shard_batches + shard.first_batch;
        }
        Self { shard, objective, plan, kind, batches, steps_taken }
    }

    /// The batch that it takes at a `place`.
    pub(super) fn batch(&self, place: usize) -> usize {
        self.batches[place]
    }

    /// What the schedule leaves of the rate, for the step at a `place`.
    pub(super) fn rate_share(&self, place: usize) -> f64 {
        let all_steps = (self.plan.epochs as usize * self.shard.shard_batches) as f64;
        if self.plan.schedule == Schedule::Linear { 1.0 - (self.steps_taken + place) as f64 / all_steps } else { 1.0 }
    }

    /// The loss and the gradient, at the values of each trained parameter's [`super::ReachedRows::rows`].
    pub fn gradient(&self, values: &[Vec<f64>], simd: Simd) -> Result<Delta<f64>, NotFinite> {
        self.run(|| self.load_values(values), LocalParameters::into_gradient, simd)
    }

    /// Runs a pass of the finish. Each row comes with its value and its direction, and leaves with its two sums.
    pub fn pass(&self, order: PassOrder, rows: &[Vec<[f64; 2]>], simd: Simd) -> Result<Delta<[f64; 2]>, NotFinite> {
        let field = |field: usize| {
            let layouts = self.shard.layouts.iter().zip(rows);
            layouts
                .map(move |(layout, rows)| LocalParameters::of_values(rows.iter().map(|row| row[field]), layout.width))
        };
        let has_scores = order.pass == Pass::Sandwich && self.objective.cluster.is_some();
        let kernels = match order.pass {
            Pass::Checked => &self.objective.gradient,
            pass => self.objective.kernels_of(pass, order.is_smoothed && !has_scores),
        };
        let run = |kernel: &Kernel| {
            let has_second = order.pass.has_direction() || kernel.result_count() > 1 + rows.len();
            let local = field(0).chain(field(1).take(if has_second { rows.len() } else { 0 })).collect();
            let mut stepper = Stepper::new(self, (kernel, kernels.dense.as_ref()), local, simd);
            (stepper.gates, stepper.has_directions) = (order.gates.to_vec(), order.pass.has_direction());
            stepper.scores = has_scores.then(Vec::new);
            (0..self.batches.len()).for_each(|place| stepper.take(place));
            stepper.scores.into_iter().for_each(order.take_scores);
            let mut first = Vec::from_iter(stepper.local.into_iter().map(LocalParameters::into_gradient));
            let is_finite = stepper.loss.is_finite() && first.iter().all(|sums| are_finite(sums));
            let mut second = first.split_off(rows.len()).into_iter();
            let pair = |first: Vec<f64>| match second.next() {
                Some(second) => first.into_iter().zip(second).map(<[f64; 2]>::from).collect(),
                None => first.into_iter().map(|sum| [sum, 0.0]).collect(),
            };
            (Delta { loss: stepper.loss, rows: first.into_iter().map(pair).collect() }, is_finite)
        };
        let (delta, is_finite) = if has_scores { run(&kernels.exact) } else { kernels.run(run) };
        if is_finite || order.pass != Pass::Checked { Ok(delta) } else { Err(self.blame(field(0).collect(), simd)) }
    }

    /// The sums of a `pattern`, at the `point` of all rows. `rows` has those of each parameter that the round reaches.
    pub fn assemble(&self, pattern: &Pattern, gates: &[f64], point: &[f64], rows: &[Vec<u32>], simd: Simd) -> Vec<f64> {
        let values = Vec::from_iter(rows.iter().map(|rows| rows.iter().map(|&row| point[row as usize]).collect()));
        let (kernels, terms) = self.objective.assembly_kernels(pattern, !gates.is_empty());
        let run = |kernel: &Kernel| {
            let mut stepper = Stepper::new(self, (kernel, None), self.load_values(&values), simd);
            (stepper.gates, stepper.assembly) =
                (gates.to_vec(), Some(Assembly::new(pattern, terms, &self.shard.layouts, rows)));
            (0..self.batches.len()).for_each(|place| stepper.take(place));
            let sums = stepper.assembly.map(Assembly::into_sums).unwrap_or_default();
            let is_finite = are_finite(&sums);
            (sums, is_finite)
        };
        kernels.run(run).0
    }

    /// The sum of the losses, from the kernel of the loss alone or of its adjoint. No parameter moves.
    pub fn loss(&self, kernel: &Kernel, values: &[Vec<f64>]) -> f64 {
        let mut stepper = Stepper::new(self, (kernel, None), self.load_values(values), Simd::chosen());
        (0..self.batches.len()).for_each(|place| stepper.take(place));
        stepper.loss
    }

    fn step<T: Real>(&self, start: Start<Row<T>>, simd: Simd) -> Result<Delta<Row<T>>, NotFinite> {
        let load = |(layout, start): (&BlockLayout, Vec<Row<T>>)| {
            simd.run(
                #[inline(always)]
                || LocalParameters::of_rows(start, layout.width, self.shard.lookups[layout.lookup].is_sparse),
            )
        };
        self.run(|| self.shard.layouts.iter().zip(start()).map(load).collect(), LocalParameters::into_rows, simd)
    }

    fn load_values(&self, values: &[Vec<f64>]) -> Vec<LocalParameters<f64>> {
        let layouts = self.shard.layouts.iter().zip(values);
        layouts.map(|(layout, values)| LocalParameters::of_values(values.iter().copied(), layout.width)).collect()
    }

    /// Of a batch, as a place among the shard's.
    fn first_observation(&self, batch: usize) -> usize {
        (self.shard.first_batch + batch) * self.plan.batch as usize
    }

    /// The value of [`crate::ir::Input::Epoch`].
    pub(super) fn epoch(&self) -> u64 {
        if let Task::Round(round) = self.kind { 1 + round / u64::from(self.plan.rounds) } else { 0 }
    }

    fn gated(&self) -> Option<&'a Gated> {
        self.objective.gated.as_ref().filter(|_| matches!(self.kind, Task::Round(_)))
    }

    fn run<T: Real, V: bytemuck::Pod>(
        &self,
        load: impl Fn() -> Vec<LocalParameters<T>>,
        unload: fn(LocalParameters<T>) -> Vec<V>,
        simd: Simd,
    ) -> Result<Delta<V>, NotFinite> {
        let dense = self.objective.gradient.dense.as_ref().filter(|_| self.gated().is_none());
        let inlined = self.objective.inlined.as_ref().filter(|_| matches!(self.kind, Task::Round(_)));
        let run = |kernel: &Kernel| {
            let mut stepper = Stepper::new(self, (kernel, dense), load(), simd);
            if inlined.is_some() {
                stepper.slots.inline(kernel);
            }
            (0..self.batches.len()).for_each(|place| stepper.take(place));
            let rows: Vec<Vec<V>> = stepper.local.into_iter().map(unload).collect();
            let is_finite =
                stepper.loss.is_finite() && rows.iter().all(|rows| are_finite::<T>(bytemuck::cast_slice(rows)));
            (Delta { loss: stepper.loss, rows }, is_finite)
        };
        let (delta, is_finite) = match self.gated() {
            Some(gated) => run(&gated.kernel),
            None => inlined.map_or(&self.objective.gradient, |inlined| &inlined.gradient).run(run),
        };
        if is_finite { Ok(delta) } else { Err(self.blame(load(), simd)) }
    }

    /// Runs a task that went wrong again, with a search for the culprit before each batch.
    fn blame<T: Real>(&self, start: Vec<LocalParameters<T>>, simd: Simd) -> NotFinite {
        let kernel = self.gated().map_or(self.objective.kernel(), |gated| &gated.kernel);
        let (mut careful, tracer) = (Stepper::new(self, (kernel, None), start, simd), Tracer::new(self.objective));
        for (place, &batch) in self.batches.iter().enumerate() {
            let first = self.first_observation(batch);
            careful.begin(place);
            if let Some(fault) =
                tracer.search(self.shard, batch, first, self.epoch(), &careful.local, &mut careful.slots)
            {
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
    runner: Runner<'a, T>,
    /// One for each trained parameter. A pass may have as many again, for the directions and for the second sums.
    local: Vec<LocalParameters<T>>,
    has_directions: bool,
    /// Where the results are kept for each observation, and not summed.
    scores: Option<Vec<[f64; 3]>>,
    /// Where the results are the factors of the Hessian's entries.
    assembly: Option<Assembly<'a, T>>,
    slots: Slots<'a>,
    /// What is yet to be prefetched of the next batch.
    upcoming: &'a [u64],
    gates: Vec<f64>,
    /// How many gradients the kernel computes.
    gradients: usize,
    loss: f64,
}

impl<'a, T: Real> Stepper<'a, T> {
    fn new(
        task: &'a ShardTask<'a>,
        (kernel, dense): (&'a Kernel, Option<&'a Dense>),
        local: Vec<LocalParameters<T>>,
        simd: Simd,
    ) -> Self {
        let slots = Slots::new(task.shard, matches!(task.kind, Task::Round(_)));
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

    /// Takes in the task's batch at `place`.
    fn take(&mut self, place: usize) {
        self.begin(place);
        if let Some(gated) = self.task.gated() {
            self.choose_paths(gated, place);
        }
        self.accumulate(place);
        let is_round = matches!(self.task.kind, Task::Round(_));
        if let Some(dense) = self.runner.dense.as_mut().filter(|_| is_round || place + 1 == self.task.batches.len()) {
            dense.take_sums(&mut self.local.iter_mut().map(|local| &mut local.gradient[..]));
        }
        if is_round {
            self.step(place);
        }
    }

    fn begin(&mut self, place: usize) {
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
        let steps_sparsely = matches!(self.task.kind, Task::Round(_)) && shard.lookups.iter().any(|it| it.is_sparse);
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
                        is_still: self.task.kind == Task::Pass,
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
