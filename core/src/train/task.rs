//! One shard's work in a round, or in a pass of the finish: its batches, their order and their rates.

use super::paths::Gated;
use super::{Objective, Plan, ShardRound};
use crate::settings::Schedule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Steps through the shard's batches of a round. Rounds are counted over all epochs.
    Round(u64),
    /// Sums over all observations, in `f64`.
    Pass,
}

/// A task on one round's batches of one shard, and the order in which it takes them.
pub struct ShardTask<'a> {
    pub(super) shard: &'a ShardRound,
    pub(super) objective: &'a Objective,
    pub(super) plan: &'a Plan,
    kind: Task,
    /// The batch that it takes at each place.
    pub(super) batches: Vec<usize>,
    pub(super) steps_taken: usize,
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

    /// What the schedule leaves of the rate, for the step at a `place`.
    pub(super) fn rate_share(&self, place: usize) -> f64 {
        let all_steps = (self.plan.epochs as usize * self.shard.shard_batches) as f64;
        if self.plan.schedule == Schedule::Linear { 1.0 - (self.steps_taken + place) as f64 / all_steps } else { 1.0 }
    }

    /// Of a batch, as a place among the shard's.
    pub(super) fn first_observation(&self, batch: usize) -> usize {
        (self.shard.first_batch + batch) * self.plan.batch as usize
    }

    pub(super) fn is_round(&self) -> bool {
        matches!(self.kind, Task::Round(_))
    }

    /// The value of [`crate::ir::Input::Epoch`].
    pub(super) fn epoch(&self) -> u64 {
        if let Task::Round(round) = self.kind { 1 + round / u64::from(self.plan.rounds) } else { 0 }
    }

    pub(super) fn gated(&self) -> Option<&'a Gated> {
        self.objective.gated.as_ref().filter(|_| self.is_round())
    }
}
