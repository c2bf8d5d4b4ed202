//! Record batches that a program has in memory. They are read where they lie.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use futures::StreamExt;
use futures::stream::BoxStream;

use super::{BATCH_ROWS, Found, Fragment, Rows};
use crate::error::{Context, Error, Result};
use crate::job::fold;
use crate::keys::as_dictionary;
use crate::source::failure::distinct_names;

struct Batches(Vec<RecordBatch>);

pub(in crate::source) fn open(batches: &[RecordBatch]) -> Result<Vec<Fragment>> {
    let none = || Error::Invalid("it was given no record batch; give at least one".to_owned());
    let fields = batches.first().ok_or_else(none)?.schema_ref().fields();
    let columns = |batch: &RecordBatch| -> Vec<_> {
        batch.schema_ref().fields().iter().map(|field| (fold(field.name()), field.data_type().clone())).collect()
    };
    let first = columns(&batches[0]);
    if let Some(odd) = batches.iter().position(|batch| batch.schema_ref().fields() != fields && columns(batch) != first)
    {
        let show =
            |batch| Vec::from_iter(columns(batch).iter().map(|(name, kind)| format!("{name}: {kind}"))).join(", ");
        return Err(Error::Invalid(format!(
            "record batch {} has the columns ({}), and the first has ({}); give them all one schema",
            odd + 1,
            show(&batches[odd]),
            show(&batches[0]),
        )));
    }
    distinct_names(first.iter().map(|(name, _)| name))?;
    // Slices let several threads read one large batch.
    let slices = batches.iter().flat_map(|batch| {
        let rows = batch.num_rows();
        (0..rows).step_by(BATCH_ROWS).map(move |first| batch.slice(first, BATCH_ROWS.min(rows - first)))
    });
    Ok(vec![Fragment {
        name: "its record batches".to_owned(),
        columns: fields.iter().map(|field| (fold(field.name()), Found::of_field(field))).collect(),
        constants: Vec::new(),
        rows: Box::new(Batches(slices.collect())),
    }])
}

impl Rows for Batches {
    fn chunks(&self) -> Vec<usize> {
        self.0.iter().map(RecordBatch::num_rows).collect()
    }

    /// A large dictionary would be gone through again for each slice, and one of rare texts is not worth building.
    fn repeats(&self, position: usize) -> bool {
        const SAMPLE: usize = 1 << 12;
        let Some(column) = self.0.first().map(|batch| batch.column(position)) else { return false };
        let sample = column.slice(0, column.len().min(SAMPLE));
        match column.as_any_dictionary_opt() {
            Some(words) => words.values().len() <= BATCH_ROWS,
            None => as_dictionary(&sample).is_some_and(|words| 8 * words.values().len() <= sample.len()),
        }
    }

    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let batch = self.0[chunk].project(&Vec::from_iter(columns.iter().map(|(position, _)| *position)));
        Ok(futures::stream::iter([batch.or_fault("cannot select its columns")]).boxed())
    }
}
