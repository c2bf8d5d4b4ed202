//! An earlier fit's parameters, matched with today's tables and model.

use std::collections::BTreeMap;

use adsl_core::ir::ParameterId;
use adsl_core::settings::Optimizer;
use adsl_planner::error::{Context, Error, Result};
use arrow::array::{Array, Float64Array, RecordBatch};
use fixedbitset::FixedBitSet;
use serde::Serialize;

use super::matching::Matched;
use super::tables::{Parameters, is_error_column};
use crate::evaluate::ParameterTable;

pub struct PreviousRun {
    /// The stored run, if it is one.
    pub run: Option<String>,
    /// What it is called in messages.
    pub(crate) source: String,
    /// One for each of today's parameter tables.
    pub tables: Vec<PreviousTable>,
    /// The stored parameters that today's model lacks, or keys otherwise.
    pub dropped: Vec<String>,
}

pub struct PreviousTable {
    pub table: ParameterTable,
    pub keys: RecordBatch,
    pub parameters: Option<Matched>,
    /// The optimiser's state, and the keys that the earlier fit itself lacked.
    pub state: Option<Matched>,
}

/// How a table's keys differ from the earlier fit's.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct KeyChanges {
    pub new: usize,
    /// Absent from the earlier fit, but remembered from an earlier one.
    pub returned: usize,
    pub missing: usize,
}

/// The columns of a state table that hold a parameter's optimiser state, by their place in a `Row`.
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

/// The column of a state table that is 1 where no fit has trained a parameter's row. Without it, all are trained.
pub(super) fn untrained_column(parameter: &str) -> String {
    format!("{parameter}.untrained")
}

impl PreviousRun {
    /// `keys` has today's key columns of each of `tables`.
    pub(crate) fn new(previous: &Parameters, tables: &[ParameterTable], keys: &[RecordBatch]) -> Result<Self> {
        let source = previous.source();
        let match_table = |(table, keys): (&ParameterTable, &RecordBatch)| {
            let matched = |stored: &BTreeMap<String, RecordBatch>| {
                let matched = stored.get(&table.name).map_or(Ok(None), |rows| Matched::new(rows, keys));
                matched.or_fault(format_args!("cannot match the keys of `{}` with those of {source}", table.name))
            };
            let (parameters, state) = (matched(&previous.values)?, matched(&previous.state)?);
            if previous.are_given && previous.values.contains_key(&table.name) {
                check_given(&table.name, keys, parameters.as_ref())?;
            }
            Ok(PreviousTable { table: table.clone(), keys: keys.clone(), parameters, state })
        };
        let tables: Vec<PreviousTable> = tables.iter().zip(keys).map(match_table).collect::<Result<_>>()?;

        let mut dropped = Vec::new();
        for (name, rows) in previous.tables() {
            let today = tables.iter().find(|today| today.table.name == name && today.parameters.is_some());
            let is_kept = |column: &str| today.is_some_and(|today| today.has_column(column));
            let values = rows.schema_ref().fields().iter().filter(|field| field.data_type().is_floating());
            let values = values.filter(|field| !is_error_column(rows, field.name()));
            let prefix = if name == ParameterTable::SCALAR { String::new() } else { format!("{name}.") };
            dropped
                .extend(values.filter(|field| !is_kept(field.name())).map(|field| format!("{prefix}{}", field.name())));
        }
        Ok(Self { run: previous.run.clone(), source, tables, dropped })
    }

    /// The names of today's parameters: those that the earlier fit has, and the others.
    pub fn kept_and_new(&self) -> (Vec<String>, Vec<String>) {
        let (mut kept, mut new) = (Vec::new(), Vec::new());
        for matched in &self.tables {
            for (id, name) in &matched.table.parameters {
                let names = if matched.values(name).is_some() { &mut kept } else { &mut new };
                names.extend(matched.table.qualified(*id));
            }
        }
        (kept, new)
    }

