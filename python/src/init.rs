//! `init --from`, for a file or a frame.

use std::num::NonZeroU16;
use std::path::PathBuf;

use adsl_planner::error::Context;
use adsl_planner::threads::runtime;
use adsl_runs::init::{Forecast, RAW, Request, write_forecast};
use pyo3::prelude::*;

use crate::call::Call;
use crate::tables::Rows;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Asked {
    path: String,
    rows: Option<Rows>,
    reading: Vec<String>,
    series: Vec<String>,
    time: String,
    target: String,
    known: Vec<String>,
    horizon: NonZeroU16,
    missing_is_zero: bool,
    every: Option<String>,
}

#[derive(IntoPyObject)]
pub enum Made {
    File(PathBuf),
    /// The job's text and the model's.
    Texts(String, String),
}

/// Also gives the name of the table that stands for the sales.
#[pyfunction]
pub fn init(py: Python, call: &Call, asked: Asked, folder: Option<PathBuf>) -> PyResult<(Made, &'static str)> {
    call.run(py, || {
        let Asked { path, rows, reading, series, time, target, known, horizon, missing_is_zero, every } = asked;
        let every = every.map(|name| serde_json::from_value(name.into()).or_invalid("`every`")).transpose()?;
        let (rows, horizon) = (rows.map(|rows| rows.0), horizon.get());
        let request = Request { path, rows, reading, series, time, target, known, horizon, missing_is_zero, every };
        let cancellation = call.cancellation.clone();
        let made = runtime(std::thread::available_parallelism().map_or(1, usize::from))?.block_on(async {
            match folder {
                Some(folder) => write_forecast(&folder, request, cancellation).await.map(Made::File),
                None => Forecast::new(request, cancellation).await.map(|it| Made::Texts(it.job, it.model)),
            }
        });
        Ok((made?, RAW))
    })
}
