//! The command line's commands, with their results in memory.

use std::num::NonZeroUsize;
use std::time::Instant;

use adsl_engine::{Checked, Error, Explanation, Result};
use adsl_planner::error::Context;
use adsl_planner::threads::runtime;
use adsl_runs::contents::{self, Contents};
use adsl_runs::run::Run;
use adsl_runs::store::Store;
use pyo3::prelude::*;

use crate::call::Call;
use crate::session::{Session, Work};
use crate::tables::{Fitted, Rows, RunContents};

#[pyfunction]
pub fn fit(py: Python, call: &Call, work: Work, previous: Option<Fitted>) -> PyResult<RunContents> {
    call.run(py, || {
        let (started, session, previous) =
            (Instant::now(), Session::new(call, work)?, previous.map(Fitted::parameters));
        let contents = Contents::fit(&session.dispatcher, &*session.on_progress, previous.as_ref(), started);
        session.runtime.block_on(contents).map(RunContents::from)
    })
}

/// Also gives the message, if the gates refused the run.
#[pyfunction]
pub fn publish(py: Python, call: &Call, work: Work, store: &str) -> PyResult<(RunContents, Option<String>)> {
    call.run(py, || {
        let (started, session) = (Instant::now(), Session::new(call, work)?);
        let (dispatcher, on_progress) = (&session.dispatcher, &*session.on_progress);
        session.runtime.block_on(async {
            let locked = call.cancellation.run_until_cancelled(async { Store::open(store).await?.lock().await });
            let store = &locked.await.ok_or_else(Error::cancelled)??;
            let manifest = Run { dispatcher, store, on_progress, fresh: false, started }.execute().await?;
            // Read under the lock, as a later run may remove this one.
            let mut contents = Contents::read(&store.run(&manifest.run).await?, |_, _| true).await?;
            contents.report = Some(contents::read_report(store, &manifest.run).await?);
            Ok((contents.into(), manifest.verdict().err().map(|refusal| refusal.to_string())))
        })
    })
}

/// With the rows of one `table` at most, which goes by its folder and its name.
#[pyfunction]
pub fn read_run(
    py: Python,
    call: &Call,
    store: &str,
    id: Option<&str>,
    table: Option<(String, String)>,
) -> PyResult<RunContents> {
    read_store(py, call, store, async |store| {
        let is_wanted = |folder, name: &str| table.as_ref().is_some_and(|table| table.0 == folder && table.1 == name);
        let run = store.run_or_latest(id).await?;
        Contents::read(&run, |kind, name| is_wanted(kind.folder(), name)).await.map(RunContents::from)
    })
}

#[pyfunction]
pub fn read_report(py: Python, call: &Call, store: &str, id: &str) -> PyResult<String> {
    read_store(py, call, store, async |store| contents::read_report(store, id).await)
}

#[pyfunction]
pub fn run_ids(py: Python, call: &Call, store: &str) -> PyResult<Vec<String>> {
    read_store(py, call, store, async |store| store.runs().await)
}

fn read_store<T: Send>(
    py: Python,
    call: &Call,
    store: &str,
    read: impl AsyncFnOnce(&Store) -> Result<T> + Send,
) -> PyResult<T> {
    call.run(py, || {
        let read = call.cancellation.run_until_cancelled(async { read(&Store::open(store).await?).await });
        runtime(1)?.block_on(read).ok_or_else(Error::cancelled)?
    })
}

#[pyfunction]
pub fn predict(py: Python, call: &Call, work: Work, manifest: &str, fitted: Fitted) -> PyResult<Vec<(String, Rows)>> {
    call.run(py, || {
        let (session, manifest) = (Session::new(call, work)?, manifest.parse().or_fault("cannot read the manifest")?);
        let job = (session.dispatcher.job(), session.dispatcher.model_text());
        let outputs = adsl_runs::predict::predict(&session.engine(), job, &manifest, &fitted.parameters())?;
        outputs
            .names()
            .map(|name| Ok((name.to_owned(), Rows(outputs.batches(name)?.collect::<Result<_>>()?))))
            .collect()
    })
}

/// The metrics, as JSON.
#[pyfunction]
pub fn backtest(py: Python, call: &Call, work: Work) -> PyResult<String> {
    call.run(py, || {
        serde_json::to_string(&Session::new(call, work)?.engine().backtest()?).or_fault("cannot write the metrics")
    })
}

/// `adsl.Checked`.
#[pyfunction]
pub fn check(py: Python, call: &Call, work: Work, gradient: bool) -> PyResult<(usize, usize, Option<String>)> {
    call.run(py, || {
        let session = Session::new(call, work)?;
        let Checked { observations, parameter_values, .. } = session.engine().check()?;
        Ok((observations, parameter_values, gradient.then(|| session.engine().check_gradient()).transpose()?))
    })
}

#[pyfunction]
pub fn explain(py: Python, call: &Call, work: Work, what: &str, workers: NonZeroUsize) -> PyResult<String> {
    call.run(py, || {
        let session = Session::new(call, work)?;
        let engine = session.engine();
        match what {
            "plan" => Ok(engine.explain(Explanation::Plan)? + "\n" + &engine.explain_workers(workers)?),
            "adsl" => engine.explain(Explanation::Adsl),
            "gradient" => engine.explain(Explanation::Gradient),
            "sql" => engine.explain(Explanation::GradientSql),
            _ => Err(Error::Invalid(format!(
                "cannot explain {what:?}; ask for \"plan\", \"adsl\", \"gradient\" or \"sql\""
            ))),
        }
    })
}
