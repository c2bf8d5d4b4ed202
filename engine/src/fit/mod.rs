//! Runs a job's fits: one for each fold of its backtest, and the final one. The [`Trainer`] starts each.

mod checkpoints;
mod findings;
mod fitting;
mod progress;
mod rounds;
mod trainer;
mod warm_start;
mod warnings;

pub use self::checkpoints::{CheckpointStore, Checkpoints};
pub use self::findings::{Findings, ParameterFindings};
pub use self::fitting::Fitting;
pub use self::progress::{Phase, Progress};
pub use self::trainer::{Fitted, Seconds, Start, Trainer, timed};
pub use self::warm_start::WarmStart;
