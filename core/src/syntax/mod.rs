//! Model text, and its syntax tree.

pub(crate) mod ast;
mod columns;
mod diagnostic;
mod lexer;
mod parser;

pub use columns::{ColumnName, target_and_prediction};
pub use diagnostic::{Diagnostic, Span, Text};
pub use lexer::variables;
pub(crate) use parser::{parse_expression, parse_model};
