//! Trains differentiable models directly on relational tables.

#[doc(hidden)]
pub mod cli;
mod query;
#[doc(hidden)]
pub mod store;
