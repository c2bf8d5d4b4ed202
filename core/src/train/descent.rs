//! How far a fit has come. It names the next step, and is told the outcome; the parameters are held elsewhere.

use serde::{Deserialize, Serialize};

use super::Plan;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Descent {
    /// Counted over all epochs.
    pub rounds_done: u64,
    /// For each epoch, the losses as visited, over the number of observations.
    pub losses: Vec<f64>,
    /// The sum so far in the current epoch.
    epoch_loss: f64,
    /// The best objective after each pass of the finish.
    pub objectives: Vec<f64>,
    has_converged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Counted over all epochs.
    Round(u64),
    /// Whichever pass the finish needs next.
    Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Round { loss: f64 },
    Pass { objective: f64, has_converged: bool },
}

impl Descent {
    pub fn next_step(&self, plan: &Plan) -> Option<Step> {
        if self.losses.len() < plan.epochs as usize {
            return Some(Step::Round(self.rounds_done));
        }
        (!self.has_converged && self.objectives.len() < plan.finish as usize).then_some(Step::Pass)
    }

    pub fn absorb(&mut self, outcome: Outcome, plan: &Plan, observations: usize) {
        match outcome {
            Outcome::Round { loss } => {
                self.epoch_loss += loss;
                self.rounds_done += 1;
                if self.rounds_done.is_multiple_of(plan.rounds.into()) {
                    self.losses.push(std::mem::take(&mut self.epoch_loss) / observations as f64);
                }
            }
            Outcome::Pass { objective, has_converged } => {
                self.objectives.push(objective);
                self.has_converged = has_converged;
            }
        }
    }

    /// Rounds, and passes of the finish.
    pub fn steps(&self) -> u64 {
        self.rounds_done + self.objectives.len() as u64
    }

    /// How often every observation has been visited, by epochs and by the finish.
    pub fn passes(&self) -> usize {
        self.losses.len() + self.objectives.len()
    }

    /// The finish's best, if it has begun.
    pub fn objective(&self) -> Option<f64> {
        self.objectives.last().copied()
    }

    /// `None` without a finish.
    pub fn converged(&self) -> Option<bool> {
        self.objective().map(|_| self.has_converged)
    }
}
