//! Columns that are worked out from a whole table: digests of keys, aggregates over all observations, and SVDs.

use std::collections::BTreeMap;

use adsl_core::ir::{DataId, Input, Node};
use adsl_core::model::{Derived, Matrix, Source};
use adsl_core::star::TableId;
use adsl_core::train::{State, rank_one};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rayon::prelude::*;

use crate::bound::BoundModel;
use crate::error::{Context, Result};
use crate::star_scan::Evaluated;

/// The columns that follow from keys alone.
pub(super) fn derive_from_keys(bound: &mut BoundModel) -> Result<()> {
    for (id, source) in bound.model.sources.iter().enumerate() {
        let values = match *source {
            Source::Derived { table, column: Derived::KeyDigest(half) } => key_digests(bound, table, half)?,
            Source::Derived { table, column: Derived::RowNumber } => {
                (0..bound.rows(table)).map(|row| row as f64).collect()
            }
            _ => continue,
        };
        bound.derived.insert(DataId::new(id), values);
    }
    Ok(())
}

/// A key is hashed as text, so that its draws outlast a change of its type.
fn key_digests(bound: &BoundModel, table: Option<TableId>, half: u8) -> Result<Vec<f64>> {
    let (seed, options) = (bound.dataset.job.train.seed, FormatOptions::new());
    let digests = |rows: &[u32]| {
        let keys = table.map(|table| bound.dataset.tables.keys(table, rows)).unwrap_or_default();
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
    let rows: Vec<u32> = (0..bound.rows(table) as u32).collect();
    Ok(rows.par_chunks(8192).map(digests).collect::<Result<Vec<Vec<f64>>>>()?.concat())
}

/// The aggregates over all observations that `nodes` read. Terms are combined in key order, whatever the threads do.
pub(super) fn derive_aggregates(bound: &mut BoundModel, start: &State, nodes: &[Node]) {
    for (input, _) in bound.model.graph.inputs(nodes) {
        let Input::Data(id) = input else { continue };
        if let Source::Derived { table, column: Derived::Factor(matrix) } = *bound.model.source(id) {
            derive_aggregates(bound, start, &[matrix.value, matrix.counted]);
            bound.derived.insert(id, factor(bound, start, table, matrix));
        }
        let (&Source::Group { table, aggregator, value }, false) =
            (bound.model.source(id), bound.derived.contains_key(&id))
        else {
            continue;
        };
        derive_aggregates(bound, start, &[value]);
        let (mut totals, combiner) = (vec![aggregator.identity(); bound.rows(table)], aggregator.combiner());
        bound.evaluate(table, &[value], start, |Evaluated { rows, columns }| {
            for (row, &term) in rows.into_iter().zip(&columns[0]) {
                totals[row as usize] = combiner.apply(totals[row as usize], term);
            }
        });
        bound.derived.insert(id, totals);
    }
}

/// Only the pairs of rows that occur are held.
fn factor(bound: &BoundModel, start: &State, table: Option<TableId>, matrix: Matrix) -> Vec<f64> {
    let mut sums: BTreeMap<[u32; 2], [f64; 2]> = BTreeMap::new();
    let nodes = [matrix.row, matrix.column, matrix.value, matrix.counted];
    bound.evaluate(None, &nodes, start, |Evaluated { columns, .. }| {
        for place in (0..columns[0].len()).filter(|&place| columns[3][place] != 0.0) {
            let [sum, count] = sums.entry([0, 1].map(|side| columns[side][place] as u32)).or_default();
            *sum += columns[2][place];
            *count += 1.0;
        }
    });
    let cells: Vec<_> = sums.into_iter().map(|(pair, [sum, count])| (pair, sum / count)).collect();
    let [left, right] = rank_one(&cells, matrix.tables.map(|table| bound.rows(Some(table))));
    if table == Some(matrix.tables[0]) { left } else { right }
}
