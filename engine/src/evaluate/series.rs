//! Groups the target's rows into series: those that differ only in time. A series may span partitions.

use adsl_core::ir::Node;
use adsl_core::star::{ColumnType, TableId};
use adsl_planner::bound::{BoundModel, Piece};
use adsl_planner::dataset::columns_read;
use adsl_planner::error::Result;
use adsl_planner::keys::{KeyCodec, hash};
use adsl_planner::star_scan::Evaluator;
use adsl_planner::tables::Tables;
use arrow::array::{Array, ArrayRef, BinaryArray};
use arrow::util::display::array_value_to_string;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(super) struct Series {
    table: TableId,
    /// Those that tell series apart.
    columns: Vec<String>,
}

impl Series {
    pub fn new(bound: &BoundModel, table: TableId, clock: Node) -> Result<Self> {
        let (mut columns, read) = (identifying_columns(bound, table), columns_read(&bound.model, Some(clock), None));
        let all = columns.len();
        columns.retain(|column| read.iter().all(|(_, name)| name != column));
        if columns.len() == all {
            // The clock names no key, so the rows must show which keys are times: a day fixes its week, and a week
            // its year. A key of one column fixes everything.
            for column in
                std::mem::take(&mut columns).into_iter().filter(|_| bound.model.star.catalog().key(table).len() != 1)
            {
                let alone = Self { table, columns: vec![column] };
                if !alone.is_time(bound, clock)? {
                    columns.extend(alone.columns);
                }
            }
        }
        Ok(Self { table, columns })
    }

    fn key_columns(&self, tables: &Tables, rows: &[u32]) -> Vec<(String, ArrayRef)> {
        tables.keys(self.table, rows).into_iter().filter(|(name, _)| self.columns.contains(name)).collect()
    }

    /// The series of each row, as bytes that are the same in all processes and all fits of a run.
    pub fn of_rows(&self, tables: &Tables, rows: &[u32]) -> Result<BinaryArray> {
        let (kinds, columns): (Vec<_>, Vec<_>) =
            self.key_columns(tables, rows).into_iter().map(|(_, column)| (column.data_type().clone(), column)).unzip();
        if columns.is_empty() {
            return Ok(BinaryArray::from_iter_values(rows.iter().map(|_| [])));
        }
        Ok(KeyCodec::of_columns(&kinds)?.encode(&columns)?.into_bytes())
    }

    /// The series of a row, as in `store = 3, item = tea`.
    pub fn show(&self, tables: &Tables, row: u32) -> String {
        let show = |(name, key): (String, ArrayRef)| {
            format!("{name} = {}", array_value_to_string(&key, 0).unwrap_or_default())
        };
        self.key_columns(tables, &[row]).into_iter().map(show).collect::<Vec<_>>().join(", ")
    }

    /// Whether the series fixes the clock, or the clock the series.
    fn is_time(&self, bound: &BoundModel, clock: Node) -> Result<bool> {
        let pair = |piece: &Piece| {
            let mut ways = [Function::new(), Function::new()];
            let evaluator = Evaluator::new(piece.scan, bound.inputs(&[]), std::slice::from_ref(&clock));
            for evaluated in evaluator.in_turn(Some(self.table), piece.visits.clone()) {
                let series = self.of_rows(piece.scan.tables, &evaluated.rows)?;
                for (row, time) in evaluated.columns[0].iter().enumerate() {
                    let (series, time) = (hash(series.value(row)), time.to_bits());
                    ways[0].add(series, time);
                    ways[1].add(time, series);
                }
            }
            Ok(ways)
        };
        let pieces = bound.gather_pieces(&bound.observations(), pair)?;
        Ok((0..2).any(|way| Function::holds_over(pieces.iter().map(|ways| &ways[way]))))
    }
}

/// The pairs so far, as long as those that agree in the first agree in the second.
#[derive(Serialize, Deserialize)]
struct Function(Option<HashMap<u64, u64>>);

impl Function {
    fn new() -> Self {
        Self(Some(HashMap::default()))
    }

    fn add(&mut self, from: u64, to: u64) {
        self.0.take_if(|images| *images.entry(from).or_insert(to) != to);
    }

    fn holds_over<'a>(mut parts: impl Iterator<Item = &'a Self>) -> bool {
        let mut all = Self::new();
        parts.all(|part| {
            part.0.iter().flatten().for_each(|(&from, &to)| all.add(from, to));
            part.0.is_some() && all.0.is_some()
        })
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