    pub fn key_changes(&self) -> Result<BTreeMap<String, KeyChanges>> {
        let mut changes = BTreeMap::new();
        for matched in self.tables.iter().filter(|matched| matched.keys.num_columns() > 0) {
            let Some(parameters) = &matched.parameters else { continue };
            let new = matched.new_rows().count();
            let unmatched = (0..matched.keys.num_rows()).filter(|&row| !parameters.has_row(row)).count();
            let missing = parameters.absent().or_fault("cannot list the missing keys")?.num_rows();
            changes.insert(matched.table.name.clone(), KeyChanges { new, returned: unmatched - new, missing });
        }
        Ok(changes)
    }

    /// A message for each table that has keys of which the earlier fit knows nothing.
    pub(crate) fn new_keys(&self) -> Result<Vec<String>> {
        let message = |(table, KeyChanges { new, .. })| {
            (new > 0)
                .then(|| format!("keys of `{table}` that are new since {}, and take start values: {new}", self.source))
        };
        Ok(self.key_changes()?.into_iter().filter_map(message).collect())
    }

    /// Those of a parameter's rows that have a value from training, and not a start value.
    pub(crate) fn trained_rows(&self, id: ParameterId) -> FixedBitSet {
        let mut trained = FixedBitSet::new();
        for matched in &self.tables {
            for (_, name) in matched.table.parameters.iter().filter(|(own, _)| *own == id) {
                let remembered = |column: &str| matched.state.as_ref()?.column(column);
                let (stored, marks) = ([remembered(name), matched.values(name)], remembered(&untrained_column(name)));
                let is_marked =
                    |row| marks.as_ref().is_some_and(|marks| marks.is_valid(row) && marks.value(row) != 0.0);
                let is_trained = |&row: &usize| stored.iter().flatten().any(|it| it.is_valid(row)) && !is_marked(row);
                trained.extend((0..matched.keys.num_rows()).filter(is_trained));
            }
        }
        trained
    }

    /// The fields of a parameter's rows as the earlier fit left them. A row that it lacks is fresh from `start`.
    pub(crate) fn fields(&self, id: ParameterId, start: &[f64], optimizer: Optimizer) -> [Vec<f64>; 4] {
        let mut fields: [Vec<f64>; 4] =
            std::array::from_fn(|field| if field == 0 { start.to_vec() } else { vec![0.0; start.len()] });
        for matched in &self.tables {
            for (_, name) in matched.table.parameters.iter().filter(|(own, _)| *own == id) {
                let remembered = |column: &str| matched.state.as_ref()?.column(column);
                let values = [(0, remembered(name)), (0, matched.values(name))];
                let moments = optimizer_columns(name, optimizer).map(|(place, column)| (place, remembered(&column)));
                for (place, stored) in values.into_iter().chain(moments) {
                    let pairs = fields[place].iter_mut().zip(stored.iter().flatten());
                    pairs.for_each(|(own, stored)| *own = stored.unwrap_or(*own));
                }
            }
        }
        fields
    }
}

/// What a fit gave may be keyed otherwise, as its model was another. In what a program put together, that is a mistake.
fn check_given(table: &str, keys: &RecordBatch, matched: Option<&Matched>) -> Result<()> {
    let names = Vec::from_iter(keys.schema_ref().fields().iter().map(|key| key.name().as_str())).join(", ");
    let fault = match matched {
        Some(matched) if !matched.is_ambiguous => return Ok(()),
        Some(_) => "have several rows for one key; keep one of them".to_owned(),
        None if names.is_empty() => "must have one row, and only floating-point columns".to_owned(),
        None => format!("must have the key ({names}), and beside it only floating-point columns"),
    };
    Err(Error::Invalid(format!("the parameters of `{table}` {fault}")))
}

impl PreviousTable {
    fn has_column(&self, name: &str) -> bool {
        self.keys.column_by_name(name).is_some() || self.table.parameters.iter().any(|(_, own)| own == name)
    }

    /// A parameter's values in the earlier fit, with nulls for the keys that it lacks.
    pub fn values(&self, parameter: &str) -> Option<Float64Array> {
        self.parameters.as_ref()?.column(parameter)
    }

    /// Today's rows that the earlier fit knows nothing of.
    pub fn new_rows(&self) -> impl Iterator<Item = usize> {
        let stored = [&self.parameters, &self.state];
        (0..self.keys.num_rows()).filter(move |&row| !stored.into_iter().flatten().any(|rows| rows.has_row(row)))
    }
}
