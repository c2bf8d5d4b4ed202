//! A hash of the loaded rows, by which two processes, or two runs, can tell that they have the same data.

use std::ops::Range;

use adsl_core::model::Component;
use adsl_core::numbers::Numbers;
use adsl_core::settings::Precision;
use adsl_core::star::TableId;
use blake3::{Hash, Hasher};
use rayon::prelude::*;

use super::{Column, Table, Tables};
use crate::error::{Context, Result};
use crate::keys::Keys;

impl Tables {
    /// Covers every key, relation and column of some tables. Row order and file layout make no difference.
    pub(crate) fn digest(&self, is_covered: impl Fn(TableId) -> bool) -> Result<Hash> {
        let mut hasher = Hasher::new();
        for (&id, table) in self.tables.iter().filter(|(id, _)| is_covered(**id)) {
            self.hash(&mut hasher, id, table)?;
        }
        Ok(hasher.finalize())
    }

    /// As [`Self::digest`], for some rows of a table that is not a cross.
    pub(crate) fn digest_rows(&self, id: TableId, rows: Range<u32>) -> Result<Hash> {
        let (mut hasher, table, rows) = (Hasher::new(), &self.tables[&id], Vec::from_iter(rows));
        let keys = Keys::of_columns(table.select_keys(&rows));
        self.hash(&mut hasher, id, &Table { keys, ..table.select_values(rows) }).map(|()| hasher.finalize())
    }

    fn hash(&self, hasher: &mut Hasher, id: TableId, table: &Table) -> Result<()> {
        let name = |table: TableId| &self.catalog()[table].name;
        let label = |hasher: &mut Hasher, text: String| _ = hasher.update(blake3::hash(text.as_bytes()).as_bytes());
        label(hasher, format!("{} rows of {:?}", table.rows, name(id)));
        table.keys.hash(hasher).or_fault("cannot hash the keys")?;
        for (column, values) in &table.columns {
            label(hasher, format!("column {column:?}"));
            hash_column(hasher, values, table.rows);
        }
        for (&coarse, rows) in &table.links {
            label(hasher, format!("rows of {:?}", name(coarse)));
            hasher.update(rows.bytes());
        }
        Ok(())
    }
}

/// Of the values, and not of how they are kept, which depends on the memory that a process has.
fn hash_column(hasher: &mut Hasher, column: &Column, rows: usize) {
    const CHUNK: usize = 1 << 14;
    let mut parts = vec![Component::Value];
    parts.extend(column.traits.has_nulls.then_some(Component::Known));
    parts.extend(column.traits.has_large_integers.then_some(Component::Low));
    for part in parts {
        let hash_chunk = |first: usize| {
            let values = column.run(part, first as u32..rows.min(first + CHUNK) as u32);
            blake3::hash(Numbers::of_floats(&values, Precision::F64).bytes())
        };
        for hash in (0..rows).into_par_iter().step_by(CHUNK).map(hash_chunk).collect::<Vec<_>>() {
            hasher.update(hash.as_bytes());
        }
    }
}
