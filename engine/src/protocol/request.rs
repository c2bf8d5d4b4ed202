//! Requests and their replies.

use std::sync::Arc;
use std::time::Instant;

use adsl_core::train::{Plan, Task, Trained};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::job::Job;
use arrow::array::RecordBatch;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::evaluate::{Fold, OutputTable, ParameterTable};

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
}

/// A request is complete in itself, so a worker that has just joined can answer it, and answering twice is harmless.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub(crate) assignment: Arc<Assignment>,
    /// Names the fit, by the clock value from which targets are hidden.
    pub(crate) origin: Option<f64>,
    /// What the data must hash to, where another process has read it too.
    pub(crate) digest: Option<Digest>,
    pub(crate) operation: Operation,
}

/// Each is run for a range of numbers: the shards, the pieces of a table, or just 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    /// Loads the data, and answers with its [`Digest`].
    Digest,
    /// Loads and checks the data, and answers with a [`crate::evaluate::DataSummary`].
    SummarizeData,
    /// Plans the fit, and answers with a [`FitSummary`].
    Plan,
    /// Gives the keys and start values of a parameter table.
    StartValues,
    /// Builds a shard, and answers with its size.
    Stage,
    /// Gives a shard's delta.
    Train(Task),
    /// Gives a piece of a table's outputs.
    Outputs(OutputTable),
    /// Answers with a fold's [`crate::evaluate::Score`].
    Score(Fold),
    /// Answers with [`crate::evaluate::ReportData`] that has these series.
    ReportData(Vec<u32>),
}

/// All that whoever merges the rounds needs to know of a fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FitSummary {
    pub plan: Plan,
    pub observations: usize,
    pub trained: Vec<Trained>,
    pub parameter_tables: Vec<ParameterTable>,
    pub output_tables: Vec<OutputTable>,
}

/// The result of a request for one of its numbers.
pub struct Reply {
    /// All of one schema.
    pub batches: Vec<RecordBatch>,
    pub seconds: f64,
}

impl Request {
    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).or_invalid("cannot send the job to a worker")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).or_fault("cannot read a request")
    }

    /// Whether it is a round, or a pass of the finish.
    pub fn trains(&self) -> bool {
        matches!(self.operation, Operation::Train(_))
    }
}

impl Reply {
    pub fn timed(work: impl FnOnce() -> Result<Vec<RecordBatch>>) -> Result<Self> {
        let started = Instant::now();
        Ok(Self { batches: work()?, seconds: started.elapsed().as_secs_f64() })
    }
}

fn write_json<S: Serializer>(job: &Job, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::to_string(&(job, job.now)).map_err(serde::ser::Error::custom)?.serialize(serializer)
}

fn read_json<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Job, D::Error> {
    let (job, now) = serde_json::from_str(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
    Ok(Job { now, ..job })
}

pub(crate) fn different_data() -> Error {
    Error::Invalid(
        "two workers read different data: the tables must be the same on every worker, and must not change during a run"
            .to_owned(),
    )
}
