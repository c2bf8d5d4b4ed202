//! The job's tables as DataFusion sees them.

pub(super) mod calendar;
pub(super) mod lineage;
mod provider;
mod query;
pub(super) mod reproducible;
mod retype;
pub(super) mod views;

pub(super) use self::provider::Provider;
pub(super) use self::query::Query;
pub(super) use self::retype::retype;
