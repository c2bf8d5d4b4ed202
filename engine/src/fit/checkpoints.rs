//! Saves how far a run has come, and takes it up again if the job, the model and the data are still the same.

use std::time::Instant;

use adsl_core::settings::Train;
use adsl_core::train::{Descent, Plan};
use adsl_planner::codec::encode;
use adsl_planner::error::{Context, Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::dispatch::Dispatcher;
use crate::parameters::ParameterRows;
use crate::protocol::Digest;

/// Where checkpoints are kept.
#[async_trait]
pub trait CheckpointStore: Sync {
    /// Saves the parts of `state` durably, end to end.
    async fn save_checkpoint(&self, state: Vec<Bytes>) -> Result<()>;
    /// The newest state that is intact.
    async fn load_checkpoint(&self) -> Result<Option<Bytes>>;
    async fn clear_checkpoints(&self) -> Result<()>;
}

pub struct Checkpoints<'a> {
    store: &'a dyn CheckpointStore,
    dispatcher: &'a Dispatcher,
    job: Digest,
    model: Digest,
    seconds_between: f64,
    last_saved: Instant,
    fresh: bool,
    /// How many fits this process has begun.
    begun: usize,
    /// The one under way.
    current: Option<FitKey>,
    /// Every fit so far, as a backtest has several. Only the last can be unfinished.
    fits: Vec<(FitKey, SavedFit)>,
    /// How many of their rounds the store has.
    rounds_saved: u64,
    resumed_from_round: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedFit {
    pub descent: Descent,
    pub has_ended: bool,
    /// The fitted rows, or before the end a snapshot. In a checkpoint they follow all else, as they are.
    #[serde(skip)]
    pub parts: Vec<Bytes>,
}

/// Tells the fits of a run apart, by all that they begin with. A warm start from another run is another fit.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FitKey(Digest);

/// Comes first in a checkpoint, and keeps its layout from release to release.
#[derive(Serialize, Deserialize)]
struct Inputs {
    release: String,
    job: Digest,
    model: Digest,
    data: Digest,
}

impl FitKey {
    pub fn new(origin: Option<f64>, plan: &Plan, start: &[ParameterRows]) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&encode(&(origin, plan))?);
        start.iter().flat_map(ParameterRows::to_parts).for_each(|part| _ = hasher.update(&part));
        Ok(Self(hasher.finalize().into()))
    }
}

impl<'a> Checkpoints<'a> {
    /// With `fresh`, an unfinished run is ignored.
    pub fn new(store: &'a dyn CheckpointStore, dispatcher: &'a Dispatcher, fresh: bool) -> Result<Self> {
        let job = dispatcher.job();
        // Tables count through their rows, and what is done with the result does not count at all.
        let settings =
            (Train { checkpoint_seconds: 0.0, ..job.train.clone() }, &job.infer, &job.evaluate, &job.retrain);
        Ok(Self {
            store,
            dispatcher,
            job: blake3::hash(&serde_json::to_vec(&settings).or_fault("cannot write the job as JSON")?).into(),
            model: blake3::hash(dispatcher.model_text().as_bytes()).into(),
            seconds_between: job.train.checkpoint_seconds,
            last_saved: Instant::now(),
            fresh,
            begun: 0,
            current: None,
            fits: Vec::new(),
            rounds_saved: 0,
            resumed_from_round: None,
        })
    }

    /// Counted over all of the run's fits, with a pass of the finish as a round.
    pub fn resumed_from_round(&self) -> Option<u64> {
        self.resumed_from_round
    }

