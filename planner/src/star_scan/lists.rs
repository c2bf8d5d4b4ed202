//! Each observation's own rows of the downstream and lookup tables.

use std::collections::BTreeMap;

use adsl_core::star::TableId;
use serde::{Deserialize, Serialize};

use crate::tables::Groups;

#[derive(Default, Serialize, Deserialize)]
pub struct Lists(pub(super) BTreeMap<TableId, List>);

#[derive(Serialize, Deserialize)]
pub(super) struct List {
    by_observation: Groups,
    size: ListSize,
    mean_len: usize,
}

/// The rows of all observations, and of the one that has most.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct ListSize {
    rows: usize,
    most_rows: usize,
}

impl ListSize {
    pub fn add(&mut self, other: Self) {
        *self = Self { rows: self.rows + other.rows, most_rows: self.most_rows.max(other.most_rows) };
    }
}

impl List {
    pub fn new(by_observation: Groups, observations: usize) -> Self {
        let size = ListSize { rows: by_observation.rows(), most_rows: by_observation.most_rows() };
        Self { by_observation, size, mean_len: mean_len(size.rows, observations) }
    }
}

pub(super) fn mean_len(rows: usize, groups: usize) -> usize {
    rows.div_ceil(groups.max(1)).max(1)
}

impl Lists {
    /// Stands for lists that lie in partitions, and have these [`Self::sizes`] together.
    pub(crate) fn divided(sizes: &BTreeMap<TableId, ListSize>, observations: usize) -> Self {
        let list = |size: ListSize| List {
            by_observation: Groups::default(),
            size,
            mean_len: mean_len(size.rows, observations),
        };
        Self(sizes.iter().map(|(&table, &size)| (table, list(size))).collect())
    }

    pub(crate) fn sizes(&self) -> BTreeMap<TableId, ListSize> {
        self.0.iter().map(|(&table, list)| (table, list.size)).collect()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.values().map(|list| list.by_observation.bytes()).sum()
    }

    /// `None` for a table that is loaded whole.
    pub(super) fn rows(&self, table: TableId, observation: u32) -> Option<&[u32]> {
        self.0.get(&table).map(|list| list.by_observation.get(observation))
    }

    pub(super) fn mean_len(&self, table: TableId) -> Option<usize> {
        self.0.get(&table).map(|list| list.mean_len)
    }

    pub(super) fn most_rows(&self, table: TableId) -> Option<usize> {
        self.0.get(&table).map(|list| list.size.most_rows)
    }
}
