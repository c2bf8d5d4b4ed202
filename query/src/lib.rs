//! Reads a store in SQL, and serves it over Arrow Flight and Flight SQL.
//!
//! It serves the other Adsl crates, and may change in any release.

#[doc(hidden)]
pub mod print;
#[doc(hidden)]
pub mod serve;
#[doc(hidden)]
pub mod sql;
