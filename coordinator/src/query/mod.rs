//! SQL over the store.

mod print;
mod runs;

pub(crate) use self::print::{Format, Printer};
pub(crate) use self::runs::runs_table;
