//! Groups the target's rows into series: those that differ only in time.

use std::hash::Hash;

use adsl_core::ir::Node;
use adsl_core::star::{ColumnType, TableId};
use adsl_planner::bound::BoundModel;
use adsl_planner::dataset::columns_read;
use adsl_planner::error::{Context, Result};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::array_value_to_string;
use foldhash::HashMap;

pub(super) struct Series {
    table: TableId,
    /// Those that tell series apart.
    columns: Vec<String>,
    /// Series are numbered in the order of their first rows, so all fits of a run agree.
    pub of_row: Vec<u32>,
}

impl Series {
    pub fn new(bound: &BoundModel, table: TableId, clock: Node) -> Result<Self> {
        let (mut columns, read) = (identifying_columns(bound, table), columns_read(&bound.model, Some(clock), None));
        let all = columns.len();
        columns.retain(|column| read.iter().all(|(_, name)| name != column));
        if columns.len() == all {
            // The clock names no key, so the rows must show which keys are times: a day fixes its week, and a week
            // its year.
            let mut times = vec![0; bound.rows(Some(table))];
            bound.evaluate_data(Some(table), &[clock], |piece| {
                piece.rows.iter().zip(&piece.columns[0]).for_each(|(&row, time)| times[row as usize] = time.to_bits());
            });
            for column in std::mem::take(&mut columns) {
                let values = number_rows(bound, table, std::slice::from_ref(&column))?;
                columns.extend((!determines(&values, &times) && !determines(&times, &values)).then_some(column));
            }
        }
        Ok(Self { table, of_row: number_rows(bound, table, &columns)?, columns })
    }

    /// The series of a row, as in `store = 3, item = tea`.
    pub fn show(&self, bound: &BoundModel, row: u32) -> String {
        let keys = bound.dataset.tables.keys(self.table, &[row]).into_iter();
        let shown = keys
            .filter(|(name, _)| self.columns.contains(name))
            .map(|(name, key)| format!("{name} = {}", array_value_to_string(&key, 0).unwrap_or_default()));
        shown.collect::<Vec<_>>().join(", ")
    }

    pub fn count(&self) -> usize {
        self.of_row.iter().max().map_or(0, |&last| last as usize + 1)
    }
}

/// A table's key. One without a key is told apart by its text, and by the rows that it refers to.
fn identifying_columns(bound: &BoundModel, table: TableId) -> Vec<String> {
    let star = &bound.model.star;
    let key = star.catalog().key(table);
    if !key.is_empty() {
        return key;
    }
    let refers = |name: &String| {
        star.relations.iter().any(|(_, relation)| relation.fine == table && relation.columns.contains(name))
    };
    let columns = star.catalog()[table].columns.iter();
    let columns = columns.filter(|column| column.kind == ColumnType::Text || refers(&column.name));
    columns.map(|column| column.name.clone()).collect()
}

/// Gives rows the same number if they agree in `columns`.
fn number_rows(bound: &BoundModel, table: TableId, columns: &[String]) -> Result<Vec<u32>> {
    const CHUNK: usize = 1 << 16;
    let (rows, mut numbers) = (bound.rows(Some(table)), HashMap::<Box<[u8]>, u32>::default());
    let mut of_row = vec![0; rows];
    for (first, chunk) in (0..).step_by(CHUNK).zip(of_row.chunks_mut(CHUNK)) {
        let keys = bound.dataset.tables.keys(table, &Vec::from_iter(first..first + chunk.len() as u32));
        let keys: Vec<_> = keys.into_iter().filter(|(name, _)| columns.contains(name)).map(|key| key.1).collect();
        let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        let encoded = RowConverter::new(fields).and_then(|converter| converter.convert_columns(&keys));
        for (number, key) in chunk.iter_mut().zip(&encoded.or_fault("cannot compare keys")?) {
            let next = numbers.len() as u32;
            *number = match numbers.get(key.data()) {
                Some(&number) => number,
                None => *numbers.entry(key.data().into()).or_insert(next),
            };
        }
    }
    Ok(of_row)
}

/// Whether rows that agree in `a` agree in `b`.
fn determines<A: Hash + Eq, B: Eq>(a: &[A], b: &[B]) -> bool {
    let mut images = HashMap::default();
    a.iter().zip(b).all(|(a, b)| *images.entry(a).or_insert(b) == b)
}
