//! What is computed from a model and its parameters other than a gradient: tables, scores and a report's data.

mod backtest;
mod binary;
mod data_summary;
mod forecasts;
mod metrics;
mod outputs;
mod report_data;
mod score;
mod series;
mod tables;
mod time;
mod untrained;

pub use self::backtest::Backtest;
pub(crate) use self::data_summary::summarize_data;
pub use self::data_summary::{DataSummary, Feed, Fold};
pub use self::metrics::{FoldScores, Metrics, Scores, StepScores};
pub use self::outputs::OutputTable;
pub(crate) use self::outputs::{output_tables, outputs};
pub(crate) use self::report_data::report_data;
pub use self::report_data::{Breakdown, Point, ReportData};
pub use self::score::Score;
pub(crate) use self::score::score;
pub use self::tables::ParameterTable;
pub(crate) use self::tables::{join_keys, key_pieces, parameter_tables};
pub use self::time::Time;
pub(crate) use self::untrained::{RowsOf, penalty_minima, read_by_outputs};
