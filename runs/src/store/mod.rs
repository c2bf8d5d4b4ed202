//! The store: every kept run, the pointer to the published one, and the checkpoints of an unfinished one.
//!
//! Anyone may read a [`Store`] at any time. Only the holder of its lock, a [`LockedStore`], may change it.
//!
//! Invariants:
//! - A run exists once its manifest does. It is complete by then, and never changes afterwards.
//! - `latest.json` names a run that exists.
//! - From format 2 on, whatever is read of a run has passed its checksums.

mod checkpoint;
mod checksums;
mod direct;
mod draft;
mod failure;
mod file;
mod lease;
mod lock;
mod medium;
mod names;
mod reader;
mod seal;
mod splice;
mod table;

pub use self::draft::Draft;
pub use self::failure::{UnlessDamaged, Unreadable};
pub use self::file::{HeldFile, TableFile};
pub use self::lock::LockedStore;
pub use self::names::Kind;
pub use self::reader::{CONCURRENT_READS, FORMAT, KeptRun, Store};
pub use self::table::TableWriter;
pub(crate) use self::{names::next_run, table::decode_table};
