//! Checks a syntax tree against the tables, and lowers it to the expression graph as it goes.

mod aggregate;
mod align;
mod builtin;
mod call;
mod checker;
mod compile;
mod derivative;
mod expression;
mod loss;
mod marks;
mod names;
mod position;
mod random;
mod scan;
mod statement;
mod svd;
mod target;
mod value;

pub use checker::Holdout;
use checker::{Checked, Checker, Context, Stop};
pub use compile::compile;
pub(crate) use compile::compile_outlined;
pub use value::text_digest;
