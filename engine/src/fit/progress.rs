//! How far a fit has come, for whoever watches it.

use std::fmt;
use std::time::Duration;

use adsl_core::train::{Descent, Plan};

/// The part of a fit that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Stochastic gradient descent, in rounds.
    Epochs,
    /// The passes of Newton's method that take a fit to its optimum.
    Finish,
}

/// Reported after each round and each iteration of the finish, and once more when a fit ends. It displays as one line.
///
/// A job with a backtest has several fits, and each counts from the beginning.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The part that is under way.
    pub phase: Phase,
    /// How many of its rounds or passes are done.
    pub done: u64,
    /// The most that there will be. The finish ends sooner if it converges.
    pub total: u64,
    /// How many epochs are done.
    pub epoch: u32,
    /// How many there will be.
    pub epochs: u32,
    /// The loss per observation in the last epoch, or in the finish the objective.
    pub loss: Option<f64>,
    /// How many observations were visited since the last report.
    pub visited: usize,
    /// How long that took.
    pub elapsed: Duration,
    /// Whether this is the fit's last report.
    pub has_ended: bool,
}

impl Progress {
    pub(super) fn new(plan: &Plan, descent: &Descent) -> Self {
        let (phase, done, total, loss) = match descent.objective() {
            Some(objective) => (Phase::Finish, descent.objectives.len() as u64, plan.finish.into(), Some(objective)),
            None => {
                let rounds = u64::from(plan.epochs) * u64::from(plan.rounds);
                (Phase::Epochs, descent.rounds_done, rounds, descent.losses.last().copied())
            }
        };
        let (epoch, epochs) = (descent.losses.len() as u32, plan.epochs);
        Self { phase, done, total, epoch, epochs, loss, visited: 0, elapsed: Duration::ZERO, has_ended: false }
    }

    /// Whether the round just done was the last of an epoch.
    pub fn ends_epoch(&self) -> bool {
        let rounds_each = self.total.checked_div(self.epochs.into()).unwrap_or(0);
        self.phase == Phase::Epochs && self.done == u64::from(self.epoch) * rounds_each
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { done, epoch, epochs, .. } = self;
        match (self.phase, self.loss) {
            (Phase::Finish, Some(objective)) => write!(out, "finish, pass {done}: objective {objective:.9e}"),
            (_, Some(loss)) => write!(out, "epoch {epoch} of {epochs}: loss {loss:.6}"),
            (_, None) => write!(out, "epoch {epoch} of {epochs}"),
        }
    }
}
