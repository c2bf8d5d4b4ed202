//! Leads a fit's rounds and passes. The executors hold the rows; a snapshot of them makes up for a lost worker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use adsl_core::train::{Descent, Outcome, Step};
use adsl_planner::error::{Error, Result};
use bytes::Bytes;
use tracing::info;

use super::checkpoints::{Checkpoints, SavedFit};
use super::progress::Progress;
use crate::dispatch::Dispatcher;
use crate::protocol::{ErrorNotes, FitSummary, Operation, Part, Position, Progressed, Saved};

/// After a request to stop, how long the round under way may take, and then the snapshot.
const PATIENCE: Duration = Duration::from_secs(10);
/// A cluster takes a snapshot whenever it has trained for a second for each so many bytes of one. That costs a few
/// hundredths of its time, and bounds what a lost worker costs.
const SNAPSHOT_BYTES_PER_SECOND: f64 = 4e6;
/// A snapshot that is smaller than this comes with every step.
const FREE_SNAPSHOT_BYTES: usize = 1 << 16;

pub(super) struct Rounds<'a> {
    dispatcher: &'a Dispatcher,
    origin: Option<f64>,
    summary: &'a FitSummary,
    /// Tells this attempt from any other.
    name: u128,
    pub descent: Descent,
    /// What executors that have nothing can take up, and how far the fit had come then.
    saved: (Saved, Arc<Vec<Bytes>>, Descent),
    saved_at: Instant,
    snapshot_bytes: usize,
}

impl<'a> Rounds<'a> {
    pub fn new(
        dispatcher: &'a Dispatcher,
        origin: Option<f64>,
        summary: &'a FitSummary,
        (saved, parts, descent): (Saved, Vec<Bytes>, Descent),
        snapshot_bytes: usize,
    ) -> Self {
        let (name, saved) = (uuid::Uuid::new_v4().as_u128(), (saved, Arc::new(parts), descent.clone()));
        Self { dispatcher, origin, summary, name, descent, saved, saved_at: Instant::now(), snapshot_bytes }
    }

    /// Takes all steps that are left, and gives the executors' rows, in the order of [`Operation::Conclude`]'s parts.
    pub async fn run(
        &mut self,
        mut checkpoints: Option<&mut Checkpoints<'_>>,
        on_progress: &(dyn Fn(&Progress) + Sync),
    ) -> Result<(ErrorNotes, Vec<(usize, Part)>)> {
        let (FitSummary { plan, observations, .. }, transport) = (self.summary, &self.dispatcher.transport);
        loop {
            let Some(step) = self.descent.next_step(plan) else {
                let patience = self.patience(checkpoints.is_some());
                match self.send(Operation::Conclude(self.position()), patience).await? {
                    (Progressed::Concluded(notes), rows) => return Ok((notes, rows)),
                    _ => continue,
                }
            };
            let (started, is_due) =
                (Instant::now(), checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.is_due()));
            let passes_before = self.descent.objectives.len();
            let regroups = transport.has_newcomers();
            let snapshot = is_due || regroups || transport.is_cluster() && self.is_worth_a_snapshot();
            if !self.advance(Some(step), snapshot, checkpoints.as_deref_mut()).await? {
                continue;
            }
            if let Some(checkpoints) = checkpoints.as_deref_mut().filter(|_| is_due) {
                checkpoints.save().await?;
            }
            if !transport.is_cluster() {
                // Nothing here can be lost, so the memory is better spent.
                self.saved.1 = Arc::default();
            }
            if regroups {
                info!("dividing the work anew, for the workers that have joined");
                transport.regroup();
            }
            let visited = match step {
                Step::Round(_) => observations / plan.rounds as usize,
                Step::Iteration => observations * (self.descent.objectives.len() - passes_before),
            };
            on_progress(&Progress { visited, elapsed: started.elapsed(), ..Progress::new(plan, &self.descent) });
            if self.dispatcher.cancellation.is_cancelled() {
                if checkpoints.is_some() && !self.position().is_saved() {
                    self.advance(None, true, checkpoints).await?;
                }
                return Err(Error::cancelled());
            }
        }
    }

    fn position(&self) -> Position {
        Position { fit: self.name, steps: self.descent.steps(), saved: self.saved.0 }
    }

    fn is_worth_a_snapshot(&self) -> bool {
        let affordable = self.saved_at.elapsed().as_secs_f64() * SNAPSHOT_BYTES_PER_SECOND;
        self.snapshot_bytes <= FREE_SNAPSHOT_BYTES.max(affordable as usize)
    }

    /// A run that is told to stop waits only if its checkpoint would otherwise lack steps that are done.
    fn patience(&self, has_checkpoints: bool) -> Duration {
        if has_checkpoints && !self.position().is_saved() { PATIENCE } else { Duration::ZERO }
    }

    /// Returns whether it was done. Otherwise the fit is back at its last snapshot.
    async fn advance(
        &mut self,
        step: Option<Step>,
        snapshot: bool,
        checkpoints: Option<&mut Checkpoints<'_>>,
    ) -> Result<bool> {
        let operation = Operation::Train { from: self.position(), step, snapshot };
        let (Progressed::Done(outcome), parts) = self.send(operation, self.patience(checkpoints.is_some())).await?
        else {
            return Ok(false);
        };
        if outcome == Some(Outcome::Diverged) {
            info!("the epochs diverged, so the finish begins at the start values");
        }
        outcome
            .into_iter()
            .for_each(|outcome| self.descent.absorb(outcome, &self.summary.plan, self.summary.observations));
        if snapshot {
            let mut all = vec![Bytes::new(); parts.last().map_or(0, |(number, _)| *number)];
            for (number, part) in parts {
                all[number - 1] = part.into_bytes()?;
            }
            (self.snapshot_bytes, self.saved_at) = (all.iter().map(Bytes::len).sum(), Instant::now());
            if let Some(checkpoints) = checkpoints {
                checkpoints.note(SavedFit { descent: self.descent.clone(), has_ended: false, parts: all.clone() });
            }
            self.saved = (Saved::Snapshot(self.descent.steps()), Arc::new(all), self.descent.clone());
        }
        Ok(true)
    }

    /// The answer and the further parts. If the executors have lost the fit, it goes back.
    async fn send(&mut self, operation: Operation, patience: Duration) -> Result<(Progressed, Vec<(usize, Part)>)> {
        let mut parts = self.dispatcher.run_patiently(self.origin, operation, &self.saved.1, patience).await?;
        let answer = parts.remove(0).1.into_answer()?;
        if let Progressed::Lost = answer {
            self.descent = self.saved.2.clone();
            info!("going back to round {}, whose parameters the coordinator has", self.descent.steps());
        }
        Ok((answer, parts))
    }
}
