//! The ways in which a command can fail. Each has its own exit code.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message is ready to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The machine, the network or the store let us down.
    #[error("{0}")]
    Fault(String),
    /// The job, the model or the data is wrong. The message names the cause and the fix.
    #[error("{0}")]
    Invalid(String),
    /// The run was trained and kept, but a gate kept it from being published.
    #[error("{0}")]
    Refused(String),
    /// Another run holds the store.
    #[error("{0}")]
    Locked(String),
    /// The caller asked for a stop.
    #[error("{0}")]
    Cancelled(String),
}

impl Error {
    #[doc(hidden)]
    pub fn cancelled() -> Self {
        Self::Cancelled("the work was cancelled".to_owned())
    }

    /// The code with which the command line ends.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Fault(_) | Self::Cancelled(_) => 1,
            Self::Invalid(_) => 2,
            Self::Refused(_) => 3,
            Self::Locked(_) => 4,
        }
    }
}

/// Says what was being done when a library call failed, and whose failure it is.
pub trait Context<T> {
    fn or_fault(self, doing: impl std::fmt::Display) -> Result<T>;
    fn or_invalid(self, doing: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for Result<T, E> {
    fn or_fault(self, doing: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::Fault(format!("{doing}: {cause}")))
    }

    fn or_invalid(self, doing: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::Invalid(format!("{doing}: {cause}")))
    }
}
