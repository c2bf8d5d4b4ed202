//! Columns that are worked out from a whole table: digests of keys for random draws, and SVD start values.

use std::collections::BTreeMap;

use adsl_core::ir::DataId;
use adsl_core::model::{Derived, Matrix, Source};
use adsl_core::star::TableId;
use adsl_core::train::rank_one;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rayon::prelude::*;

use super::Problem;
use crate::error::{Context, Result};
use crate::scan::Evaluated;

impl Problem {
    /// The columns that follow from keys alone.
    pub(super) fn derive_from_keys(&mut self) -> Result<()> {
        for (id, source) in self.model.sources.iter().enumerate() {
            let values = match *source {
                Source::Derived { table, column: Derived::KeyDigest(half) } => self.key_digests(table, half)?,
                Source::Derived { table, column: Derived::RowNumber } => {
                    (0..self.rows(table)).map(|row| row as f64).collect()
                }
                _ => continue,
            };
            self.groups.insert(DataId::new(id), values);
        }
        Ok(())
    }

    /// A key is hashed as text, so that its draws outlast a change of its type.
    fn key_digests(&self, table: Option<TableId>, half: u8) -> Result<Vec<f64>> {
        let (seed, options) = (self.dataset.job.train.seed, FormatOptions::new());
        let digests = |rows: &[u32]| {
            let keys = table.map(|table| self.dataset.tables.keys(table, rows)).unwrap_or_default();
            let columns = keys.iter().map(|(_, column)| ArrayFormatter::try_new(column, &options));
            let columns: Vec<_> = columns.collect::<Result<_, _>>().or_fault("cannot spell a key")?;
            let digest = |row| {
                let mut hasher = blake3::Hasher::new();
                hasher.update(&seed.to_le_bytes());
                for cell in columns.iter().map(|column| column.value(row).to_string()) {
                    hasher.update(&(cell.len() as u64).to_le_bytes()).update(cell.as_bytes());
                }
                let [a, b, c] = hasher.finalize().as_bytes().as_chunks().0[usize::from(half)];
                f64::from(u32::from_le_bytes([a, b, c, 0]))
            };
            Ok((0..rows.len()).map(digest).collect())
        };
        let rows: Vec<u32> = (0..self.rows(table) as u32).collect();
        Ok(rows.par_chunks(8192).map(digests).collect::<Result<Vec<Vec<f64>>>>()?.concat())
    }

    /// Only the pairs of rows that occur are held.
    pub(super) fn factor(&self, table: Option<TableId>, matrix: Matrix) -> Vec<f64> {
        let mut sums: BTreeMap<[u32; 2], [f64; 2]> = BTreeMap::new();
        let nodes = [matrix.row, matrix.column, matrix.value, matrix.counted];
        self.over_observations(None, &nodes, |Evaluated { columns, .. }| {
            for place in (0..columns[0].len()).filter(|&place| columns[3][place] != 0.0) {
                let [sum, count] = sums.entry([0, 1].map(|side| columns[side][place] as u32)).or_default();
                *sum += columns[2][place];
                *count += 1.0;
            }
        });
        let cells: Vec<_> = sums.into_iter().map(|(pair, [sum, count])| (pair, sum / count)).collect();
        let [left, right] = rank_one(&cells, matrix.tables.map(|table| self.rows(Some(table))));
        if table == Some(matrix.tables[0]) { left } else { right }
    }
}
