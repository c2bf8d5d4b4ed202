//! Fits Adsl models: tables, a model and settings in, Arrow out.
//!
//! An [`Engine`] fits, backtests, warm-starts, predicts and explains. It gives the same bits as `adsl-coordinator`,
//! and publishes nothing. Logs go to [`tracing`].
//!
//! ```
//! use std::sync::Arc;
//! use adsl_engine::Engine;
//! use adsl_engine::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
//! use adsl_engine::arrow::datatypes::Float64Type;
//!
//! let job = r#"
//!     tables.Sales = { key = ["id"] }
//!     tables.Shop = { by = "Sales", key = ["shop"] }"#;
//! let model = "
//!     observe Sales
//!     target Sales.units
//!     param Shop.level = 0
//!     predict Sales.mean = Shop.level
//!     minimize (Sales.mean - Sales.units)^2";
//! let columns = [("id", [1, 2, 3]), ("shop", [10, 10, 20]), ("units", [2, 4, 7])];
//! let columns = columns.map(|(name, cells)| (name, Arc::new(Int64Array::from(cells.to_vec())) as ArrayRef));
//! let sales = RecordBatch::try_from_iter(columns)?;
//!
//! let fit = Engine::builder(job, model).table("Sales", [sales]).build()?.fit()?;
//!
//! let levels = fit.parameters.table("Shop").unwrap()["level"].as_primitive::<Float64Type>();
//! assert!((levels.value(0) - 3.0).abs() < 1e-4 && (levels.value(1) - 7.0).abs() < 1e-4);
//! assert_eq!(fit.outputs.table("Sales")?.num_rows(), 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Hidden modules serve the other Adsl crates, and may change in any release.

mod api;
#[doc(hidden)]
pub mod chunks;
#[doc(hidden)]
pub mod dispatch;
#[doc(hidden)]
pub mod evaluate;
#[doc(hidden)]
pub mod executor;
mod explain;
#[doc(hidden)]
pub mod fit;
mod gpu;
mod in_process;
#[doc(hidden)]
pub mod parameters;
#[doc(hidden)]
pub mod parquet_file;
mod predict;
#[doc(hidden)]
pub mod protocol;
mod training;

#[doc(inline)]
pub use adsl_planner::error::{Error, Result};
/// The version of Arrow whose batches go in and come out.
pub use arrow;
pub use tokio_util::sync::CancellationToken;

pub use self::api::{Builder, Checked, Engine, Explanation, Fit, Outputs};
#[doc(inline)]
pub use self::evaluate::{FoldScores, Metrics, Scores, StepScores, Time};
#[doc(inline)]
pub use self::fit::{Phase, Progress};
pub use self::gpu::Device;
#[doc(inline)]
pub use self::parameters::Parameters;
