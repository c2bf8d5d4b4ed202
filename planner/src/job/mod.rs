//! The job file: which tables to read, which model to train, and what to do with the result.

mod connection;
mod document;
mod load;
mod resolve;
mod sections;
mod table;
#[cfg(test)]
mod tests;
mod validate;
mod value;

pub use self::connection::Connection;
pub use self::load::{JobText, Overrides};
#[doc(hidden)]
pub use self::resolve::quote;
pub use self::sections::{Evaluate, Job, Publish, Retrain, fold};
pub use self::table::{ColumnType, DecimalMark, Extension, Format, Period, TableSpec};
pub(crate) use self::table::{SAMPLE_WEIGHT, SPREADSHEET_SERIAL};
pub use self::value::Scalar;
pub(crate) use self::value::variable;
