//! Trains differentiable models directly on relational tables.

#[doc(hidden)]
pub mod cli;
mod cluster;
mod opaque;
mod query;
mod report;
mod serve;
#[doc(hidden)]
pub mod store;
mod train;
