//! Runs the rounds and predictions of Adsl shards.

#[doc(hidden)]
pub mod net;
