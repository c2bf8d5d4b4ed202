//! Columns that are worked out from a whole table: aggregates over all observations, and SVDs.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use adsl_core::ir::{Aggregator, DataId, Input, Node};
use adsl_core::model::{Derived, Matrix, Source};
use adsl_core::numbers::Numbers;
use adsl_core::settings::Precision;
use adsl_core::star::TableId;
use adsl_core::train::rank_one;

use super::group::Groups;
use crate::bound::{BoundModel, Piece};
use crate::error::Result;
use crate::keys::key_digests;
use crate::memory::Pinned;
use crate::star_scan::{Evaluated, Evaluator, State};

impl BoundModel {
    /// Counts a number for each row of a table, which every process has.
    pub(super) fn pin_column(&self, table: Option<TableId>, bytes: usize) -> Result<Pinned> {
        let what = format!("a value for each row of {}", table.map_or("no table", |table| self.table_name(table)));
        self.dataset.pin(&what, bytes, "give the parameter or the penalty a smaller table")
    }

    pub(super) fn derive(&mut self, id: DataId, table: Option<TableId>, values: Vec<f64>) -> Result<()> {
        // Most are counts, and are read in no order.
        let values = Numbers::of_floats(&values, Precision::F64);
        self.memory.push(self.pin_column(table, values.bytes().len())?);
        self.derived.insert(id, values);
        Ok(())
    }
}

/// The columns that follow from keys alone, and that no table has.
pub(super) fn derive_from_keys(bound: &mut BoundModel) -> Result<()> {
    for (id, source) in bound.model.sources.clone().into_iter().enumerate() {
        let (table, values) = match source {
            Source::Derived { table: None, column: Derived::KeyDigest(half) } => {
                (None, vec![key_digests(bound.dataset.job.train.seed, 1, |_| Vec::new())?[usize::from(half)][0].into()])
            }
            Source::Derived { table, column: Derived::RowNumber } => {
                (table, (0..bound.rows(table)).map(|row| row as f64).collect())
            }
            _ => continue,
        };
        bound.derive(DataId::new(id), table, values)?;
    }
    Ok(())
}

/// The aggregates over all observations that `nodes` read. Those that need no other share a pass.
pub(super) fn derive_aggregates(bound: &mut BoundModel, start: &State, nodes: &[Node]) -> Result<()> {
    let mut groups = Vec::new();
    for (input, _) in bound.model.graph.inputs(nodes) {
        let Input::Data(id) = input else { continue };
        match *bound.model.source(id) {
            _ if bound.derived.contains_key(&id) => {}
            Source::Derived { table, column: Derived::Factor(matrix) } => {
                derive_aggregates(bound, start, &[matrix.value, matrix.counted])?;
                bound.derive(id, table, factor(bound, start, table, matrix)?)?;
            }
            Source::Group { table, aggregator, value } => {
                derive_aggregates(bound, start, &[value])?;
                groups.push(Group { id, table, aggregator, value });
            }
            _ => {}
        }
    }
    groups.retain(|group| !bound.derived.contains_key(&group.id));
    for (group, totals) in groups.iter().zip(aggregate(bound, start, &groups)?) {
        bound.derive(group.id, group.table, totals)?;
    }
    Ok(())
}

struct Group {
    id: DataId,
    table: Option<TableId>,
    aggregator: Aggregator,
    value: Node,
}

fn aggregate(bound: &BoundModel, start: &State, groups: &[Group]) -> Result<Vec<Vec<f64>>> {
    let begin = |group: &Group| {
        let rows = bound.rows(group.table);
        bound
            .pin_column(group.table, rows.saturating_mul(size_of::<f64>()))
            .map(|_| Mutex::new(Groups::new(group.aggregator, rows)))
    };
    let totals = groups.iter().map(begin).collect::<Result<Vec<_>>>()?;
    let add = |piece: &Piece| {
        for (group, totals) in groups.iter().zip(&totals) {
            let totals = || totals.lock().unwrap_or_else(PoisonError::into_inner);
            bound.evaluate(piece, group.table, &[group.value], start, |Evaluated { mut rows, columns }| {
                piece.make_whole(group.table, &mut rows);
                totals().add(&rows, &columns[0]);
            });
            let bytes = totals().bytes();
            bound.pin_column(group.table, bytes)?;
        }
        Ok(())
    };
    let root = bound.observations();
    bound.map_pieces(&root, if groups.is_empty() { Vec::new() } else { bound.own_pieces(&root) }, add)?;
    totals
        .into_iter()
        .map(|totals| totals.into_inner().unwrap_or_else(PoisonError::into_inner).finish(&bound.dataset.peers))
        .collect()
}

/// Only the pairs of rows that occur are held.
fn factor(bound: &BoundModel, start: &State, table: Option<TableId>, matrix: Matrix) -> Result<Vec<f64>> {
    type Sums = BTreeMap<[u32; 2], [f64; 2]>;
    let add = |sums: &mut Sums, pair, [term, count]: [f64; 2]| {
        let [sum, all] = sums.entry(pair).or_default();
        (*sum, *all) = (*sum + term, *all + count);
    };
    let nodes = [matrix.row, matrix.column, matrix.value, matrix.counted];
    let pieces = bound.gather_pieces(&bound.observations(), |piece| {
        let mut sums = Sums::new();
        for Evaluated { columns, .. } in
            Evaluator::new(piece.scan, bound.inputs(start), &nodes).in_turn(None, piece.visits.clone())
        {
            for place in (0..columns[0].len()).filter(|&place| columns[3][place] != 0.0) {
                add(&mut sums, [0, 1].map(|side| columns[side][place] as u32), [columns[2][place], 1.0]);
            }
        }
        Ok(sums)
    })?;
    let mut sums = Sums::new();
    pieces.into_iter().flatten().for_each(|(pair, terms)| add(&mut sums, pair, terms));
    let cells: Vec<_> = sums.into_iter().map(|(pair, [sum, count])| (pair, sum / count)).collect();
    let [left, right] = rank_one(&cells, matrix.tables.map(|table| bound.rows(Some(table))));
    Ok(if table == Some(matrix.tables[0]) { left } else { right })
}
