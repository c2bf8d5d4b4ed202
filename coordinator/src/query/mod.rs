//! Read-only SQL over the store, for `query` and `serve`.
//!
//! A [`Statement`] is planned against a [`Snapshot`], which reads `latest.json` once. The finished plan holds every
//! file that it will read. So a query sees exactly one run, whatever is published or removed while it runs.

mod catalog;
mod engine;
mod failure;
mod index;
mod job;
mod name;
mod print;
mod runs;
mod statement;
mod table;

pub(crate) use self::catalog::{Catalog, Snapshot};
pub(crate) use self::engine::{Engine, query_runtime};
pub(crate) use self::failure::Failure;
pub(crate) use self::name::{CATALOG, SCHEMAS, TableName};
pub(crate) use self::print::{Format, Printer};
pub(crate) use self::runs::runs_table;
pub(crate) use self::statement::Statement;
