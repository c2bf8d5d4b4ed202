//! What a user asks `init` to forecast.

use adsl_planner::job::Period;
use arrow::array::RecordBatch;

/// Columns go by their names in the file.
pub struct Request {
    /// As a job's `path`, from the current folder.
    pub path: String,
    /// In place of the file's. `path` is then written as it is, and need not exist.
    pub rows: Option<Vec<RecordBatch>>,
    /// Further keys of the file's table, each as `KEY=VALUE`.
    pub reading: Vec<String>,
    /// With none, the file has one series.
    pub series: Vec<String>,
    pub time: String,
    pub target: String,
    pub known: Vec<String>,
    pub horizon: u16,
    pub missing_is_zero: bool,
    /// The period over which the file's rows are summed, if they are.
    pub every: Option<Period>,
}
