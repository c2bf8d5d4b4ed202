//! Turns fits into published runs: the store, the gates, the manifest and the report.
//!
//! It serves the other Adsl crates, and may change in any release.

mod baseline;
#[doc(hidden)]
pub mod contents;
mod description;
#[doc(hidden)]
pub mod export;
mod gates;
#[doc(hidden)]
pub mod init;
#[doc(hidden)]
pub mod manifest;
#[doc(hidden)]
pub mod predict;
mod report;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod store;
