//! Ballista and the network: a cluster's coordinator and workers, and what Adsl's programs share.
//!
//! It serves the other Adsl crates, and may change in any release.

#[doc(hidden)]
pub mod coordinator;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod process;
mod wire;
#[doc(hidden)]
pub mod worker;
