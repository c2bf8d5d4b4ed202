//! Adsl job files, table sources and PolyStar shards, on DataFusion.

pub mod derivative;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod fit;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod location;
mod scan;
#[doc(hidden)]
pub mod source;
mod tables;
