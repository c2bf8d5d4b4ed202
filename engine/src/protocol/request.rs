//! Requests.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::star::TableId;
use adsl_core::train::{Plan, Role, Step, Trained};
use adsl_planner::error::{Context, Result};
use adsl_planner::job::Job;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::evaluate::{BacktestTable, Fold, OutputTable, ParameterTable, RowsOf};

/// A BLAKE3 hash.
pub(crate) type Digest = [u8; 32];

/// A job and its model's text. It holds no secrets: each process has its own credentials.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// Tells this run from an earlier one of the same job, whose data may have been different.
    pub id: u128,
    /// Travels as JSON, as some of its values are told apart only by their form.
    #[serde(serialize_with = "write_json", deserialize_with = "read_json")]
    pub job: Job,
    pub model: String,
    /// The same for the assignments of one comparison, which share their tables where they can.
    pub comparison: u128,
    /// The other models in it.
    pub rivals: Vec<String>,
}

/// All executors take a request together. It is complete in itself: those that have just come together load and plan
/// whatever it needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub(crate) assignment: Arc<Assignment>,
    /// Names the fit, by the clock value from which targets are hidden.
    pub(crate) origin: Option<f64>,
    /// What the data must hash to, in case it has to be read again.
    pub(crate) digest: Option<Digest>,
    pub(crate) operation: Operation,
}

/// Only the first executor answers, where all would say the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    /// Loads the data, and answers with its [`Digest`].
    Digest,
    /// Loads and checks the data, and answers with a [`crate::evaluate::DataSummary`].
    SummarizeData,
    /// Plans the fit, and answers with a [`FitSummary`].
    Plan,
    /// Gives each parameter's start values. Where all are the same, a team gives only the first.
    StartValues,
    /// Gives the keys of a parameter table, piece by piece.
    Keys(ParameterTable),
    /// Gives those of some pieces of a dimension, each as a Parquet file.
    KeyFiles { table: TableId, pieces: Range<usize> },
    /// Builds the shards, and answers with [`super::Staged`].
    Stage,
    /// Takes a step, if there is one, and answers with [`super::Progressed`]. The further parts are the `snapshot`.
    Train { from: Position, step: Option<Step>, snapshot: bool },
    /// Answers likewise, and gives the trained rows. The executors then drop them, and the shards.
    Conclude(Position),
    /// The attachments are the parameters' values, which `values` names so that they are fetched once.
    Evaluate { values: u128, what: Evaluation },
    /// Each executor answers with its [`super::Usage`].
    Usage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Evaluation {
    /// Gives some pieces of a table's outputs, as record batches or each as a Parquet file.
    Outputs { table: OutputTable, pieces: Range<usize>, as_parquet: bool },
    /// Answers with a fold's [`crate::evaluate::Score`].
    Score(Fold),
    /// Gives the scored rows of some pieces of the observations, each as a Parquet file.
    BacktestRows { fold: Fold, table: BacktestTable, pieces: Range<usize> },
    /// Answers with [`crate::evaluate::ReportData`] that has these series.
    ReportData(Vec<Vec<u8>>),
    /// Answers with the values at which some untrained rows' penalties are least.
    PenaltyMinima(Vec<RowsOf>),
    /// Answers with those of some rows that an output depends on.
    ReadByOutputs(Vec<RowsOf>),
}

/// Where a fit stands. Executors that stand elsewhere take up what is `saved`, if that is from the same step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub fit: u128,
    pub steps: u64,
    pub saved: Saved,
}

/// What a request's attachments hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Saved {
    /// Nothing: the model has the start values.
    Start,
    /// All rows of each trained parameter, to start from.
    WarmStart,
    /// The parts of a snapshot after so many steps.
    Snapshot(u64),
}

/// All that whoever leads the rounds needs to know of a fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FitSummary {
    pub plan: Plan,
    pub observations: usize,
    pub trained: Vec<Trained>,
    /// For each of `trained`.
    pub roles: Vec<Role>,
    pub are_penalized: Vec<bool>,
    /// Of each parameter.
    pub parameter_rows: Vec<usize>,
    pub parameter_tables: Vec<ParameterTable>,
    pub output_tables: Vec<OutputTable>,
    pub backtest_table: Option<BacktestTable>,
    /// Of the observations.
    pub pieces: usize,
}

impl Position {
    /// Whether the attachments have the rows as they are at this very step.
    pub fn is_saved(&self) -> bool {
        self.steps == if let Saved::Snapshot(steps) = self.saved { steps } else { 0 }
    }
}

impl Request {
    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).or_invalid("cannot send the job to a worker")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).or_fault("cannot read a request")
    }

    /// Whether it is a short one of many, which are not worth a scheduler's time.
    pub fn is_step(&self) -> bool {
        use Operation::*;
        matches!(
            self.operation,
            Train { .. } | Keys(_) | KeyFiles { .. } | Evaluate { what: Evaluation::Outputs { .. }, .. }
        )
    }
}

fn write_json<S: Serializer>(job: &Job, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::to_string(&(job, job.now)).map_err(serde::ser::Error::custom)?.serialize(serializer)
}

fn read_json<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Job, D::Error> {
    let (job, now) = serde_json::from_str(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
    Ok(Job { now, ..job })
}
