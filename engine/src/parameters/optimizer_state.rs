//! What the next warm start needs: the optimiser's state, and the rows of keys that are absent today.

use std::sync::Arc;

use adsl_core::train::Plan;
use arrow::array::{ArrayRef, Float32Array, RecordBatch, new_null_array};
use arrow::compute::{cast, concat};
use arrow::error::ArrowError;

use super::ParameterRows;
use super::matching::comparable;
use super::previous::{PreviousTable, optimizer_columns, untrained_column};
use crate::evaluate::ParameterTable;

/// `untrained` has the rows of each parameter that no fit has trained. `warm` is what the fit started from.
pub fn state_table(
    table: &ParameterTable,
    keys: &RecordBatch,
    state: &[ParameterRows],
    untrained: &[&[u32]],
    plan: &Plan,
    warm: Option<&PreviousTable>,
) -> Result<RecordBatch, ArrowError> {
    let mut values = Vec::new();
    for (id, name) in &table.parameters {
        let columns = [(0, name.clone())].into_iter().chain(optimizer_columns(name, plan.optimizer));
        values.extend(columns.map(|(field, name)| (name, state[id.index()].column(field))));
        let (marker, rows) = (untrained_column(name), untrained[id.index()]);
        if !rows.is_empty() || warm.and_then(|warm| warm.state.as_ref()).is_some_and(|state| state.has_column(&marker))
        {
            let mut marks = vec![0.0; keys.num_rows()];
            rows.iter().for_each(|&row| marks[row as usize] = 1.0);
            values.push((marker, Arc::new(Float32Array::from(marks))));
        }
    }
    with_absent_keys(keys, values, warm)
}

fn with_absent_keys(
    keys: &RecordBatch,
    mut values: Vec<(String, ArrayRef)>,
    previous: Option<&PreviousTable>,
) -> Result<RecordBatch, ArrowError> {
    let names = keys.schema_ref().fields().iter().map(|field| field.name().clone());
    let mut keys: Vec<(String, ArrayRef)> = names.zip(keys.columns().iter().cloned()).collect();
    let stored = previous.and_then(|previous| previous.state.as_ref().or(previous.parameters.as_ref()));
    if let Some(absent) = stored.map(|stored| stored.absent()).transpose()?.filter(|absent| absent.num_rows() > 0) {
        for (name, key) in &mut keys {
            let (today, earlier) = comparable(key, &absent[name.as_str()])?;
            *key = concat(&[&today, &earlier])?;
        }
        for (name, value) in &mut values {
            let unknown = || Ok(new_null_array(value.data_type(), absent.num_rows()));
            let earlier = absent.column_by_name(name).map_or_else(unknown, |stored| cast(stored, value.data_type()))?;
            *value = concat(&[&*value, &earlier])?;
        }
    }
    RecordBatch::try_from_iter_with_nullable(keys.into_iter().chain(values).map(|(name, column)| (name, column, true)))
}
