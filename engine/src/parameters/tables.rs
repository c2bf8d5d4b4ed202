//! The values of a model's parameters, by table.

use std::collections::BTreeMap;

use adsl_planner::error::{Context, Error, Result};
use adsl_planner::job::fold;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};

/// The values of a model's parameters: for each table that has any, its key columns and a column for each parameter.
///
/// Tables are named in lower case. Parameters that belong to no table are the one row of the table `scalar`.
/// Under `[infer]`, each parameter `x` is followed by its standard error `x_se`.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    /// The stored run that they were read from.
    pub(crate) run: Option<String>,
    /// Whether a program put the tables together, so that nothing is known of their keys.
    pub(crate) are_given: bool,
    pub(crate) values: BTreeMap<String, RecordBatch>,
    /// The optimiser's state, and the rows of keys that the fit itself lacked. Only a warm start needs them.
    pub(crate) state: BTreeMap<String, RecordBatch>,
}

impl Parameters {
    /// Takes back what [`Self::tables`] gave. Floating-point columns are parameters, and the others are keys.
    ///
    /// A warm start from these begins without the optimiser's state.
    pub fn from_tables(tables: impl IntoIterator<Item = (impl AsRef<str>, RecordBatch)>) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (name, rows) in tables {
            let name = fold(name.as_ref());
            let rows = normalize(&name, &rows)?;
            if values.insert(name.clone(), rows).is_some() {
                return Err(Error::Invalid(format!(
                    "the parameters have two tables named `{name}`; join them into one"
                )));
            }
        }
        Ok(Self { run: None, are_given: true, values, state: BTreeMap::new() })
    }

    /// The table of this name, in any letter case.
    pub fn table(&self, name: &str) -> Option<&RecordBatch> {
        self.values.get(&fold(name))
    }

    /// Every table, with its name.
    pub fn tables(&self) -> impl Iterator<Item = (&str, &RecordBatch)> {
        self.values.iter().map(|(name, rows)| (name.as_str(), rows))
    }

    #[doc(hidden)]
    pub fn of_run(run: &str, values: BTreeMap<String, RecordBatch>, state: BTreeMap<String, RecordBatch>) -> Self {
        Self { run: Some(run.to_owned()), are_given: false, values, state }
    }

    #[doc(hidden)]
    pub fn state_tables(&self) -> impl Iterator<Item = (&str, &RecordBatch)> {
        self.state.iter().map(|(name, rows)| (name.as_str(), rows))
    }

    /// Where they are from, for messages.
    pub(crate) fn source(&self) -> String {
        self.run.as_ref().map_or("the earlier fit".to_owned(), |run| format!("run {run}"))
    }
}

/// What a parameter's name takes on, as that of its standard error.
pub(crate) const ERROR_SUFFIX: &str = "_se";

pub(super) fn is_error_column(rows: &RecordBatch, name: &str) -> bool {
    name.strip_suffix(ERROR_SUFFIX).is_some_and(|parameter| rows.column_by_name(parameter).is_some())
}

/// Checks a table that was saved and loaded by other means, and spells its names and its dates as a fit does.
fn normalize(table: &str, rows: &RecordBatch) -> Result<RecordBatch> {
    let column = |(field, column): (&FieldRef, &ArrayRef)| {
        let name = fold(field.name());
        if let Some(row) = first_unusable(column)?.filter(|_| !is_error_column(rows, field.name())) {
            return Err(Error::Invalid(format!(
                "in the parameters of `{table}`, `{name}` is null, NaN or infinite in row {}; leave that row out",
                row + 1
            )));
        }
        Ok((name, as_dates(column).unwrap_or_else(|| column.clone()), true))
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(column).collect::<Result<Vec<_>>>()?;
    RecordBatch::try_from_iter_with_nullable(columns).or_invalid(format_args!("the parameters of `{table}`"))
}

fn first_unusable(column: &ArrayRef) -> Result<Option<usize>> {
    if !column.data_type().is_floating() {
        return Ok(column.logical_nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)));
    }
    let numbers = cast(column, &DataType::Float64).or_fault("cannot read a parameter")?;
    Ok(numbers.as_primitive::<Float64Type>().iter().position(|number| !number.is_some_and(f64::is_finite)))
}

/// Data frames often turn dates into timestamps at midnight.
fn as_dates(column: &ArrayRef) -> Option<ArrayRef> {
    let kind = Some(column.data_type()).filter(|kind| matches!(kind, DataType::Timestamp(..) | DataType::Date64))?;
    cast(column, &DataType::Date32).ok().filter(|dates| cast(dates, kind).is_ok_and(|again| &again == column))
}