    /// Call as each fit begins. Gives how far an earlier attempt at it came.
    pub(super) async fn resume(&mut self, fit: FitKey) -> Result<Option<SavedFit>> {
        if self.begun == 0 {
            if !self.fresh {
                self.load().await?;
            }
            // No checkpoint saves the loading, so the time that it took is no reason for one.
            self.last_saved = Instant::now();
        }
        let place = self.begun;
        (self.begun, self.current) = (place + 1, Some(fit));
        match self.fits.get(place) {
            Some((key, saved)) if *key == fit => {
                let (round, saved) = (*self.resumed_from_round.insert(rounds(&self.fits[..=place])), saved.clone());
                info!("resuming an unfinished run from round {round}");
                self.forget_snapshot();
                Ok(Some(saved))
            }
            Some(_) => {
                info!("starting this fit afresh: its start values have changed since the unfinished run");
                self.fits.truncate(place);
                self.rounds_saved = rounds(&self.fits);
                Ok(None)
            }
            None => Ok(None),
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.last_saved.elapsed().as_secs_f64() >= self.seconds_between
    }

    /// Remembers the current fit for the next checkpoint.
    pub(super) fn note(&mut self, saved: SavedFit) {
        let noted = (self.current.expect("a fit has begun"), saved);
        match self.fits.get_mut(self.begun - 1) {
            Some(earlier) => *earlier = noted,
            None => self.fits.push(noted),
        }
    }

    /// Saves a run that was cut short, and forgets one that reached its end.
    pub async fn conclude<T>(mut self, outcome: &Result<T>) {
        let concluded = match outcome {
            Ok(_) => self.store.clear_checkpoints().await,
            Err(Error::Fault(_) | Error::Cancelled(_)) if rounds(&self.fits).max(self.rounds_saved) > 0 => {
                self.save().await.map(|()| {
                    info!("saved a checkpoint at round {}; run the same job again to resume", self.rounds_saved);
                })
            }
            Err(_) => Ok(()),
        };
        concluded.unwrap_or_else(|error| warn!("{error}"));
    }

    async fn load(&mut self) -> Result<()> {
        let Some(bytes) = self.store.load_checkpoint().await? else { return Ok(()) };
        let (then, rest) = postcard::take_from_bytes::<Inputs>(&bytes).or_fault(UNREADABLE)?;
        let now = self.inputs().await?;
        let changes = [
            ("the release of Adsl", then.release != now.release),
            ("the job", then.job != now.job),
            ("the model", then.model != now.model),
            ("the data", then.data != now.data),
        ];
        if let Some((what, _)) = changes.into_iter().find(|(_, changed)| *changed) {
            info!("starting afresh: {what} has changed since the unfinished run");
            return Ok(());
        }
        let ((fits, lengths), mut rest): ((_, Vec<Vec<usize>>), _) =
            postcard::take_from_bytes(rest).or_fault(UNREADABLE)?;
        self.fits = fits;
        for ((_, fit), lengths) in self.fits.iter_mut().zip(lengths) {
            let parts = lengths.into_iter().map(|length| rest.split_off(..length).map(|part| bytes.slice_ref(part)));
            fit.parts = parts.collect::<Option<_>>().ok_or("it is cut short").or_fault(UNREADABLE)?;
        }
        self.rounds_saved = rounds(&self.fits);
        Ok(())
    }

    pub(super) async fn save(&mut self) -> Result<()> {
        if rounds(&self.fits) > self.rounds_saved {
            let inputs = self.inputs().await?;
            let parts = self.fits.iter().map(|(_, fit)| &fit.parts);
            let lengths = Vec::from_iter(parts.clone().map(|parts| Vec::from_iter(parts.iter().map(Bytes::len))));
            let state = [encode(&(inputs, &self.fits, lengths))?].into_iter().chain(parts.flatten().cloned()).collect();
            self.store.save_checkpoint(state).await?;
            self.rounds_saved = rounds(&self.fits);
        }
        self.forget_snapshot();
        self.last_saved = Instant::now();
        Ok(())
    }

    /// The store has it, and the next checkpoint will have a later one.
    fn forget_snapshot(&mut self) {
        if self.fits.len() == self.begun {
            self.fits.pop_if(|(_, fit)| !fit.has_ended);
        }
    }

    async fn inputs(&self) -> Result<Inputs> {
        let release = env!("CARGO_PKG_VERSION").to_owned();
        Ok(Inputs { release, job: self.job, model: self.model, data: self.dispatcher.digest().await? })
    }
}

const UNREADABLE: &str = "cannot read the checkpoint (--fresh ignores it)";

fn rounds(fits: &[(FitKey, SavedFit)]) -> u64 {
    fits.iter().map(|(_, fit)| fit.descent.steps()).sum()
}
