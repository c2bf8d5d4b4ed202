//! Runs rounds on a CUDA device.

#![allow(unsafe_code)]

mod driver;
mod launch;

use adsl_planner::error::{Error, Result};

pub(crate) use self::driver::Gpu;
pub(crate) use self::launch::{GpuProgram, GpuRound};

/// What trains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// This machine's cores.
    #[default]
    Cpu,
    /// The first NVIDIA GPU that `CUDA_VISIBLE_DEVICES` leaves, for the epochs.
    Cuda,
}

impl std::str::FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            _ => Err(Error::Invalid(format!("a device is `cpu` or `cuda`, and not `{name}`"))),
        }
    }
}
