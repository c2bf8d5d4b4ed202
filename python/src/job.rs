//! A job as the package holds it: texts that were read once, and tables.

use std::path::PathBuf;

use adsl_core::syntax::{self, ColumnName};
use adsl_engine::{Error, Result};
use adsl_planner::job::{Job, JobText, Overrides, fold};
use pyo3::prelude::*;

use crate::error::raising;
use crate::tables::Rows;

/// `adsl._job.Source`.
#[derive(FromPyObject, IntoPyObject)]
pub struct Source {
    text: String,
    file: PathBuf,
    origin: String,
    keys: Vec<String>,
    model: String,
    model_origin: PathBuf,
    store: String,
    /// The names of the tables that have `sql`, and each filled column with its table's, in lower case.
    queries: Vec<String>,
    filled: Vec<(String, String)>,
}

/// Reads the job, from its file or its text, and its model unless that is given.
#[pyfunction]
pub fn locate(job: Written, mut keys: Vec<String>, model: Option<String>) -> PyResult<Source> {
    raising(|| {
        let written = match job {
            Written::Source { text, file, origin } => JobText { text, file, origin },
            Written::Text(text) => JobText::given(text)?,
            Written::File(path) => JobText::read(&path)?,
        };
        keys.extend(model.is_some().then(|| format!("model={}", Job::GIVEN_MODEL)));
        let job = written.unchecked(&keys)?;
        let queries = job.tables.iter().filter(|(_, table)| table.sql.is_some()).map(|(name, _)| fold(name)).collect();
        let filled =
            job.tables.iter().flat_map(|(name, table)| table.fill.keys().map(|it| (fold(name), fold(it)))).collect();
        let (model, model_origin) = match model {
            Some(model) => (model, Job::GIVEN_MODEL.into()),
            None => (job.read_model()?, job.model),
        };
        let JobText { text, file, origin } = written;
        Ok(Source { text, file, origin, keys, model, model_origin, store: job.store, queries, filled })
    })
}

#[derive(FromPyObject)]
pub enum Written {
    Source { text: String, file: PathBuf, origin: String },
    Text(String),
    File(PathBuf),
}

/// Each as a table and a column.
#[pyfunction]
pub fn target_and_prediction(source: Source) -> PyResult<[Option<ColumnName>; 2]> {
    let origin = source.model_origin.display().to_string();
    raising(|| syntax::target_and_prediction(&origin, &source.model).map_err(Error::Invalid))
}

impl Source {
    /// The job and the model's text.
    pub fn check(self, tables: Vec<(String, Rows)>) -> Result<(Job, String)> {
        let Self { text, file, origin, keys, model, model_origin, .. } = self;
        let tables = tables.into_iter().map(|(name, Rows(batches))| (name, batches)).collect();
        let job = JobText { text, file, origin }.check(Overrides { keys, tables })?;
        Ok((Job { model: model_origin, ..job }, model))
    }
}
