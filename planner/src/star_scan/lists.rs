//! Each observation's own rows of the downstream and lookup tables.

use adsl_core::star::TableId;
use foldhash::HashMap;

#[derive(Default)]
pub struct Lists(pub(super) HashMap<TableId, List>);

/// Observation i has `rows[starts[i]..starts[i + 1]]`, which are distinct and in key order.
pub(super) struct List {
    pub starts: Vec<usize>,
    pub rows: Vec<u32>,
}

impl Lists {
    /// `None` for a table that is loaded whole.
    pub(super) fn rows(&self, table: TableId, observation: u32) -> Option<&[u32]> {
        let list = self.0.get(&table)?;
        Some(&list.rows[list.starts[observation as usize]..list.starts[observation as usize + 1]])
    }

    pub(super) fn mean_len(&self, table: TableId) -> Option<usize> {
        self.0.get(&table).map(|list| list.rows.len().div_ceil(list.starts.len() - 1).max(1))
    }
}
