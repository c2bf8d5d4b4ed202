//! A compiled model bound to its tables, so that any of its expressions can be evaluated.

use std::sync::Arc;

use adsl_core::ir::{DataId, Node};
use adsl_core::model::Model;
use adsl_core::star::TableId;
use adsl_core::train::State;
use foldhash::HashMap;

use crate::dataset::Dataset;
use crate::star_scan::{Evaluated, Evaluator, Inputs, StarScan};

pub struct BoundModel {
    pub dataset: Arc<Dataset>,
    pub model: Model,
    /// The columns that are worked out from whole tables, as far as they have been.
    pub(crate) derived: HashMap<DataId, Vec<f64>>,
}

impl BoundModel {
    /// One visit for each combination of rows of `root`.
    pub fn star_scan(&self, root: Vec<TableId>) -> StarScan<'_> {
        StarScan::new(&self.model.star, &self.dataset.tables, &self.dataset.lists, root)
    }

    pub fn observations(&self) -> StarScan<'_> {
        StarScan::of_observations(&self.model.star, &self.dataset.tables, &self.dataset.lists)
    }

    /// The star scan that computes `nodes` once for each row of `table`.
    pub fn star_scan_for(&self, table: Option<TableId>, nodes: &[Node]) -> StarScan<'_> {
        let root = self.model.root(table, nodes);
        self.star_scan(root.expect("the model's check refuses a column that differs by observation"))
    }

    pub fn inputs<'a>(&'a self, state: &'a State) -> Inputs<'a> {
        Inputs { model: &self.model, derived: &self.derived, state }
    }

    /// Evaluates `nodes` on the rows of `table` that each observation loads, and hands over the pieces in key order.
    pub fn evaluate(&self, table: Option<TableId>, nodes: &[Node], state: &State, take: impl FnMut(Evaluated)) {
        Evaluator::new(&self.observations(), self.inputs(state), nodes).for_each_piece(table, take);
    }

    /// As [`Self::evaluate`], for nodes that read no parameter.
    pub fn evaluate_data(&self, table: Option<TableId>, nodes: &[Node], take: impl FnMut(Evaluated)) {
        self.evaluate(table, nodes, &State::default(), take);
    }

    pub fn rows(&self, table: Option<TableId>) -> usize {
        table.map_or(1, |table| self.dataset.tables.rows(table))
    }

    pub fn table_name(&self, table: TableId) -> &str {
        &self.model.star.catalog()[table].name
    }

    /// ` in table Sales for 3 rows (…)`, or nothing for the one row of no table. `None` if there are no rows.
    pub fn show_rows(&self, table: Option<TableId>, rows: impl IntoIterator<Item = u32>) -> Option<String> {
        let Some(table) = table else { return rows.into_iter().next().map(|_| String::new()) };
        Some(format!(" in table {} for {}", self.table_name(table), self.dataset.tables.show_rows(table, rows)?))
    }
}
