//! Runs the rounds and predictions of Adsl shards.
