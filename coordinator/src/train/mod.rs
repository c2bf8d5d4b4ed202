//! One run: fits the model, scores it, and publishes the result.

mod checkpoints;
mod crew;
mod descent;
mod fitting;
mod manifest;
mod metrics;
mod progress;
mod tables;

use std::time::Instant;

use adsl_planner::error::Result;
use adsl_planner::job::Job;
use tracing::info;

pub(crate) use self::checkpoints::Checkpoints;
pub(crate) use self::crew::{Carrier, Crew, Stop};
use self::fitting::Fitting;
pub(crate) use self::manifest::Manifest;
use self::manifest::Seconds;
use self::metrics::Metrics;
use crate::store::{FORMAT, LockedStore};

/// A `holdout` condition counts as 1 where it holds.
const HOLDOUT_ORIGIN: f64 = 1.0;

pub(crate) async fn run(
    job: &Job,
    crew: &Crew,
    checkpoints: &mut Checkpoints<'_>,
    store: &LockedStore,
    started: Instant,
) -> Result<Manifest> {
    let mut seconds = Seconds::default();
    let origin = job.evaluate.as_ref().map(|_| HOLDOUT_ORIGIN);
    let mut fitting = Fitting::train(crew, checkpoints, origin, &mut seconds).await?;
    let mut metrics = None;
    if let Some(evaluate) = &job.evaluate {
        let scores = metrics.insert(Metrics::new(timed(&mut seconds.predict, fitting.score()).await?)?);
        info!("held out: {scores}");
        if evaluate.refit {
            fitting = Fitting::train(crew, checkpoints, None, &mut seconds).await?;
        }
    }

    let draft = store.draft().await?;
    let fingerprint = tables::write_parameters(&draft, &fitting).await?;
    timed(&mut seconds.predict, tables::write_outputs(&draft, &fitting)).await?;
    seconds.total = started.elapsed().as_secs_f64();
    let manifest = Manifest {
        format: FORMAT,
        run: draft.id().to_owned(),
        name: job.name.clone(),
        version: env!("CARGO_PKG_VERSION"),
        fingerprint,
        observations: fitting.summary.observations,
        loss: fitting.descent.losses.clone(),
        objective: fitting.descent.finish.as_ref().map(|finish| finish.objective),
        converged: fitting.descent.finish.as_ref().map(|finish| finish.has_converged()),
        passes: fitting.descent.passes(),
        metrics,
        resumed_from_round: checkpoints.resumed_from_round(),
        settings: fitting.summary.plan,
        shards: fitting.shards,
        seconds,
    };
    let run = draft.commit(&manifest).await?;
    store.promote(&run).await?;
    if let Some(keep) = job.publish.keep {
        store.prune(keep).await?;
    }
    info!("published run {run} to {} in {:.2} s", store.location(), started.elapsed().as_secs_f64());
    Ok(manifest)
}

/// Adds the time that `work` takes to `seconds`.
async fn timed<T>(seconds: &mut f64, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = work.await;
    *seconds += started.elapsed().as_secs_f64();
    outcome
}
