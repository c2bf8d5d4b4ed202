//! An executor's side of a fit: its shards, the parameter rows that it holds, and its part in each round and pass.

mod exchange;
mod held;
mod passes;
mod residency;
mod rows;
mod shards;
mod transfers;
mod visits;
mod wanted;

use std::sync::Arc;

use adsl_core::settings::Precision;
use adsl_core::train::{Outcome, Step};
use adsl_planner::error::Result;
use adsl_planner::memory::Pinned;
use bytes::Bytes;

use self::exchange::Slowest;
use self::rows::HeldRows;
pub(crate) use self::shards::{Shards, bytes_per_row};
use crate::protocol::{Attachments, ErrorNotes, Position};

/// A fit that is under way.
pub(crate) struct Training {
    pub fit: u128,
    pub steps: u64,
    rows: Rows,
}

enum Rows {
    Single(HeldRows<f32>),
    Double(HeldRows<f64>),
}

macro_rules! with_rows {
    ($rows:expr, |$name:pat_param| $body:expr) => {
        match $rows {
            Rows::Single($name) => $body,
            Rows::Double($name) => $body,
        }
    };
}

impl Training {
    pub fn restore(shards: Arc<Shards>, at: Position, attachments: &dyn Attachments) -> Result<Self> {
        let rows = match shards.fit.plan.precision {
            Precision::F32 => Rows::Single(HeldRows::restore(shards, at.saved, attachments)?),
            Precision::F64 => Rows::Double(HeldRows::restore(shards, at.saved, attachments)?),
        };
        Ok(Self { fit: at.fit, steps: at.steps, rows })
    }

    pub fn take(&mut self, step: Step) -> Result<(Outcome, Slowest)> {
        match step {
            Step::Round(round) => tracing::debug!("round {}", round + 1),
            Step::Iteration => tracing::debug!("an iteration of the finish"),
        }
        let (outcome, slowest) = with_rows!(&mut self.rows, |rows| rows.take(step, self.steps > 0))?;
        self.steps += outcome.steps();
        Ok((outcome, slowest))
    }

    /// This executor's parts of all that [`Self::restore`] needs, each with its number among the attachments.
    pub fn snapshot(&mut self) -> Result<Vec<(usize, Bytes)>> {
        with_rows!(&mut self.rows, |rows| rows.snapshot())
    }

    /// What is set aside for the rows, and for their copies.
    pub fn memory(&self) -> Arc<Pinned> {
        with_rows!(&self.rows, |rows| rows.shards.row_memory.clone())
    }

    /// For each trained parameter, three parts: the numbers of this executor's rows, the rows, and what was found of them.
    pub fn conclude(self) -> Result<(ErrorNotes, Vec<Bytes>)> {
        with_rows!(self.rows, |rows| rows.conclude())
    }
}
