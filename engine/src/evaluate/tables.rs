//! The tables that have parameters, and their keys.

use std::collections::BTreeSet;
use std::ops::{Range, RangeBounds};

use adsl_core::ir::ParameterId;
use adsl_core::star::TableId;
use adsl_planner::bound::{BoundModel, Piece, piece_range};
use adsl_planner::error::{Context, Result};
use adsl_planner::job::fold;
use adsl_planner::tables::Tables;
use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

const ASSEMBLING: &str = "cannot assemble a table";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParameterTable {
    /// In lower case, as in the store.
    pub name: String,
    pub table: Option<TableId>,
    pub parameters: Vec<(ParameterId, String)>,
    /// The rows of each piece, if executors encode its keys for the store. Those take longer than all its values do.
    pub(crate) key_files: Vec<Range<u32>>,
}

impl ParameterTable {
    /// The name of the table of the parameters that belong to none.
    pub const SCALAR: &str = "scalar";

    /// `table.name`, or a bare name, if the parameter is this table's.
    pub fn qualified(&self, parameter: ParameterId) -> Option<String> {
        let (_, name) = self.parameters.iter().find(|(id, _)| *id == parameter)?;
        Some(if self.table.is_some() { format!("{}.{name}", self.name) } else { name.clone() })
    }
}

pub fn parameter_tables(bound: &BoundModel) -> Vec<ParameterTable> {
    let parameters = &bound.model.parameters;
    let describe = |table: Option<TableId>| {
        let own = parameters.iter().enumerate().filter(|(_, parameter)| parameter.table == table);
        let name = table.map_or(ParameterTable::SCALAR.to_owned(), |table| fold(bound.table_name(table)));
        let parameters = own.map(|(id, parameter)| (ParameterId::new(id), parameter.name.clone())).collect();
        ParameterTable {
            name,
            table,
            parameters,
            key_files: table.map(|it| long_pieces(bound, it)).unwrap_or_default(),
        }
    };
    BTreeSet::from_iter(parameters.iter().map(|parameter| parameter.table)).into_iter().map(describe).collect()
}

/// A table's pieces, if each is one run of rows that is long enough for a row group.
fn long_pieces(bound: &BoundModel, table: TableId) -> Vec<Range<u32>> {
    const LEAST_ROWS: usize = 1 << 14;
    let (rows, pieces) = (bound.rows(Some(table)), bound.pieces(&bound.model.star.catalog().leaves(table)));
    let are_long = !bound.dataset.division.divides(&[table]) && rows >= LEAST_ROWS * pieces;
    (0..if are_long { pieces } else { 0 }).map(|number| piece_range(rows, pieces, number)).collect()
}

/// What `pack` makes of the keys of those `pieces` of a dimension that are this process's, each with its first row.
pub fn pack_keys<T: Send>(
    bound: &BoundModel,
    table: TableId,
    pieces: impl RangeBounds<usize>,
    pack: impl Fn(RecordBatch) -> Result<T> + Sync,
) -> Result<Vec<(usize, T)>> {
    let root = bound.model.star.catalog().leaves(table);
    let own = bound.own_pieces(&root).into_iter().filter(|number| pieces.contains(number));
    bound.map_pieces(&root, own.collect(), |piece| {
        let keys = keyed(piece.scan.tables, table, &Vec::from_iter(piece.visits.clone()), [])?;
        Ok((piece.visits.start as usize, pack(keys)?))
    })
}

/// This process's part of a table's keys, as runs of rows, each with the number of its first in the whole table.
pub fn key_pieces(bound: &BoundModel, table: Option<TableId>) -> Result<Vec<(usize, RecordBatch)>> {
    let (dataset, Some(table)) = (&bound.dataset, table) else { return Ok(Vec::new()) };
    if !dataset.division.divides(&[table]) {
        if dataset.peers.count() == 1 {
            // In one piece, they are shared with the table and not copied.
            return Ok(vec![(
                0,
                keyed(&dataset.whole, table, &Vec::from_iter(0..bound.rows(Some(table)) as u32), [])?,
            )]);
        }
        return pack_keys(bound, table, .., Ok);
    }
    let runs = |piece: &Piece| {
        let (tables, mut first) = (piece.scan.tables, 0);
        let keys = keyed(tables, table, &Vec::from_iter(0..tables.rows(table) as u32), [])?;
        let mut rows = Vec::from_iter(0..keys.num_rows() as u32);
        piece.make_whole(Some(table), &mut rows);
        let cut = |run: &[u32]| {
            first += run.len() as u32;
            let own = UInt32Array::from_iter_values(first - run.len() as u32..first);
            Ok((run[0] as usize, take_record_batch(&keys, &own).or_fault(ASSEMBLING)?))
        };
        rows.chunk_by(|row, next| row + 1 == *next).map(cut).collect::<Result<Vec<_>>>()
    };
    let root = bound.observations();
    Ok(bound.map_pieces(&root, bound.own_pieces(&root), runs)?.concat())
}

/// All of a table's [`key_pieces`], in order. The table of no pieces has one row.
pub fn join_keys(pieces: &[RecordBatch]) -> Result<RecordBatch> {
    match pieces.first() {
        Some(first) => concat_batches(first.schema_ref(), pieces),
        None => RecordBatch::try_new_with_options(
            Schema::empty().into(),
            Vec::new(),
            &RecordBatchOptions::new().with_row_count(Some(1)),
        ),
    }
    .or_fault(ASSEMBLING)
}

/// Some rows' keys, and then `values`.
pub(super) fn keyed(
    tables: &Tables,
    table: TableId,
    rows: &[u32],
    values: impl IntoIterator<Item = (String, ArrayRef)>,
) -> Result<RecordBatch> {
    let columns = tables.keys(table, rows).into_iter().chain(values).map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(columns).or_fault(ASSEMBLING)
}
