//! How far a fit has come. Given the deltas of the task that it asks for, it moves on; it does no I/O.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Delta, Finish, Plan, State, Task, Trained};

#[derive(Clone, Serialize, Deserialize)]
pub struct Descent {
    pub state: Arc<State>,
    /// Counted over all epochs.
    pub rounds_done: u64,
    /// For each epoch, the losses as visited, over the number of observations.
    pub losses: Vec<f64>,
    /// The sum so far in the current epoch.
    epoch_loss: f64,
    pub finish: Option<Finish>,
    /// The best objective after each of its passes.
    pub objectives: Vec<f64>,
}

impl Descent {
    pub fn new(state: State) -> Self {
        Self {
            state: Arc::new(state),
            rounds_done: 0,
            losses: Vec::new(),
            epoch_loss: 0.0,
            finish: None,
            objectives: Vec::new(),
        }
    }

    /// Readies `state` for the next task. After the last, `state` is the result.
    pub fn next_task(&mut self, plan: &Plan, trained: &[Trained]) -> Option<Task> {
        if self.losses.len() < plan.epochs as usize {
            return Some(Task::Round(self.rounds_done));
        }
        if plan.finish == 0 {
            return None;
        }
        let state = Arc::make_mut(&mut self.state);
        let finish = self.finish.get_or_insert_with(|| Finish::new(state, trained));
        if finish.has_converged() || finish.passes >= plan.finish {
            finish.conclude(state, plan.precision);
            return None;
        }
        Some(finish.prepare(state))
    }

    /// Takes in the shards' deltas, in shard order: merges a round, or sums a pass of the finish.
    pub fn absorb(&mut self, deltas: &[Delta], plan: &Plan, trained: &[Trained], observations: usize) {
        if let Some(finish) = &mut self.finish {
            finish.absorb(self.state.sum(deltas, trained));
            return self.objectives.push(finish.objective);
        }
        Arc::make_mut(&mut self.state).merge(deltas, trained, plan.precision);
        self.epoch_loss += deltas.iter().map(|delta| delta.loss).sum::<f64>();
        self.rounds_done += 1;
        if self.rounds_done.is_multiple_of(plan.rounds.into()) {
            self.losses.push(std::mem::take(&mut self.epoch_loss) / observations as f64);
        }
    }

    /// How often every observation has been visited, by epochs and by the finish.
    pub fn passes(&self) -> usize {
        self.losses.len() + self.finish.as_ref().map_or(0, |finish| finish.passes as usize)
    }
}
