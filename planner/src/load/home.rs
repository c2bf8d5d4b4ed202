//! One process's range of the keys of a large dimension, while the tables are loaded.

use std::sync::Arc;

use super::chunk::KeyRuns;
use crate::error::Result;
use crate::keys::{KeyCodec, KeyIndex};
use crate::shuffle::by_bucket;

/// The range of a dimension's keys that each process has.
pub(super) struct KeyRanges {
    pub codec: KeyCodec,
    pub edges: Vec<Vec<u8>>,
}

pub(super) struct Home {
    pub ranges: KeyRanges,
    /// Of this process's keys.
    pub index: Arc<KeyIndex>,
    /// The first row of each process, and then the end.
    pub firsts: Vec<u32>,
}

impl Home {
    pub fn rows_in_all(&self) -> usize {
        self.firsts[self.firsts.len() - 1] as usize
    }
}

impl KeyRanges {
    /// The places of the keys of each home that has any.
    pub fn route(&self, keys: &KeyRuns) -> Result<Vec<(usize, Vec<u32>)>> {
        Ok(by_bucket(&self.codec.encode(&keys.columns)?.ranges(&self.edges)))
    }
}
