//! Writes what the next warm start needs: the optimiser's state, and the rows of keys that are absent today.

use std::sync::Arc;

use adsl_core::settings::Precision;
use adsl_planner::error::{Context, Result};
use arrow::array::{ArrayRef, Float32Array, Float64Array, RecordBatch, new_null_array};
use arrow::compute::{cast, concat};
use arrow::error::ArrowError;

use super::inheritance::{Inherited, keys_of, optimizer_columns};
use super::matching::comparable;
use super::{Fitting, Inheritance};
use crate::store::{Draft, Kind};

/// `warm` is what the fit started from.
pub(super) async fn write(draft: &Draft<'_>, fitting: &Fitting<'_>, warm: Option<&Inheritance>) -> Result<()> {
    let plan = fitting.summary.plan;
    let floats = |cells: &[f64]| -> ArrayRef {
        match plan.precision {
            Precision::F32 => Arc::new(Float32Array::from_iter_values(cells.iter().map(|&cell| cell as f32))),
            Precision::F64 => Arc::new(Float64Array::from(cells.to_vec())),
        }
    };
    for (place, (table, start)) in fitting.summary.parameter_tables.iter().zip(&fitting.start_tables).enumerate() {
        let mut values = Vec::new();
        for (id, name) in &table.parameters {
            let cells = fitting.descent.state.parameters[id.index()].columns();
            let columns = [(0, name.clone())].into_iter().chain(optimizer_columns(name, plan.optimizer));
            values.extend(columns.map(|(field, name)| (name, floats(cells[field]))));
        }
        let rows = assemble(&keys_of(table, start), values, warm.map(|warm| &warm.tables[place]));
        let rows = rows.or_fault("cannot assemble the optimiser's state")?;
        let mut writer = draft.table(Kind::State, &table.name, rows.schema()).await?;
        writer.write(&rows).await?;
        writer.finish().await?;
    }
    Ok(())
}

fn assemble(
    keys: &RecordBatch,
    mut values: Vec<(String, ArrayRef)>,
    inherited: Option<&Inherited>,
) -> Result<RecordBatch, ArrowError> {
    let names = keys.schema_ref().fields().iter().map(|field| field.name().clone());
    let mut keys: Vec<(String, ArrayRef)> = names.zip(keys.columns().iter().cloned()).collect();
    let memory = inherited.and_then(|inherited| inherited.state.as_ref().or(inherited.parameters.as_ref()));
    if let Some(absent) = memory.map(|memory| memory.absent()).transpose()?.filter(|absent| absent.num_rows() > 0) {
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
