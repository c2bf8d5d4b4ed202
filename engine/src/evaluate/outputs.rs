//! A model's outputs, each after its table's keys. They are computed piece by piece, so that they need never be in
//! memory at once.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use adsl_core::ir::Node;
use adsl_core::model::{Output, Total};
use adsl_core::star::TableId;
use adsl_core::syntax::Diagnostic;
use adsl_planner::bound::{BoundModel, Piece};
use adsl_planner::error::{Error, Result};
use adsl_planner::job::fold;
use adsl_planner::offenders::Offenders;
use adsl_planner::star_scan::{Evaluated, Evaluator, Inputs, State};
use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use serde::{Deserialize, Serialize};

use super::tables::keyed;
use super::totals::totals;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputTable {
    /// In lower case, as in the store.
    pub name: String,
    contents: Contents,
    pieces: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Contents {
    Columns(TableId),
    Totals(Option<TableId>),
}

impl OutputTable {
    pub fn piece_ranges(&self, threads: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        piece_ranges(self.pieces, threads)
    }
}

/// The pieces, in runs that so many `threads` compute and hold in memory together.
pub fn piece_ranges(pieces: usize, threads: usize) -> impl Iterator<Item = Range<usize>> {
    // A few threads get two each, so that they seldom wait for the next run.
    let at_once = (2 * threads).min(threads.clamp(8, 32));
    (0..pieces).step_by(at_once).map(move |first| first..pieces.min(first + at_once))
}

pub fn output_tables(bound: &BoundModel) -> Vec<OutputTable> {
    let of_columns = |table: TableId| {
        let pieces = bound.pieces(&bound.root_for(Some(table), &output_nodes(bound, table)));
        OutputTable { name: fold(bound.table_name(table)), contents: Contents::Columns(table), pieces }
    };
    let of_totals = |table: Option<TableId>| {
        let name = Total::table_name(table.map(|table| bound.table_name(table)));
        OutputTable { name, contents: Contents::Totals(table), pieces: 1 }
    };
    let columns = BTreeSet::from_iter(bound.model.outputs.iter().map(|output| output.table));
    let totals = BTreeSet::from_iter(bound.model.simulation.iter().flat_map(|it| &it.totals).map(|total| total.table));
    columns.into_iter().map(of_columns).chain(totals.into_iter().map(of_totals)).collect()
}

/// What `pack` makes of the batches of each of `pieces` that is this process's.
pub fn outputs<T: Send>(
    bound: &BoundModel,
    table: &OutputTable,
    pieces: Range<usize>,
    state: &State,
    pack: impl Fn(&mut dyn Iterator<Item = Result<RecordBatch>>) -> Result<T> + Sync,
) -> Result<Vec<(usize, T)>> {
    let table = match table.contents {
        Contents::Columns(table) => table,
        Contents::Totals(table) => {
            let pack = |(number, batch)| Ok((number, pack(&mut [Ok(batch)].into_iter())?));
            return totals(bound, table, state)?.into_iter().map(pack).collect();
        }
    };
    let (nodes, is_broken) = (output_nodes(bound, table), AtomicBool::new(false));
    let root = bound.root_for(Some(table), &nodes);
    let pack = |piece: &Piece| {
        let batch = |Evaluated { rows, columns }| {
            let mut columns = columns.into_iter();
            let column = |output: &Output| {
                let [values, known] = [(); 2].map(|()| columns.next().unwrap_or_default());
                let any_broken =
                    values.iter().zip(&known).fold(false, |any, (&value, &known)| any | is_not_finite(value, known));
                is_broken.fetch_or(any_broken, Ordering::Relaxed);
                let nulls = known
                    .contains(&0.0)
                    .then(|| NullBuffer::new(BooleanBuffer::collect_bool(known.len(), |row| known[row] != 0.0)));
                (output.name.clone(), Arc::new(Float64Array::new(values.into(), nulls)) as ArrayRef)
            };
            keyed(piece.scan.tables, table, &rows, outputs_of(bound, table).map(column))
        };
        let evaluator = Evaluator::new(piece.scan, bound.inputs(state), &nodes);
        Ok((piece.number, pack(&mut evaluator.in_turn(Some(table), piece.visits.clone()).map(batch))?))
    };
    let packed = bound.map_pieces(&root, pieces.filter(|&number| bound.has_piece(&root, number)).collect(), pack)?;
    if bound.dataset.peers.any(is_broken.into_inner())? {
        outputs_of(bound, table).try_for_each(|output| check_finite(bound, &root, output, state))?;
    }
    Ok(packed)
}

fn is_not_finite(value: f64, known: f64) -> bool {
    (known != 0.0) & !value.is_finite()
}

fn check_finite(bound: &BoundModel, root: &[TableId], output: &Output, state: &State) -> Result<()> {
    let mut model = bound.model.clone();
    let (table, unsolved) = (Some(output.table), model.unsolved(output.column));
    let rows_where = |nodes: [Node; 2], holds: fn(f64, f64) -> bool| {
        let find = |piece: &Piece| {
            let evaluator = Evaluator::new(piece.scan, Inputs { model: &model, ..bound.inputs(state) }, &nodes);
            let found = evaluator.in_turn(table, piece.visits.clone()).flat_map(|Evaluated { rows, columns }| {
                (0..rows.len()).filter(move |&at| holds(columns[0][at], columns[1][at])).map(move |at| rows[at])
            });
            Ok(piece.examples(table, found))
        };
        let all = Offenders::merged(bound.gather_pieces(root, find)?);
        Ok::<_, Error>(bound.show_rows(table, &all))
    };
    for &(method, span, failed) in &unsolved {
        if let Some(rows) = rows_where([failed; 2], |failed, _| failed != 0.0)? {
            let (cause, help) = method.explain_failure();
            return Err(Error::Invalid(model.render(&Diagnostic::new(span, format!("{cause}{rows}")).help(help))));
        }
    }
    let Some(rows) = rows_where([output.column.value, output.column.known], is_not_finite)? else { return Ok(()) };
    let cause = if output.quantile.is_some() {
        "a quantile has no value where its `sd`, or a count's mean, is below zero\n"
    } else {
        ""
    };
    let error = Diagnostic::new(output.span, format!("the output `{}` is NaN or infinite{rows}", output.name))
        .help(format!("{cause}guard it with `if`, or keep its parameters in range with bounds"));
    Err(Error::Invalid(bound.model.render(&error)))
}

fn outputs_of(bound: &BoundModel, table: TableId) -> impl Iterator<Item = &Output> {
    bound.model.outputs.iter().filter(move |output| output.table == table)
}

fn output_nodes(bound: &BoundModel, table: TableId) -> Vec<Node> {
    outputs_of(bound, table).flat_map(|output| [output.column.value, output.column.known]).collect()
}
