//! Reads some columns of a source, batch by batch, with `fill` applied.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, Scalar, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast, cast_with_options, is_not_null};
use arrow::datatypes::{DataType, Float64Type, Int32Type};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;

use crate::error::{Context, Result};
use crate::job;
use crate::source::scan_error;

/// Drains the streams side by side, and gathers what `digest` makes of each batch.
pub(super) async fn drain<T: Send + 'static>(
    table: &str,
    streams: Vec<SendableRecordBatchStream>,
    digest: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let digest = Arc::new(digest);
    let mut tasks = tokio::task::JoinSet::new();
    for mut stream in streams {
        let (table, digest) = (table.to_owned(), digest.clone());
        tasks.spawn(async move {
            let mut digests = Vec::new();
            while let Some(batch) = stream.next().await {
                let batch = batch.map_err(|error| scan_error(&table, error))?;
                digests.extend((batch.num_rows() > 0).then(|| digest(batch)).transpose()?);
            }
            Ok(digests)
        });
    }
    let digests: Vec<Vec<T>> = tasks.join_all().await.into_iter().collect::<Result<_>>()?;
    Ok(digests.into_iter().flatten().collect())
}

/// The values that stand in for a table's empty cells.
#[derive(Clone)]
pub(super) struct Fill {
    table: String,
    values: Vec<Option<job::Scalar>>,
}

impl Fill {
    pub fn new(table: &str, spec: &job::TableSpec, columns: &[String]) -> Self {
        Self { table: table.to_owned(), values: columns.iter().map(|column| spec.fill.get(column).cloned()).collect() }
    }

    /// Replaces nulls, NaNs and infinities in the column at `place`.
    pub fn apply(&self, place: usize, column: &ArrayRef) -> Result<ArrayRef> {
        let Some(value) = &self.values[place] else { return Ok(column.clone()) };
        let filled = || -> Result<ArrayRef, ArrowError> {
            let column = match (column.data_type(), value) {
                (DataType::Dictionary(_, text), _) => cast(column, text)?,
                (kind, job::Scalar::Number(_)) if kind.is_integer() => cast(column, &DataType::Float64)?,
                _ => column.clone(),
            };
            let is_usable = if column.data_type().is_floating() {
                let numbers = cast(&column, &DataType::Float64)?;
                numbers
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|x| Some(x.is_some_and(f64::is_finite)))
                    .collect::<BooleanArray>()
            } else {
                is_not_null(&column)?
            };
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            let value = cast_with_options(&StringArray::from(vec![value.to_string()]), column.data_type(), &strict)?;
            zip(&is_usable, &column, &Scalar::new(value))
        };
        filled().or_invalid(format_args!("table {}: `fill` cannot put {value} in its column", self.table))
    }

    pub fn apply_all(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        batch.columns().iter().enumerate().map(|(place, column)| self.apply(place, column)).collect()
    }
}

pub(crate) fn is_text(kind: &DataType) -> bool {
    matches!(kind, DataType::Utf8 | DataType::Utf8View | DataType::Dictionary(..))
}

/// `convert` of each cell of a text column, called once for each entry of a dictionary that is in use.
pub(super) fn map_text<'a, T: Copy>(column: &'a dyn Array, null: T, mut convert: impl FnMut(&'a str) -> T) -> Vec<T> {
    match column.data_type() {
        DataType::Utf8 => column.as_string::<i32>().iter().map(|text| text.map_or(null, &mut convert)).collect(),
        DataType::Utf8View => column.as_string_view().iter().map(|text| text.map_or(null, &mut convert)).collect(),
        _ => {
            let dictionary = column.as_dictionary::<Int32Type>();
            let (codes, entries) = (dictionary.keys(), dictionary.values().as_string::<i32>());
            let mut is_used = vec![false; entries.len()];
            codes.iter().flatten().for_each(|code| is_used[code as usize] = true);
            let converted: Vec<T> = entries
                .iter()
                .zip(is_used)
                .map(|(text, is_used)| text.filter(|_| is_used).map_or(null, &mut convert))
                .collect();
            match codes.null_count() {
                0 => codes.values().iter().map(|&code| converted[code as usize]).collect(),
                _ => codes.iter().map(|code| code.map_or(null, |code| converted[code as usize])).collect(),
            }
        }
    }
}

/// The cells of one row, as in `store = 3, week = null`.
pub(super) fn show_cells(names: &[String], columns: &[ArrayRef], row: usize) -> String {
    let show = |(name, column): (&String, &ArrayRef)| match column.is_null(row) {
        true => format!("{name} = null"),
        false => format!("{name} = {}", array_value_to_string(column, row).unwrap_or_default()),
    };
    names.iter().zip(columns).map(show).collect::<Vec<_>>().join(", ")
}
