//! What a stored run hands down to today's tables and model.

use std::collections::BTreeMap;

use adsl_core::settings::Optimizer;
use adsl_core::train::State;
use adsl_planner::error::{Context, Result};
use adsl_planner::fit::ParameterTable;
use arrow::array::{Float64Array, RecordBatch};
use serde::Serialize;

use super::matching::Matched;
use crate::store::{Kind, Store};

pub(crate) struct Inheritance {
    pub run: String,
    /// One for each of today's parameter tables.
    pub tables: Vec<Inherited>,
    /// The stored parameters that today's model lacks, or keys otherwise.
    pub dropped: Vec<String>,
}

pub(crate) struct Inherited {
    pub table: ParameterTable,
    pub keys: RecordBatch,
    pub parameters: Option<Matched>,
    /// The optimiser's state, and the keys that the stored run itself lacked.
    pub state: Option<Matched>,
}

/// How a table's keys differ from the stored run's.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct KeyChanges {
    pub new: usize,
    /// Absent from the stored run, but remembered from an earlier one.
    pub returned: usize,
    pub missing: usize,
}

/// The columns of a state table that hold a parameter's optimiser state, by their place in `Cells::columns`.
pub(super) fn optimizer_columns(parameter: &str, optimizer: Optimizer) -> impl Iterator<Item = (usize, String)> {
    let all = [(1, "momentum"), (2, "variance"), (3, "steps")];
    let used = match optimizer {
        Optimizer::Sgd => 0..0,
        Optimizer::Momentum => 0..1,
        Optimizer::Adagrad => 1..2,
        Optimizer::Adam => 0..3,
    };
    // The name keeps one optimiser from taking over another's state.
    let optimizer = format!("{optimizer:?}").to_lowercase();
    used.map(move |place| (all[place].0, format!("{parameter}.{optimizer}.{}", all[place].1)))
}

/// The key columns of a table that ends in its parameters.
pub(crate) fn keys_of(table: &ParameterTable, rows: &RecordBatch) -> RecordBatch {
    rows.project(&Vec::from_iter(0..rows.num_columns() - table.parameters.len())).expect("the columns exist")
}

impl Inheritance {
    /// `starts` has the keys and start values of each of `tables`.
    pub async fn read(
        store: &Store,
        run: &str,
        tables: &[ParameterTable],
        starts: &[RecordBatch],
        with_state: bool,
    ) -> Result<Self> {
        let mut stored = BTreeMap::<String, RecordBatch>::new();
        for name in store.tables(run, Kind::Parameters).await? {
            if let Some(rows) = store.read_table(run, Kind::Parameters, &name).await? {
                stored.insert(name, rows);
            }
        }
        let mut inherited = Vec::new();
        for (table, start) in tables.iter().zip(starts) {
            let keys = keys_of(table, start);
            let state = if with_state { store.read_table(run, Kind::State, &table.name).await? } else { None };
            let matched = |rows: Option<&RecordBatch>| {
                let matched = rows.map_or(Ok(None), |rows| Matched::new(rows, &keys));
                matched.or_fault(format_args!("cannot match the keys of `{}` with those of run {run}", table.name))
            };
            let (parameters, state) = (matched(stored.get(&table.name))?, matched(state.as_ref())?);
            inherited.push(Inherited { table: table.clone(), keys, parameters, state });
        }

        let mut dropped = Vec::new();
        for (name, rows) in &stored {
            let today = inherited.iter().find(|today| today.table.name == *name && today.parameters.is_some());
            let start = tables.iter().zip(starts).find(|(table, _)| table.name == *name).map(|(_, start)| start);
            let is_kept = |column: &str| today.and(start).is_some_and(|start| start.column_by_name(column).is_some());
            let values = rows.schema_ref().fields().iter().filter(|field| field.data_type().is_floating());
            let prefix = if name == ParameterTable::SCALAR { String::new() } else { format!("{name}.") };
            dropped
                .extend(values.filter(|field| !is_kept(field.name())).map(|field| format!("{prefix}{}", field.name())));
        }
        Ok(Self { run: run.to_owned(), tables: inherited, dropped })
    }

    /// The names of today's parameters: those that the stored run has, and the others.
    pub fn kept_and_new(&self) -> (Vec<String>, Vec<String>) {
        let (mut kept, mut new) = (Vec::new(), Vec::new());
        for inherited in &self.tables {
            for (id, name) in &inherited.table.parameters {
                let names = if inherited.previous(name).is_some() { &mut kept } else { &mut new };
                names.extend(inherited.table.qualified(*id));
            }
        }
        (kept, new)
    }

    pub fn key_changes(&self) -> Result<BTreeMap<String, KeyChanges>> {
        let mut changes = BTreeMap::new();
        for inherited in self.tables.iter().filter(|inherited| inherited.keys.num_columns() > 0) {
            let Some(parameters) = &inherited.parameters else { continue };
            let new = inherited.new_rows().count();
            let unmatched = (0..inherited.keys.num_rows()).filter(|&row| !parameters.has_row(row)).count();
            let missing = parameters.absent().or_fault("cannot list the missing keys")?.num_rows();
            changes.insert(inherited.table.name.clone(), KeyChanges { new, returned: unmatched - new, missing });
        }
        Ok(changes)
    }

    /// Overwrites the rows of `state` that the stored run knows.
    pub fn hand_down(&self, state: &mut State, optimizer: Optimizer) {
        for inherited in &self.tables {
            for (id, name) in &inherited.table.parameters {
                let remembered = |column: &str| inherited.state.as_ref()?.column(column);
                let values = [(0, remembered(name)), (0, inherited.previous(name))];
                let moments = optimizer_columns(name, optimizer).map(|(place, column)| (place, remembered(&column)));
                let columns = state.parameters[id.index()].columns_mut();
                for (place, stored) in values.into_iter().chain(moments) {
                    let cells = columns[place].iter_mut().zip(stored.iter().flatten());
                    cells.for_each(|(cell, stored)| *cell = stored.unwrap_or(*cell));
                }
            }
        }
    }
}

impl Inherited {
    /// A parameter's values in the stored run, with nulls for the keys that it lacks.
    pub fn previous(&self, parameter: &str) -> Option<Float64Array> {
        self.parameters.as_ref()?.column(parameter)
    }

    /// Today's rows of which the store has no memory.
    pub fn new_rows(&self) -> impl Iterator<Item = usize> {
        let layers = [&self.parameters, &self.state];
        (0..self.keys.num_rows()).filter(move |&row| !layers.into_iter().flatten().any(|layer| layer.has_row(row)))
    }
}
