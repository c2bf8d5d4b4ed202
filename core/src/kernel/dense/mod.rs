//! Runs a [`DensePlan`]: ordinary kernels, with matrix products between them.

mod multiply;
mod outer;
mod uniform;

use self::multiply::multiply;
use self::outer::OuterSums;
use self::uniform::UniformValues;
use super::loops::Maps;
use super::tile::{DenseTile, WithArguments};
use super::{Backend, Kernel, LANES, Lanes, Real, Simd, math};
use crate::ir::dense::{Argument, DensePlan, Outcome, Slot};

#[derive(Debug)]
pub(crate) struct Dense {
    pub plan: DensePlan,
    /// One for each stage.
    pub(super) kernels: Vec<Kernel>,
}

pub(crate) struct DenseFrame<'k, T> {
    plan: &'k DensePlan,
    simd: Simd,
    backends: Vec<Backend<'k, T>>,
    uniform: UniformValues<'k, T>,
    /// Whether the uniform values are finite, unless the parameters may have changed since.
    is_finite: Option<bool>,
    sums: Vec<OuterSums<T>>,
}

impl Dense {
    pub fn new(plan: DensePlan) -> Self {
        Self { kernels: plan.stages.iter().map(|stage| Kernel::of_nodes(&stage.graph, &stage.results)).collect(), plan }
    }
}

impl<'k, T: Real> DenseFrame<'k, T> {
    pub fn new(Dense { plan, kernels }: &'k Dense, simd: Simd, lane_maps: &Maps) -> Self {
        let backends = kernels.iter().map(|kernel| Backend::new(kernel, simd, lane_maps)).collect();
        let sums = plan.outer_products.iter().map(|product| OuterSums::new(product.rows)).collect();
        Self { plan, simd, backends, uniform: UniformValues::new(plan, simd), is_finite: None, sums }
    }

    /// Adds a tile to the sums. Returns false, and adds nothing, if it has a value that only the plain kernel can take.
    #[inline(never)]
    pub fn run(&mut self, tile: &dyn DenseTile<T>) -> bool {
        let (plan, simd, observations) = (self.plan, self.simd, tile.observations());
        if !*self.is_finite.get_or_insert_with(|| self.uniform.compute(tile)) {
            return false;
        }
        for (number, stage) in plan.stages.iter().enumerate() {
            let (earlier, later) = self.backends.split_at_mut(number);
            let load = |argument: usize, into: &mut [Lanes<T>]| {
                let result = |slot: Slot| earlier[slot.stage].result(slot.result);
                simd.run(
                    #[inline(always)]
                    || load(plan.arguments[argument], (&self.uniform, &result), tile.groups(), into),
                );
            };
            later[0].run(&WithArguments { outer: tile, load });
            let is_finite = |&result: &usize| {
                simd.run(
                    #[inline(always)]
                    || are_finite(later[0].result(result), observations),
                )
            };
            if !stage.finite.iter().all(is_finite) {
                return false;
            }
        }
        for (sums, product) in self.sums.iter_mut().zip(&plan.outer_products) {
            let factors = product.factors.map(|slot| self.backends[slot.stage].result(slot.result));
            simd.run(
                #[inline(always)]
                || sums.add(simd, factors, observations),
            );
        }
        true
    }

    /// Of the last run. `None` for one that is only summed.
    #[inline(always)]
    pub fn result(&self, index: usize) -> Option<&[Lanes<T>]> {
        let Outcome::Each(slot) = self.plan.results[index] else { return None };
        Some(self.backends[slot.stage].result(slot.result))
    }

    /// Adds the sums so far to `totals`, which has an item for each result after the first. The parameters may then change.
    #[inline(never)]
    pub fn take_sums(&mut self, totals: &mut dyn Iterator<Item = &mut [T]>) {
        if self.is_finite.take() != Some(true) {
            return;
        }
        for (result, total) in self.plan.results[1..].iter().zip(totals) {
            let Outcome::Summed { sides, terms } = result else { continue };
            for &(coefficient, product) in terms {
                self.simd.run(
                    #[inline(always)]
                    || self.sums[product].add_to(total, self.uniform.of(coefficient), *sides),
                );
            }
        }
        self.sums.iter_mut().for_each(OuterSums::clear);
    }
}

#[inline(always)]
fn load<'a, T: Real>(
    argument: Argument,
    (uniform, result): (&UniformValues<T>, &impl Fn(Slot) -> &'a [Lanes<T>]),
    groups: usize,
    into: &mut [Lanes<T>],
) {
    match argument {
        Argument::Uniform(node) => {
            for (lanes, &value) in into.iter_mut().zip(uniform.of(node).iter().cycle()) {
                *lanes = [value; LANES];
            }
        }
        Argument::Earlier(slot) => into.copy_from_slice(result(slot)),
        Argument::Product { matrix, strides, vector } => {
            let (rows, vectors) = (into.len() / groups, result(vector));
            into.fill([T::ZERO; LANES]);
            for (into, vectors) in into.chunks_exact_mut(rows).zip(vectors.chunks_exact(vectors.len() / groups)) {
                multiply(into, uniform.of(matrix), strides, vectors);
            }
        }
    }
}

/// In the lanes of the first `observations`.
#[inline(always)]
fn are_finite<T: Real>(values: &[Lanes<T>], observations: usize) -> bool {
    let mut are_finite = true;
    for (group, rows) in values.chunks_exact(values.len() / observations.div_ceil(LANES)).enumerate() {
        // A sum that overflows only sends the tile the slower way.
        let mut sums = [T::ZERO; LANES];
        for &row in rows {
            sums = math::zip(sums, row, |sum, value| sum + value);
        }
        are_finite &= math::are_finite(&sums[..LANES.min(observations - group * LANES)]);
    }
    are_finite
}
