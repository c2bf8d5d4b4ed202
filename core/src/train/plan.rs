//! The settings of a fit, with everything that the job left out chosen from the data's size alone.

use std::num::NonZeroU32;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::settings::{Estimator, Optimizer, Paths, Precision, Schedule, Train};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub optimizer: Optimizer,
    pub estimator: Estimator,
    pub paths: Paths,
    pub path_steps: NonZeroU32,
    pub rate: f64,
    pub schedule: Schedule,
    pub seed: u64,
    pub shuffle: bool,
    pub precision: Precision,
    pub epochs: u32,
    pub batch: u32,
    pub shards: u32,
    pub rounds: u32,
    pub finish: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub observations: usize,
    /// The mean length of an observation's longest axis.
    pub terms_per_observation: usize,
    /// How many columns and parameters the loss reads.
    pub inputs: usize,
    pub has_true_gradient: bool,
    /// Whether the job has `[infer]`, or the model a prior to learn.
    pub needs_optimum: bool,
    /// Whether Newton's method does as well without epochs before it.
    pub suits_newton: bool,
    pub has_matrix_products: bool,
    pub precision: Precision,
}

impl Plan {
    pub fn new(train: &Train, workload: Workload) -> Self {
        let Workload {
            observations,
            terms_per_observation,
            has_true_gradient,
            needs_optimum,
            suits_newton,
            precision,
            ..
        } = workload;
        let terms = observations * terms_per_observation;
        let or = |given: Option<NonZeroU32>, chosen: usize| given.map_or(chosen as u32, NonZeroU32::get);
        let power_of_two = |most: usize| 1_usize << most.max(1).ilog2();

        // Enough steps in an epoch for shared parameters to travel, and enough terms in a step to pay for it.
        let usual = power_of_two((observations / 256).min(16_384 / terms_per_observation)).clamp(16, 1024);
        // Stepping a matrix costs as much as multiplying it for dozens of observations.
        let usual =
            if workload.has_matrix_products { usual.max(power_of_two(observations / 16).min(64)) } else { usual };
        let wants_finish = needs_optimum || train.epochs.is_none() && has_true_gradient;
        let finish =
            train.finish.unwrap_or(if wants_finish { (400_000_000 / terms).clamp(2000, 20_000) as u32 } else { 0 });
        let batch = or(train.batch, if finish == 0 { even_batch(observations, usual) } else { usual });
        let steps = observations.div_ceil(batch as usize);
        // A row with one observation moves by about `rate` in an epoch, so small jobs, which can afford it, get many.
        let affordable = match finish {
            0 => (500_000_000 / terms).clamp(30, 1000),
            _ if suits_newton && train.finish.is_none() => 0,
            _ => (20_000_000 / terms).clamp(10, 200),
        };
        let epochs = train.epochs.unwrap_or(affordable as u32);
        // A merge averages the shards' steps, so past a few shards each must still have hundreds in an epoch.
        let useful = (steps / 256).max((steps / 32).min(4)).min(terms / 16_384);
        // Past 128 they fit worse and merge more slowly, so more serve only to keep each within a thread's memory.
        let needed = (terms.saturating_mul(workload.inputs) >> if precision == Precision::F32 { 24 } else { 23 })
            .next_power_of_two();
        let shards = or(train.shards, power_of_two(useful).min(needed.clamp(128, 1024)))
            .min(observations.try_into().unwrap_or(u32::MAX));
        // Shards drift apart between merges, which matters less the more epochs there are.
        let merges = if shards == 1 || epochs == 0 { 1 } else { 40_usize.div_ceil(epochs.max(1) as usize).min(8) };
        let rounds = or(train.rounds, merges).min(steps.div_ceil(shards as usize) as u32);

        let Train { optimizer, estimator, paths, path_steps, rate, schedule, seed, shuffle, .. } = *train;
        Self {
            optimizer,
            estimator,
            paths,
            path_steps,
            rate,
            schedule,
            seed,
            shuffle,
            precision,
            epochs,
            batch,
            shards,
            rounds,
            finish,
        }
    }

    /// Permutes `items`, unless shuffling is off, in a way that depends only on the seed, the shard and the round.
    pub fn shuffle<T>(&self, items: &mut [T], shard: u32, round: Option<u64>) {
        // Only steps depend on the order.
        if self.shuffle && self.epochs > 0 {
            let identity = [self.seed, shard.into(), round.unwrap_or(u64::MAX)].map(u64::to_le_bytes);
            items.shuffle(&mut Xoshiro256PlusPlus::from_seed(blake3::hash(identity.as_flattened()).into()));
        }
    }
}

/// A size of over half the `usual` one, with which the last batch is as full as can be. It takes as long a step as any
/// other, so where batches are few, the observations in a short one would weigh far too much.
pub fn even_batch(observations: usize, usual: usize) -> usize {
    const FEW_BATCHES: usize = 48;
    if !(usual..=FEW_BATCHES * usual).contains(&observations) {
        return usual;
    }
    let lacking = |size: &usize| observations.next_multiple_of(*size) - observations;
    (usual / 2 + 1..=usual).rev().min_by_key(lacking).unwrap_or(usual)
}

impl Precision {
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::F32 => f64::from(value as f32),
            Self::F64 => value,
        }
    }

    /// The widest bounds that this precision can hold within the given ones.
    pub fn narrow(self, [low, high]: [f64; 2]) -> [f64; 2] {
        let (nearest_low, nearest_high) = (self.round(low), self.round(high));
        let inner_low = if nearest_low < low { (low as f32).next_up().into() } else { nearest_low };
        let inner_high = if nearest_high > high { (high as f32).next_down().into() } else { nearest_high };
        if inner_low <= inner_high { [inner_low, inner_high] } else { [nearest_low; 2] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Workload = Workload {
        observations: 100,
        terms_per_observation: 1,
        inputs: 2,
        has_true_gradient: true,
        needs_optimum: false,
        suits_newton: false,
        has_matrix_products: false,
        precision: Precision::F32,
    };

    #[test]
    fn single_precision_bounds_stay_inside() {
        let [low, high] = Precision::F32.narrow([0.01, 0.1]);
        assert!((0.01..0.010_000_01).contains(&low) && (0.099_999_99..=0.1).contains(&high));
    }

    #[test]
    fn past_128_shards_only_their_size_adds_more() {
        let shards =
            |(observations, inputs)| Plan::new(&Train::default(), Workload { observations, inputs, ..SMALL }).shards;
        let jobs = [(20_000_000, 10), (200_000_000, 10), (200_000_000, 40), (200_000_000, 400), (9_000_000_000, 3)];
        assert_eq!(jobs.map(shards), [64, 128, 512, 512, 1024]);
    }

    #[test]
    fn the_finish_is_left_out_for_given_epochs_and_for_rounding() {
        let finish = |epochs, has_true_gradient| {
            let workload = Workload { has_true_gradient, ..SMALL };
            Plan::new(&Train { epochs, ..Train::default() }, workload).finish
        };
        assert_eq!([finish(Some(3), true), finish(None, false)], [0, 0]);
        assert!(finish(None, true) > 0);
    }
}
