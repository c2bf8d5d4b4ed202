//! A compiled model bound to its tables, so that any of its expressions can be evaluated, piece by piece.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::ir::{DataId, Node};
use adsl_core::model::Model;
use adsl_core::numbers::Numbers;
use adsl_core::star::TableId;
use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dataset::Dataset;
use crate::error::Result;
use crate::load::piece_count;
pub use crate::load::piece_range;
use crate::memory::Pinned;
use crate::offenders::{Example, Offenders};
use crate::star_scan::{Evaluated, Evaluator, Inputs, StarScan, State};

pub struct BoundModel {
    pub dataset: Arc<Dataset>,
    pub model: Model,
    /// The columns that are worked out from whole tables, as far as they have been. Every process has them.
    pub(crate) derived: HashMap<DataId, Numbers>,
    pub(crate) memory: Vec<Pinned>,
}

/// The visits of a star scan that one thread takes: those of one partition, or a range of rows of whole tables.
///
/// Pieces are in key order, and depend on the data alone.
pub struct Piece<'a> {
    pub number: usize,
    pub scan: &'a StarScan<'a>,
    pub visits: Range<u32>,
}

impl BoundModel {
    /// A scan of the whole tables. If its root has facts, it knows their sizes, and cannot be evaluated.
    pub fn star_scan(&self, root: Vec<TableId>) -> StarScan<'_> {
        StarScan::new(&self.model.star, &self.dataset.whole, &self.dataset.lists, root)
    }

    /// The root of the scan that visits the observations.
    pub fn observations(&self) -> Vec<TableId> {
        self.model.star.catalog().leaves(self.model.star.observed)
    }

    /// The root of the scan that computes `nodes` once for each row of `table`.
    pub fn root_for(&self, table: Option<TableId>, nodes: &[Node]) -> Vec<TableId> {
        self.model.root(table, nodes).expect("the model's check refuses a column that differs by observation")
    }

    pub fn inputs<'a>(&'a self, state: &'a State) -> Inputs<'a> {
        Inputs { model: &self.model, derived: &self.derived, state, kernel_bytes: self.dataset.budget.kernel_bytes() }
    }

    pub fn pieces(&self, root: &[TableId]) -> usize {
        let Dataset { whole, division, partitions, .. } = &*self.dataset;
        if division.divides(root) {
            return partitions.len();
        }
        let is_below =
            |&table: &TableId| !division.divides(&[table]) && whole.relations.routes_from(table).reaches_all(root);
        let visits = whole.combinations(root);
        if matches!(*root, [table] if division.may_separate(table, visits)) {
            // Each process has fetched the rows of these very pieces, and a visit loads none of the tables below.
            return piece_count(visits);
        }
        piece_count(whole.loaded().filter(is_below).map(|table| whole.rows(table)).fold(visits, usize::max)).min(visits)
    }

    /// Whether this process is the one to work on a piece.
    pub fn has_piece(&self, root: &[TableId], number: usize) -> bool {
        let Dataset { peers, division, partitions, .. } = &*self.dataset;
        peers.rank() == if division.divides(root) { partitions[number].owner } else { peers.turn(number) }
    }

    pub fn own_pieces(&self, root: &[TableId]) -> Vec<usize> {
        (0..self.pieces(root)).filter(|&number| self.has_piece(root, number)).collect()
    }

    pub fn with_piece<T>(&self, root: &[TableId], number: usize, work: impl FnOnce(&Piece) -> Result<T>) -> Result<T> {
        if self.dataset.division.divides(root) {
            return self.dataset.with_partition(number, |tables, lists| {
                let scan = StarScan::new(&self.model.star, tables, lists, root.to_vec());
                work(&Piece { number, scan: &scan, visits: 0..scan.visits() as u32 })
            });
        }
        let (scan, pieces) = (self.star_scan(root.to_vec()), self.pieces(root));
        work(&Piece { number, scan: &scan, visits: piece_range(scan.visits(), pieces, number) })
    }

    /// What `work` makes of some of this process's pieces.
    pub fn map_pieces<T: Send>(
        &self,
        root: &[TableId],
        numbers: Vec<usize>,
        work: impl Fn(&Piece) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.dataset.peers.map(numbers, self.dataset.budget.threads(), |number| self.with_piece(root, number, &work))
    }

    /// What `work` makes of every piece, in order, in all processes.
    pub fn gather_pieces<T: Send + Serialize + DeserializeOwned>(
        &self,
        root: &[TableId],
        work: impl Fn(&Piece) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let own = self.map_pieces(root, self.own_pieces(root), |piece| Ok((piece.number, work(piece)?)))?;
        self.dataset.peers.gather_in_order(own)
    }

    /// Evaluates `nodes` on the rows of `table` that a piece's visits load, and hands them over a few at a time.
    pub fn evaluate(
        &self,
        piece: &Piece,
        table: Option<TableId>,
        nodes: &[Node],
        state: &State,
        take: impl FnMut(Evaluated),
    ) {
        Evaluator::new(piece.scan, self.inputs(state), nodes).in_turn(table, piece.visits.clone()).for_each(take);
    }

    /// Of the whole table.
    pub fn rows(&self, table: Option<TableId>) -> usize {
        table.map_or(1, |table| self.dataset.whole.rows(table))
    }

    pub fn table_name(&self, table: TableId) -> &str {
        &self.model.star.catalog()[table].name
    }

    /// ` in table Sales for 3 rows (…)`, or nothing for the one row of no table. `None` if there are no rows.
    pub fn show_rows(&self, table: Option<TableId>, rows: &Offenders<Example>) -> Option<String> {
        let shown = rows.describe("row")?;
        Some(table.map_or(String::new(), |table| format!(" in table {} for {shown}", self.table_name(table))))
    }
}

impl Piece<'_> {
    /// Some rows of a table, as this piece numbers them.
    pub fn examples(&self, table: Option<TableId>, rows: impl IntoIterator<Item = u32>) -> Offenders<Example> {
        let rows = Offenders::of(rows);
        table.map_or_else(
            || rows.map(|_| String::new().into()),
            |table| self.scan.tables.examples(self.number, table, &rows),
        )
    }

    /// Turns rows as this piece numbers them into those of the whole table.
    pub fn make_whole(&self, table: Option<TableId>, rows: &mut [u32]) {
        let tables = self.scan.tables;
        tables.make_whole(&table.map(|table| tables.catalog().leaves(table)).unwrap_or_default(), rows);
    }
}
