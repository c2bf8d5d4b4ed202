//! The rows that a model reads, in key order, with every relation turned into row numbers.
//!
//! Invariants:
//! - Row r of a table is its r-th key. Row `a × rows(right) + b` of a cross pairs rows a and b of its sides.
//! - Every loaded relation is a total join, and all paths between two loaded tables agree.
//! - No loaded table is empty, and every loaded number is finite.

mod catalog;
mod chunks;
mod column;
mod cross;
mod digest;
mod external;
mod grid;
mod integers;
mod joins;
mod key;
mod load;
mod offenders;
mod partition;
mod spilled;
mod values;

use std::sync::Arc;

use adsl_core::numbers::{Number, Numbers};
use adsl_core::star::{Catalog, Relations, Route, Routes, TableId};
use adsl_core::with_numbers;
use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::util::display::array_value_to_string;
use foldhash::HashMap;

pub(crate) use self::catalog::catalog;
pub use self::column::Column;
pub(crate) use self::integers::{IntegerIndex, MISSING};
use self::key::KeyIndex;
pub(crate) use self::offenders::Offenders;
pub use self::offenders::plural;
pub(crate) use self::values::gather;
use crate::memory::Reservation;

pub struct Tables {
    relations: Relations,
    tables: HashMap<TableId, Table>,
    /// By `(coarse, fine)`: the row of `coarse` that each row of `fine` refers to.
    links: HashMap<(TableId, TableId), Numbers>,
    reservation: Reservation,
}

struct Table {
    rows: usize,
    identity: Identity,
    columns: HashMap<String, Column>,
}

/// What tells a table's rows apart.
enum Identity {
    Key(Arc<KeyIndex>),
    /// A table without a key carries all its columns.
    Columns(Vec<(String, ArrayRef)>),
    Sides([TableId; 2]),
}

impl Tables {
    pub fn catalog(&self) -> &Catalog {
        &self.relations.catalog
    }

    pub fn is_loaded(&self, table: TableId) -> bool {
        self.tables.contains_key(&table)
    }

    pub fn rows(&self, table: TableId) -> usize {
        self.tables[&table].rows
    }

    /// The number of combinations of rows of some tables.
    pub fn combinations(&self, tables: &[TableId]) -> usize {
        tables.iter().map(|&table| self.rows(table)).product()
    }

    pub fn column(&self, table: TableId, name: &str) -> Option<&Column> {
        self.tables.get(&table)?.columns.get(name)
    }

    /// Charges the columns and the relations to the budget.
    fn count_memory(&self) {
        let columns = self.tables.values().flat_map(|table| table.columns.values()).map(Column::bytes_in_memory);
        self.reservation.resize(columns.chain(self.links.values().map(|link| link.bytes().len())).sum());
    }

    /// Leaves the whole budget to SQL that has no other way to run. The tables cannot give way, so counting them would
    /// only make it fail.
    fn yield_memory(&self) {
        self.reservation.resize(0);
    }

    /// Each table's rows in some `combinations` of them, where the last table varies fastest.
    pub fn split(&self, tables: &[TableId], combinations: &[u32]) -> Vec<(TableId, Vec<u32>)> {
        let digits = |(place, &table): (usize, &TableId)| {
            let (stride, rows) = (self.combinations(&tables[place + 1..]) as u32, self.rows(table) as u32);
            let digit = |&combination: &u32| combination / stride % rows;
            (table, if tables.len() == 1 { combinations.to_vec() } else { combinations.iter().map(digit).collect() })
        };
        tables.iter().enumerate().map(digits).collect()
    }

    /// Follows `routes` from the rows of the `given` tables to those of `table`.
    pub fn follow(&self, routes: &Routes, given: &[(TableId, Vec<u32>)], table: TableId) -> Vec<u32> {
        match routes.get(table).expect("the model's check found a route") {
            Route::Given => {
                given.iter().find(|(known, _)| *known == table).map(|(_, rows)| rows.clone()).unwrap_or_default()
            }
            Route::Follow(relation) => {
                let fine = self.relations[relation].fine;
                self.referred(table, fine, self.follow(routes, given, fine))
            }
            Route::Pair => self.combine(routes, given, self.catalog()[table].cross.as_ref().map_or(&[], |sides| sides)),
            Route::Side(cross) => {
                let sides = self.catalog()[cross].cross.as_ref().map_or(&[][..], |sides| sides);
                let mut split = self.split(sides, &self.follow(routes, given, cross));
                split.swap_remove(usize::from(sides[1] == table)).1
            }
        }
    }

    /// The inverse of [`Self::split`], for one or more `tables` that `routes` reach.
    pub fn combine(&self, routes: &Routes, given: &[(TableId, Vec<u32>)], tables: &[TableId]) -> Vec<u32> {
        let mut combinations = self.follow(routes, given, tables[0]);
        for &table in &tables[1..] {
            let (rows, count) = (self.follow(routes, given, table), self.rows(table) as u32);
            combinations.iter_mut().zip(rows).for_each(|(combination, row)| *combination = *combination * count + row);
        }
        combinations
    }

    fn referred(&self, coarse: TableId, fine: TableId, mut rows: Vec<u32>) -> Vec<u32> {
        with_numbers!(&self.links[&(coarse, fine)], |link| {
            rows.iter_mut().for_each(|row| *row = link[*row as usize].integer() as u32);
        });
        rows
    }

    /// The named columns that identify some rows.
    pub fn keys(&self, table: TableId, rows: &[u32]) -> Vec<(String, ArrayRef)> {
        match &self.tables[&table].identity {
            Identity::Key(index) => self.catalog()[table].key.iter().cloned().zip(index.keys(rows)).collect(),
            Identity::Sides(sides) => {
                self.split(sides, rows).iter().flat_map(|(side, rows)| self.keys(*side, rows)).collect()
            }
            Identity::Columns(columns) => {
                let rows = UInt32Array::from(rows.to_vec());
                let select = |column| take(column, &rows, None).expect("the rows are the table's");
                columns.iter().map(|(name, column)| (name.clone(), select(column.as_ref()))).collect()
            }
        }
    }

    /// A row as a person would look for it: `store = 3, week = 7`.
    pub fn show_row(&self, table: TableId, row: u32) -> String {
        let show = |(name, key): &(String, ArrayRef)| {
            format!("{name} = {}", array_value_to_string(key, 0).unwrap_or_default())
        };
        self.keys(table, &[row]).iter().map(show).collect::<Vec<_>>().join(", ")
    }

    /// `3 rows (id = 1; id = 5; id = 6)`, or `None` if there are none.
    pub fn show_rows(&self, table: TableId, rows: impl IntoIterator<Item = u32>) -> Option<String> {
        self.show_offenders(table, &Offenders::of(rows))
    }

    fn show_offenders(&self, table: TableId, rows: &Offenders<u32>) -> Option<String> {
        rows.describe("row", |&row| self.show_row(table, row))
    }
}
