//! How a table's rows are written as Parquet. Executors do that side by side, and their files are then joined.

use std::ops::Range;

use adsl_planner::codec::slice_bytes;
use adsl_planner::error::{Context, Error, Result};
use arrow::array::{RecordBatch, make_array};
use arrow::datatypes::{DataType, Schema};
use arrow::error::ArrowError;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use crate::chunks::Chunks;

/// Bounds the writer's memory, and what a look-up by key has to read.
pub const ROW_GROUP_ROWS: usize = 1 << 18;
/// Keys that outgrow it hardly repeat, and a dictionary would only cost time.
const DICTIONARY_BYTES: usize = 1 << 17;

/// The key columns that a table begins with.
pub struct KeyFiles<'a> {
    pub columns: usize,
    /// Those of each file. There is none where whoever writes the table must encode them.
    pub rows: &'a [Range<u32>],
    /// They are encoded a few at a time, as they are taken.
    pub files: BoxStream<'a, Result<Chunks>>,
}

impl KeyFiles<'_> {
    pub fn none() -> Self {
        Self { columns: 0, rows: &[], files: stream::empty().boxed() }
    }
}

/// Fitted values neither repeat nor compress, so they are copied as they are. Keys do both.
pub fn properties(schema: &Schema) -> WriterProperties {
    let builder = WriterProperties::builder()
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    let builder = schema.fields().iter().fold(builder, |builder, field| {
        let column = ColumnPath::from(field.name().as_str());
        match field.data_type() {
            DataType::Float32 | DataType::Float64 => builder
                .set_column_dictionary_enabled(column.clone(), false)
                .set_column_statistics_enabled(column, EnabledStatistics::None),
            // Delta encoding would be smaller, but fastparquet and older Spark misread it.
            DataType::Int32 | DataType::Int64 | DataType::Date32 => builder
                .set_column_dictionary_enabled(column.clone(), false)
                .set_column_compression(column, Compression::SNAPPY),
            _ => builder.set_column_compression(column, Compression::SNAPPY),
        }
    });
    builder.build()
}

/// A whole file, of one or more batches.
pub fn encode(mut batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Bytes> {
    const ENCODING: &str = "cannot write a table as Parquet";
    let first = batches.next().ok_or_else(|| Error::Fault(format!("{ENCODING}: it has no batch")))??;
    let (file, schema) = (Vec::with_capacity(slice_bytes(&first)), first.schema());
    let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties(&schema))).or_fault(ENCODING)?;
    for batch in [Ok(first)].into_iter().chain(batches) {
        writer.write(&without_idle_masks(batch?).or_fault(ENCODING)?).or_fault(ENCODING)?;
    }
    writer.into_inner().map(Bytes::from).or_fault(ENCODING)
}

/// The writer ends its pages elsewhere in a column that has a mask of nulls, even one that marks none. Such a mask is
/// lost on the way between processes, and likewise in `to_data`.
fn without_idle_masks(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new(batch.schema(), batch.columns().iter().map(|column| make_array(column.to_data())).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Date32Array};
    use arrow::buffer::NullBuffer;

    use super::*;

    #[test]
    fn a_mask_that_marks_no_null_changes_no_byte() {
        let [plain, masked] = [None, Some(NullBuffer::new_valid(50_000))].map(|nulls| {
            let days: ArrayRef = Arc::new(Date32Array::new((0..50_000).collect(), nulls));
            encode([Ok(RecordBatch::try_from_iter_with_nullable([("day", days, true)]).unwrap())].into_iter()).unwrap()
        });
        assert!(plain == masked);
    }
}
