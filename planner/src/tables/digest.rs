//! A hash of the loaded rows, by which two processes, or two runs, can tell that they have the same data.

use adsl_core::model::Component;
use adsl_core::star::TableId;
use arrow::row::{RowConverter, SortField};
use blake3::{Hash, Hasher};
use rayon::prelude::*;

use super::{Column, Identity, Tables};
use crate::error::{Context, Result};

/// Keys or bytes in one unit of parallel work.
const CHUNK: usize = 1 << 16;

impl Tables {
    /// Covers every key, relation and column that the model reads. Row order and file layout make no difference.
    pub fn digest(&self) -> Result<Hash> {
        let name = |table: TableId| &self.catalog()[table].name;
        let mut parts: Vec<(String, Hash)> = Vec::new();
        for (&id, table) in &self.tables {
            parts.push((format!("{} rows of {:?}", table.rows, name(id)), self.hash_keys(id)?));
            for (column, values) in &table.columns {
                parts.push((format!("column {column:?} of {:?}", name(id)), hash_column(values, table.rows)));
            }
        }
        for (&(coarse, fine), rows) in &self.links {
            parts.push((format!("{:?} into {:?}", name(coarse), name(fine)), hash_bytes(rows.bytes())));
        }
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(combine(parts.into_iter().flat_map(|(label, hash)| [blake3::hash(label.as_bytes()), hash])))
    }

    fn hash_keys(&self, table: TableId) -> Result<Hash> {
        let rows = match self.tables[&table].identity {
            // Its sides have its keys.
            Identity::Sides(_) => 0,
            _ => self.rows(table),
        };
        let hash_chunk = |first: usize| {
            let chunk: Vec<u32> = (first as u32..rows.min(first + CHUNK) as u32).collect();
            let keys: Vec<_> = self.keys(table, &chunk).into_iter().map(|(_, column)| column).collect();
            let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect());
            converter?.convert_columns(&keys)?.try_into_binary().map(|encoded| blake3::hash(encoded.values()))
        };
        let hashes: Result<Vec<Hash>, _> = (0..rows).into_par_iter().step_by(CHUNK).map(hash_chunk).collect();
        hashes.map(combine).or_fault("cannot hash the keys")
    }
}

/// Of the values, and not of how they are kept, which depends on the memory that a process has.
fn hash_column(column: &Column, rows: usize) -> Hash {
    let mut parts = vec![Component::Value];
    parts.extend((!column.nulls.is_empty()).then_some(Component::Known));
    parts.extend(column.has_large_integers.then_some(Component::Low));
    let hash_chunk = |first: usize| {
        let values = parts.iter().map(|&part| column.run(part, first as u32..rows.min(first + CHUNK) as u32));
        combine(values.map(|values| blake3::hash(bytemuck::cast_slice(&values))))
    };
    combine((0..rows).into_par_iter().step_by(CHUNK).map(hash_chunk).collect::<Vec<_>>())
}

fn hash_bytes(bytes: &[u8]) -> Hash {
    combine(bytes.par_chunks(CHUNK).map(blake3::hash).collect::<Vec<_>>())
}

fn combine(hashes: impl IntoIterator<Item = Hash>) -> Hash {
    let mut hasher = Hasher::new();
    for hash in hashes {
        hasher.update(hash.as_bytes());
    }
    hasher.finalize()
}
