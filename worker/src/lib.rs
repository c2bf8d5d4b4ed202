//! Runs the rounds and predictions of Adsl shards.

#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod task;
