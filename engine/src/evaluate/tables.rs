//! The tables that a fit gives: parameters and outputs, each after its table's keys.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::ir::{Node, ParameterId};
use adsl_core::model::Output;
use adsl_core::star::TableId;
use adsl_core::syntax::Diagnostic;
use adsl_core::train::State;
use adsl_planner::bound::BoundModel;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::job::fold;
use adsl_planner::star_scan::{Evaluated, Evaluator};
use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParameterTable {
    /// In lower case, as in the store.
    pub name: String,
    pub table: Option<TableId>,
    pub parameters: Vec<(ParameterId, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputTable {
    /// In lower case, as in the store.
    pub name: String,
    pub table: TableId,
    /// Outputs are computed in this many pieces, so that they need never be in memory at once.
    pub pieces: u32,
}

impl OutputTable {
    /// The pieces, in runs that are computed and held in memory together.
    pub fn piece_ranges(&self) -> impl Iterator<Item = Range<u32>> + use<> {
        let (pieces, at_once) = (self.pieces, 32);
        (0..pieces).step_by(at_once as usize).map(move |first| first..pieces.min(first + at_once))
    }
}

impl ParameterTable {
    /// The name of the table of the parameters that belong to none.
    pub const SCALAR: &str = "scalar";

    /// `table.name`, or a bare name, if the parameter is this table's.
    pub fn qualified(&self, parameter: ParameterId) -> Option<String> {
        let (_, name) = self.parameters.iter().find(|(id, _)| *id == parameter)?;
        Some(if self.table.is_some() { format!("{}.{name}", self.name) } else { name.clone() })
    }

    /// A named column for each of this table's parameters.
    pub(crate) fn values(&self, state: &State) -> impl Iterator<Item = (String, ArrayRef)> {
        self.parameters.iter().map(|(id, name)| {
            (name.clone(), Arc::new(Float64Array::from(state.parameters[id.index()].value.clone())) as ArrayRef)
        })
    }

    /// The key columns of some `rows` that end in this table's parameters.
    pub fn keys(&self, rows: &RecordBatch) -> RecordBatch {
        rows.project(&Vec::from_iter(0..rows.num_columns() - self.parameters.len())).expect("the columns exist")
    }
}

pub fn parameter_tables(bound: &BoundModel) -> Vec<ParameterTable> {
    let parameters = &bound.model.parameters;
    let describe = |table: Option<TableId>| {
        let own = parameters.iter().enumerate().filter(|(_, parameter)| parameter.table == table);
        let name = table.map_or(ParameterTable::SCALAR.to_owned(), |table| fold(bound.table_name(table)));
        ParameterTable { name, table, parameters: own.map(|(id, p)| (ParameterId::new(id), p.name.clone())).collect() }
    };
    distinct(parameters.iter().map(|parameter| parameter.table)).map(describe).collect()
}

/// A table's keys, and its parameters' start values.
pub fn start_table(bound: &BoundModel, start: &State, table: &ParameterTable) -> Result<RecordBatch> {
    let rows: Vec<u32> = (0..bound.rows(table.table) as u32).collect();
    keyed(bound, table.table, &rows, table.values(start))
}

pub fn output_tables(bound: &BoundModel, start: &State) -> Vec<OutputTable> {
    let describe = |table: TableId| {
        let nodes = output_nodes(bound, table);
        let pieces =
            Evaluator::new(&bound.star_scan_for(Some(table), &nodes), bound.inputs(start), &nodes).pieces() as u32;
        OutputTable { name: fold(bound.table_name(table)), table, pieces }
    };
    distinct(bound.model.outputs.iter().map(|output| output.table)).map(describe).collect()
}

pub fn output_piece(bound: &BoundModel, table: TableId, piece: u32, state: &State) -> Result<RecordBatch> {
    let nodes = output_nodes(bound, table);
    let scan = bound.star_scan_for(Some(table), &nodes);
    let Evaluated { rows, columns } =
        Evaluator::new(&scan, bound.inputs(state), &nodes).evaluate_piece(Some(table), piece as usize);
    let column = |(output, columns): (&Output, &[Vec<f64>])| {
        let cells = columns[0].iter().zip(&columns[1]).map(|(&value, &known)| (known != 0.0).then_some(value));
        let broken = rows.iter().zip(cells.clone()).filter(|(_, cell)| cell.is_some_and(|value| !value.is_finite()));
        let Some(rows) = bound.show_rows(Some(table), broken.map(|(&row, _)| row)) else {
            return Ok((output.name.clone(), Arc::new(cells.collect::<Float64Array>()) as ArrayRef));
        };
        let error = Diagnostic::new(output.span, format!("the output `{}` is NaN or infinite{rows}", output.name))
            .help("guard it with `if`, or keep its parameters in range with bounds");
        Err(Error::Invalid(bound.model.render(&error)))
    };
    let columns: Vec<_> = outputs_of(bound, table).zip(columns.chunks(2)).map(column).collect::<Result<_>>()?;
    keyed(bound, Some(table), &rows, columns)
}

fn outputs_of(bound: &BoundModel, table: TableId) -> impl Iterator<Item = &Output> {
    bound.model.outputs.iter().filter(move |output| output.table == table)
}

fn output_nodes(bound: &BoundModel, table: TableId) -> Vec<Node> {
    outputs_of(bound, table).flat_map(|output| [output.column.value, output.column.known]).collect()
}

fn keyed(
    bound: &BoundModel,
    table: Option<TableId>,
    rows: &[u32],
    values: impl IntoIterator<Item = (String, ArrayRef)>,
) -> Result<RecordBatch> {
    let keys = table.map(|table| bound.dataset.tables.keys(table, rows)).unwrap_or_default();
    let columns = keys.into_iter().chain(values).map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(columns).or_fault("cannot assemble a table")
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    items.collect::<std::collections::BTreeSet<T>>().into_iter()
}
