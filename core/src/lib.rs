//! The Adsl model language, its differentiation, vector kernels and optimisers. No I/O happens here.
//!
//! [`Function`] differentiates a model in forward mode, in reverse mode and twice.
//!
//! Hidden modules serve the other Adsl crates, and may change in any release.

#[doc(hidden)]
pub mod check;
mod diff;
#[doc(hidden)]
pub mod formulas;
mod function;
mod ids;
#[doc(hidden)]
pub mod ir;
#[doc(hidden)]
pub mod kernel;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod numbers;
#[doc(hidden)]
pub mod raw;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod star;
#[doc(hidden)]
pub mod suggest;
#[doc(hidden)]
pub mod syntax;
#[doc(hidden)]
pub mod train;

pub use function::{Error, Function};
