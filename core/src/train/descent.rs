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
    /// Whether the epochs were given up, as they diverged.
    has_diverged: bool,
    /// The objective after each pass of the finish.
    pub objectives: Vec<f64>,
    /// How the finish ended.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Counted over all epochs.
    Round(u64),
    /// The finish's next iteration, of any number of passes.
    Iteration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Round {
        loss: f64,
    },
    /// A round that was not finite, in epochs that the job did not ask for.
    Diverged,
    Iteration {
        /// After each of its passes.
        objectives: Vec<f64>,
        verdict: Option<Verdict>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Converged,
    OutOfPasses,
    /// No step helps, and yet the point fails the test.
    Stalled,
    /// What was found of some rows rules out one best point.
    NoOptimum,
    /// The objective has fallen beyond all reason.
    Unbounded,
    /// A network still gains, but too little to pay for its passes.
    DiminishingReturns,
}

impl Outcome {
    /// What it adds to [`Descent::steps`].
    pub fn steps(&self) -> u64 {
        if let Self::Iteration { objectives, .. } = self { objectives.len() as u64 } else { 1 }
    }
}

impl Descent {
    pub fn next_step(&self, plan: &Plan) -> Option<Step> {
        if self.losses.len() < plan.epochs as usize && !self.has_diverged {
            return Some(Step::Round(self.rounds_done));
        }
        (self.verdict.is_none() && plan.finish > 0).then_some(Step::Iteration)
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
            Outcome::Diverged => (self.rounds_done, self.has_diverged) = (self.rounds_done + 1, true),
            Outcome::Iteration { objectives, verdict } => {
                self.objectives.extend(objectives);
                self.verdict = verdict;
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

    /// The finish's latest, if it has begun.
    pub fn objective(&self) -> Option<f64> {
        self.objectives.last().copied()
    }

    /// `None` without a finish.
    pub fn converged(&self) -> Option<bool> {
        self.objective().map(|_| self.verdict == Some(Verdict::Converged))
    }
}
