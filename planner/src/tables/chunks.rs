//! Reads some columns of a source, batch by batch, with `fill` applied.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, Schema};
use arrow::util::display::array_value_to_string;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;

use crate::error::Result;
use crate::job::TableSpec;
use crate::source::{Fill, read_error};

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
                let batch = batch.map_err(|error| read_error(&table, error))?;
                digests.extend((batch.num_rows() > 0).then(|| digest(batch)).transpose()?);
            }
            Ok(digests)
        });
    }
    let digests: Vec<Vec<T>> = tasks.join_all().await.into_iter().collect::<Result<_>>()?;
    Ok(digests.into_iter().flatten().collect())
}

/// The `fill` of each of some columns of a table.
pub(super) struct Fills {
    table: String,
    columns: Vec<Option<Fill>>,
}

impl Fills {
    pub fn new(table: &str, spec: &TableSpec, schema: &Schema, names: &[String]) -> Result<Self> {
        let fill = |name: &String| Fill::of(spec, schema.field_with_name(name)?);
        let columns = names.iter().map(fill).collect::<Result<_, _>>().map_err(|error| read_error(table, error))?;
        Ok(Self { table: table.to_owned(), columns })
    }

    pub fn apply(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let apply = |(column, fill): (&ArrayRef, &Option<Fill>)| match fill {
            Some(fill) => fill.apply(column).map_err(|error| read_error(&self.table, error)),
            None => Ok(column.clone()),
        };
        columns.iter().zip(&self.columns).map(apply).collect()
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
