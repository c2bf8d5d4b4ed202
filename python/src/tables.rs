//! Tables on their way in and out, by Arrow's C interfaces. No rows are copied.

use std::collections::BTreeMap;

use adsl_engine::Parameters;
use adsl_runs::contents::{self, Contents};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow_pyarrow::{FromPyArrow, IntoPyArrow, Table};
use pyo3::prelude::*;

use crate::error::Error;

/// One or more batches. In Python, a `pyarrow.Table`.
pub struct Rows(pub Vec<RecordBatch>);

impl FromPyObject<'_, '_> for Rows {
    type Error = PyErr;

    fn extract(table: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let table = Table::from_pyarrow_bound(&table)
            .map_err(|cause| Error::new_err(format!("cannot read a table: {cause}")))?;
        let (batches, schema) = table.into_inner();
        Ok(Self(if batches.is_empty() { vec![RecordBatch::new_empty(schema)] } else { batches }))
    }
}

impl<'py> IntoPyObject<'py> for Rows {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let schema = self.0[0].schema();
        Table::try_new(self.0, schema).map_err(|cause| Error::new_err(cause.to_string()))?.into_pyarrow(py)
    }
}

/// `adsl._run.Contents`.
#[derive(IntoPyObject)]
pub struct RunContents {
    manifest: String,
    report: Option<String>,
    /// Each with its folder in a store, and its name.
    tables: Vec<(&'static str, String, Option<Rows>)>,
}

impl From<Contents> for RunContents {
    fn from(Contents { manifest, report, tables }: Contents) -> Self {
        let table = |contents::Table { kind, name, batches }| {
            (kind.folder(), name, (!batches.is_empty()).then_some(Rows(batches)))
        };
        Self { manifest, report, tables: tables.into_iter().map(table).collect() }
    }
}

/// A run's id, its parameters and its optimiser's state.
#[derive(FromPyObject)]
pub struct Fitted(String, BTreeMap<String, Rows>, BTreeMap<String, Rows>);

impl Fitted {
    pub fn parameters(self) -> Parameters {
        let whole = |(name, Rows(batches))| {
            (name, concat_batches(batches[0].schema_ref(), &batches).expect("a table's batches have one schema"))
        };
        let [values, state] = [self.1, self.2].map(|tables| tables.into_iter().map(whole).collect());
        Parameters::of_run(&self.0, values, state)
    }
}
