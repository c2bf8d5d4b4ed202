//! Saves how far a run has come, and takes it up again if the job, the model and the data are still the same.

use std::time::Instant;

use adsl_core::settings::Train;
use adsl_core::train::{Descent, Plan};
use adsl_planner::error::{Context, Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::dispatch::Dispatcher;
use crate::protocol::Digest;

/// Where checkpoints are kept.
#[async_trait]
pub trait CheckpointStore: Sync {
    /// Saves `state` durably.
    async fn save_checkpoint(&self, state: &[u8]) -> Result<()>;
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
    /// Every fit so far, as a backtest has several. Only the last can be unfinished.
    fits: Vec<(FitKey, Descent)>,
    /// How many of their rounds the store has.
    rounds_saved: u64,
    resumed_from_round: Option<u64>,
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
    pub fn new(origin: Option<f64>, plan: &Plan, start: &Descent) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&encode(&(origin, plan))?);
        for column in start.state.parameters.iter().flat_map(|rows| rows.columns()) {
            hasher.update(bytemuck::cast_slice(column));
        }
        Ok(Self(hasher.finalize().into()))
    }
}

impl<'a> Checkpoints<'a> {
    /// With `fresh`, an unfinished run is ignored.
    pub fn new(store: &'a dyn CheckpointStore, dispatcher: &'a Dispatcher, fresh: bool) -> Result<Self> {
        let job = dispatcher.job();
        // Tables count through their rows, and what is done with the result does not count at all.
        let settings = (Train { checkpoint_seconds: 0.0, ..job.train.clone() }, &job.evaluate, &job.retrain);
        Ok(Self {
            store,
            dispatcher,
            job: blake3::hash(&serde_json::to_vec(&settings).or_fault("cannot write the job as JSON")?).into(),
            model: blake3::hash(dispatcher.model_text().as_bytes()).into(),
            seconds_between: job.train.checkpoint_seconds,
            last_saved: Instant::now(),
            fresh,
            begun: 0,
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
    pub(super) async fn resume(&mut self, fit: FitKey) -> Result<Option<Descent>> {
        if self.begun == 0 && !self.fresh {
            self.load().await?;
        }
        let place = self.begun;
        self.begun += 1;
        match self.fits.get(place) {
            Some((key, descent)) if *key == fit => {
                let round = *self.resumed_from_round.insert(rounds(&self.fits[..=place]));
                info!("resuming an unfinished run from round {round}");
                Ok(Some(descent.clone()))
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

    /// Call between rounds.
    pub(super) async fn save_if_due(&mut self, fit: FitKey, descent: &Descent) -> Result<()> {
        if self.last_saved.elapsed().as_secs_f64() < self.seconds_between {
            return Ok(());
        }
        self.note(fit, descent);
        self.save().await
    }

    /// Remembers the current fit for the next checkpoint.
    pub(super) fn note(&mut self, fit: FitKey, descent: &Descent) {
        match self.fits.get_mut(self.begun - 1) {
            Some(noted) => *noted = (fit, descent.clone()),
            None => self.fits.push((fit, descent.clone())),
        }
    }

    /// Saves a run that was cut short, and forgets one that reached its end.
    pub async fn conclude<T>(mut self, outcome: &Result<T>) {
        let concluded = match outcome {
            Ok(_) => self.store.clear_checkpoints().await,
            Err(Error::Fault(_) | Error::Cancelled(_)) if rounds(&self.fits) > 0 => self.save().await.map(|()| {
                info!("saved a checkpoint at round {}; run the same job again to resume", self.rounds_saved);
            }),
            Err(_) => Ok(()),
        };
        concluded.unwrap_or_else(|error| warn!("{error}"));
    }

    async fn load(&mut self) -> Result<()> {
        let Some(bytes) = self.store.load_checkpoint().await? else { return Ok(()) };
        let (then, fits) = postcard::take_from_bytes::<Inputs>(&bytes).or_fault(UNREADABLE)?;
        let now = self.inputs().await?;
        let changes = [
            ("the release of Adsl", then.release != now.release),
            ("the job", then.job != now.job),
            ("the model", then.model != now.model),
            ("the data", then.data != now.data),
        ];
        match changes.into_iter().find(|(_, changed)| *changed) {
            Some((what, _)) => info!("starting afresh: {what} has changed since the unfinished run"),
            None => self.fits = postcard::from_bytes(fits).or_fault(UNREADABLE)?,
        }
        self.rounds_saved = rounds(&self.fits);
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        if rounds(&self.fits) > self.rounds_saved {
            self.store.save_checkpoint(&encode(&(self.inputs().await?, &self.fits))?).await?;
            self.rounds_saved = rounds(&self.fits);
        }
        self.last_saved = Instant::now();
        Ok(())
    }

    async fn inputs(&self) -> Result<Inputs> {
        let release = env!("CARGO_PKG_VERSION").to_owned();
        Ok(Inputs { release, job: self.job, model: self.model, data: self.dispatcher.digest().await? })
    }
}

const UNREADABLE: &str = "cannot read the checkpoint (--fresh ignores it)";

fn rounds(fits: &[(FitKey, Descent)]) -> u64 {
    let passes = |descent: &Descent| descent.finish.as_ref().map_or(0, |finish| u64::from(finish.passes));
    fits.iter().map(|(_, descent)| descent.rounds_done + passes(descent)).sum()
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).or_fault("cannot write a checkpoint")
}
