//! Performs a task on the CPU. The embedded run and the cluster both come here.

use super::assembly::Assembly;
use super::blame::{Fault, Tracer};
use super::local::LocalParameters;
use super::stepper::Stepper;
use super::{BlockLayout, Delta, Pass, Pattern, Row, ShardTask};
use crate::kernel::math::are_finite;
use crate::kernel::{Kernel, Real, Simd};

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

impl ShardTask<'_> {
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
            stepper.take_all();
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
            stepper.take_all();
            let sums = stepper.assembly.map(Assembly::into_sums).unwrap_or_default();
            let is_finite = are_finite(&sums);
            (sums, is_finite)
        };
        kernels.run(run).0
    }

    /// The sum of the losses, from the kernel of the loss alone or of its adjoint. No parameter moves.
    pub fn loss(&self, kernel: &Kernel, values: &[Vec<f64>]) -> f64 {
        let mut stepper = Stepper::new(self, (kernel, None), self.load_values(values), Simd::chosen());
        stepper.take_all();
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

    fn run<T: Real, V: bytemuck::Pod>(
        &self,
        load: impl Fn() -> Vec<LocalParameters<T>>,
        unload: fn(LocalParameters<T>) -> Vec<V>,
        simd: Simd,
    ) -> Result<Delta<V>, NotFinite> {
        let dense = self.objective.gradient.dense.as_ref().filter(|_| self.gated().is_none());
        let inlined = self.objective.inlined.as_ref().filter(|_| self.is_round());
        let run = |kernel: &Kernel| {
            let mut stepper = Stepper::new(self, (kernel, dense), load(), simd);
            if inlined.is_some() {
                stepper.slots.inline(kernel);
            }
            stepper.take_all();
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
