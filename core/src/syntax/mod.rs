//! Model text, and its syntax tree.

pub(crate) mod ast;
mod diagnostic;
mod lexer;
mod parser;

pub use diagnostic::{Diagnostic, Span, Text};
pub(crate) use parser::{parse_expression, parse_model};
