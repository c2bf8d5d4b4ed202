//! `adsl._native`: the engine and the store, for the package in `python/adsl`.
//!
//! Functions that take a [`call::Call`] block, without the GIL. The package runs them on a thread of its own, and
//! watches from the caller's. No thread outlives a call, so the process may fork between two.

mod call;
mod commands;
mod error;
mod init;
mod job;
mod session;
mod tables;
mod toml_value;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        call::Call,
        commands::{backtest, check, explain, fit, predict, publish, read_report, read_run, run_ids},
        error::Error,
        init::init,
        job::{locate, target_and_prediction},
        toml_value::{assignment, document},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
