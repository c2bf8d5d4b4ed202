//! Keys: how they are ranked, looked up, kept and compared.

mod bits;
mod cells;
mod digests;
mod distinct;
mod index;
mod integers;
mod packed;
mod sort_keys;
mod stored;
mod text;

pub(crate) use self::bits::{MISSING, RankedBits};
pub use self::cells::show_cells;
pub(crate) use self::cells::{is_text, map_text, plain};
pub(crate) use self::digests::key_digests;
pub(crate) use self::distinct::Distinct;
pub(crate) use self::index::KeyIndex;
pub(crate) use self::integers::IntegerIndex;
pub(crate) use self::packed::PackedKeys;
pub use self::sort_keys::{KeyCodec, SortKeys};
pub(crate) use self::stored::Keys;
pub(crate) use self::text::as_dictionary;
pub use self::text::hash;
