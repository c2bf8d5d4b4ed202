//! Each observation's own rows of the downstream and lookup tables.

use std::collections::BTreeMap;

use adsl_core::star::TableId;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Lists(pub(super) BTreeMap<TableId, List>);

/// Observation i has `rows[starts[i]..starts[i + 1]]`, which are distinct and in key order.
#[derive(Serialize, Deserialize)]
pub(super) struct List {
    #[serde(with = "adsl_core::raw")]
    starts: Vec<usize>,
    #[serde(with = "adsl_core::raw")]
    rows: Vec<u32>,
    mean_len: usize,
}

impl List {
    pub fn new(starts: Vec<usize>, rows: Vec<u32>) -> Self {
        Self { mean_len: mean_len(rows.len(), starts.len() - 1), starts, rows }
    }
}

fn mean_len(rows: usize, observations: usize) -> usize {
    rows.div_ceil(observations.max(1)).max(1)
}

impl Lists {
    /// Stands for lists that lie in partitions, and have these [`Self::sizes`] together.
    pub(crate) fn divided(sizes: &BTreeMap<TableId, usize>, observations: usize) -> Self {
        let list = |&rows| List { starts: Vec::new(), rows: Vec::new(), mean_len: mean_len(rows, observations) };
        Self(sizes.iter().map(|(&table, rows)| (table, list(rows))).collect())
    }

    pub(crate) fn sizes(&self) -> BTreeMap<TableId, usize> {
        self.0.iter().map(|(&table, list)| (table, list.rows.len())).collect()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.values().map(|list| size_of_val(&list.starts[..]) + size_of_val(&list.rows[..])).sum()
    }

    /// `None` for a table that is loaded whole.
    pub(super) fn rows(&self, table: TableId, observation: u32) -> Option<&[u32]> {
        let list = self.0.get(&table)?;
        Some(&list.rows[list.starts[observation as usize]..list.starts[observation as usize + 1]])
    }

    pub(super) fn mean_len(&self, table: TableId) -> Option<usize> {
        self.0.get(&table).map(|list| list.mean_len)
    }
}
