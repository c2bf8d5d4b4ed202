//! What the coordinator asks of a worker, and what it gets back.

use adsl_core::train::{Plan, Task, Trained};
use adsl_planner::error::{Context, Result};
use adsl_planner::fit::{Fold, OutputTable, ParameterTable};
use adsl_planner::job::Job;
use serde::{Deserialize, Serialize};

/// A BLAKE3 hash.
pub type Digest = [u8; 32];

/// A job and its model's text. It holds no secrets: each process has its own credentials.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    /// Tells this run from an earlier one of the same job, whose data may have been different.
    pub nonce: String,
    pub job: Job,
    pub model: String,
}

/// An order is complete in itself, so that a worker that has just joined can carry it out.
#[derive(Serialize, Deserialize)]
pub struct Order<'a> {
    /// An [`Assignment`] as JSON, which a worker parses only when it changes.
    pub assignment: &'a str,
    /// Names the fit, by the clock value from which targets are hidden.
    pub origin: Option<f64>,
    /// Differs between any two orders of a run, so that parameters need be fetched only once for each.
    pub serial: u64,
    /// What the data must hash to, where another process has read it too.
    pub data: Option<Digest>,
    pub request: Request,
}

/// Each is run for a range of numbers: the shards, the pieces of a table, or just 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Loads the data, and answers with its [`Digest`].
    Digest,
    /// Loads and checks the data, and answers with an [`adsl_planner::fit::Survey`].
    Survey,
    /// Plans the fit, and answers with a [`Summary`].
    Summarize,
    /// Gives the keys and start values of a parameter table.
    Start,
    /// Builds a shard, and answers with its size.
    Stage,
    /// Gives a shard's delta.
    Train(Task),
    /// Gives a piece of a table's outputs.
    Outputs(OutputTable),
    /// Answers with a fold's [`adsl_planner::fit::Score`].
    Score(Fold),
    /// Answers with an [`adsl_planner::fit::Portrait`] that has these series.
    Portrait(Vec<u32>),
}

/// All that the coordinator needs to know of a fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub plan: Plan,
    pub observations: usize,
    pub trained: Vec<Trained>,
    pub parameter_tables: Vec<ParameterTable>,
    pub output_tables: Vec<OutputTable>,
}

impl<'a> Order<'a> {
    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).or_fault("cannot write an order")
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(bytes).or_fault("cannot read an order")
    }
}
