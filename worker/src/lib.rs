//! Runs the rounds and predictions of Adsl shards.

#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod exchange;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod order;
#[doc(hidden)]
pub mod resources;
mod shelf;
#[doc(hidden)]
pub mod signal;
#[doc(hidden)]
pub mod task;
#[doc(hidden)]
pub mod workshop;
