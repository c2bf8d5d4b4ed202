//! `adsl.Error`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use adsl_engine::Result;
use adsl_engine::executor::bug;
use adsl_planner::text::inert;
use pyo3::exceptions::PyException;
use pyo3::{PyResult, create_exception};

create_exception!(
    adsl,
    Error,
    PyException,
    "A job, a model, a table or a store is wrong. The message names the cause."
);

/// A panic is an error too.
pub fn raising<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(bug);
    outcome.map_err(|error| Error::new_err(inert(&error.to_string()).into_owned()))
}
