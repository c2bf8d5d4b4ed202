//! Adsl job files, table sources and PolyStar shards, on DataFusion.
//!
//! Hidden modules serve the other Adsl crates, and may change in any release.

#[doc(hidden)]
pub mod bound;
#[doc(hidden)]
pub mod codec;
#[doc(hidden)]
pub mod dataset;
pub mod derivative;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod kept;
#[doc(hidden)]
pub mod keys;
mod load;
#[doc(hidden)]
pub mod location;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod offenders;
#[doc(hidden)]
pub mod peers;
#[doc(hidden)]
pub mod planning;
mod read_ahead;
#[doc(hidden)]
pub mod shuffle;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod spill;
#[doc(hidden)]
pub mod staging;
#[doc(hidden)]
pub mod star_scan;
#[doc(hidden)]
pub mod tables;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod threads;
#[doc(hidden)]
pub mod time;
#[doc(hidden)]
pub mod total;
