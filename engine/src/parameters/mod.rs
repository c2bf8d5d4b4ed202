//! Fitted parameters as tables, and how those of an earlier fit are matched with today's keys.

mod broadcast;
mod fingerprint;
mod matching;
mod optimizer_state;
mod previous;
mod rows;
mod tables;

pub(crate) use self::broadcast::{attach_values, fetch_values};
pub(crate) use self::fingerprint::fingerprint;
pub(crate) use self::optimizer_state::state_table;
pub use self::previous::{KeyChanges, PreviousRun, PreviousTable};
pub use self::rows::ParameterRows;
pub(crate) use self::rows::{bytes_of, floats_of};
pub(crate) use self::tables::ERROR_SUFFIX;
pub use self::tables::Parameters;
