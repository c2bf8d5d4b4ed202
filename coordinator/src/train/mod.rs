//! One run: backtests the model, fits it, and publishes the result if the gates allow.

mod backtest;
mod checkpoints;
mod crew;
mod descent;
mod fitting;
mod gates;
mod inheritance;
mod manifest;
mod matching;
mod metrics;
mod progress;
mod state;
mod tables;
mod warm;

use std::sync::Arc;
use std::time::Instant;

use adsl_planner::error::Result;
use adsl_planner::fit::{Fold, Survey};
use adsl_planner::job::Job;
use adsl_worker::order::Request;
use serde_json::Value;
use tracing::{info, warn};

pub(crate) use self::backtest::Backtest;
pub(crate) use self::checkpoints::Checkpoints;
pub(crate) use self::crew::{Carrier, Crew, Stop};
use self::fitting::Fitting;
use self::gates::Candidate;
pub(crate) use self::inheritance::{Inheritance, Inherited, keys_of};
use self::manifest::Seconds;
pub(crate) use self::manifest::{Manifest, model_hash};
pub(crate) use self::metrics::{Metrics, Scores};
use crate::report::{self, Parameters, Report};
use crate::store::{FORMAT, LockedStore, Store};

/// A run that the gates refuse is kept too: see [`Manifest::verdict`].
pub(crate) async fn run(
    job: &Job,
    crew: &Crew,
    checkpoints: &mut Checkpoints<'_>,
    store: &LockedStore,
    started: Instant,
) -> Result<Manifest> {
    let mut seconds = Seconds::default();
    let latest = store.latest().await?;
    let latest_manifest = match &latest {
        Some(run) => store.manifest(run).await?,
        None => Value::Null,
    };
    let survey = timed(&mut seconds.load, survey(job, crew)).await?;

    // Folds start cold: the latest run has seen the targets that they hide.
    let (mut backtest, mut last_fold) = (Backtest::new(&survey), None);
    for fold in &survey.folds {
        let fitting = last_fold.insert(timed(&mut seconds.load, Fitting::prepare(crew, Some(fold.origin()))).await?);
        timed(&mut seconds.train, fitting.train(checkpoints)).await?;
        backtest.add(fold, timed(&mut seconds.predict, fitting.ask(Request::Score(fold.clone()))).await?)?;
    }
    let metrics = backtest.metrics();
    if let Some(metrics) = metrics.as_ref().filter(|metrics| metrics.folds.len() > 1) {
        info!("over {} folds: {}", metrics.folds.len(), metrics.all);
    }

    let refits = job.evaluate.as_ref().is_none_or(|evaluate| evaluate.refit);
    let mut fitting = match last_fold.filter(|_| !refits) {
        Some(fitting) => fitting,
        None => timed(&mut seconds.load, Fitting::prepare(crew, None)).await?,
    };
    let starts_warm = refits && job.retrain.warm_start;
    let previous = timed(&mut seconds.load, inherit(store, latest.as_deref(), &fitting, starts_warm)).await?;
    let keys = previous.as_ref().map(Inheritance::key_changes).transpose()?.unwrap_or_default();
    for (table, changes) in keys.iter().filter(|(_, changes)| changes.new + changes.returned + changes.missing > 0) {
        info!("keys of `{table}`: {} new, {} returned, {} missing", changes.new, changes.returned, changes.missing);
    }
    let inherited = previous.as_ref().filter(|_| starts_warm);
    let warm_start = inherited.map(|inherited| warm::start(&mut fitting, inherited, &job.train));
    if refits {
        timed(&mut seconds.train, fitting.train(checkpoints)).await?;
    }

    let draft = store.draft().await?;
    let fingerprint = tables::write_parameters(&draft, &fitting).await?;
    state::write(&draft, &fitting, inherited).await?;
    timed(&mut seconds.predict, tables::write_outputs(&draft, &fitting)).await?;
    let portrait = timed(&mut seconds.predict, fitting.ask(Request::Portrait(backtest.notable_series()))).await?;

    let candidate = Candidate::new(&survey, metrics.as_ref().map(|metrics| &metrics.all));
    let Fitting { summary, start_tables, shards, descent, .. } = fitting;
    let manifest = Manifest {
        format: FORMAT,
        run: draft.id().to_owned(),
        name: job.name.clone(),
        version: env!("CARGO_PKG_VERSION"),
        fingerprint,
        model: model_hash(&survey.model_text),
        refused: candidate.objections(&job.publish, &latest_manifest),
        warnings: survey.warnings,
        feed: candidate.intake,
        observations: summary.observations,
        objective: descent.finish.as_ref().map(|finish| finish.objective),
        converged: descent.finish.as_ref().map(|finish| finish.has_converged()),
        passes: descent.passes(),
        loss: descent.losses,
        objectives: descent.objectives,
        metrics,
        previous: latest,
        keys,
        warm_start,
        resumed_from_round: checkpoints.resumed_from_round(),
        settings: summary.plan,
        shards,
        seconds: Seconds { total: started.elapsed().as_secs_f64(), ..seconds },
    };
    let parameters = Parameters {
        tables: &summary.parameter_tables,
        starts: &start_tables,
        state: &descent.state,
        trained: &summary.trained,
        previous: previous.as_ref(),
    };
    let model_text = &survey.model_text;
    let page =
        Report { manifest: &manifest, model_text, backtest: &backtest, portrait: &portrait, parameters }.render();
    draft.file(report::FILE, page).await?;

    let run = draft.commit(&manifest).await?;
    info!("the report is {}", store.show_file(&run, report::FILE));
    if manifest.refused.is_empty() {
        store.promote(&run).await?;
        info!("published run {run} to {} in {:.2} s", store.location(), started.elapsed().as_secs_f64());
    }
    if let Some(keep) = job.publish.keep {
        store.prune(keep).await?;
    }
    Ok(manifest)
}

async fn survey(job: &Job, crew: &Crew) -> Result<Survey> {
    // Any fit can answer, so one that the run needs anyway is asked.
    let origin = job.evaluate.as_ref().and_then(|evaluate| evaluate.holdout.as_ref()).map(|_| Fold::HOLDOUT_ORIGIN);
    let survey: Survey = crew.ask(origin, Request::Survey, 0..1, &Arc::default()).await?.remove(0);
    survey.warnings.iter().for_each(|warning| warn!("{warning}"));
    Ok(survey)
}

/// A cold run only compares itself with the latest, so it can do without one that is damaged.
async fn inherit(store: &Store, run: Option<&str>, fitting: &Fitting<'_>, warm: bool) -> Result<Option<Inheritance>> {
    let Some(run) = run else { return Ok(None) };
    match Inheritance::read(store, run, &fitting.summary.parameter_tables, &fitting.start_tables, warm).await {
        Err(error) if !warm => {
            warn!("the report will not compare this run with the latest: {error}");
            Ok(None)
        }
        inheritance => inheritance.map(Some),
    }
}

/// Adds the time that `work` takes to `seconds`.
async fn timed<T>(seconds: &mut f64, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = work.await;
    *seconds += started.elapsed().as_secs_f64();
    outcome
}
