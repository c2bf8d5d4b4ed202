//! A stored table as a Parquet file.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use adsl_planner::error::{Context, Result};
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::async_writer::AsyncFileWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::medium::Medium;

/// Bounds the writer's memory, and what a look-up by key has to read.
const ROW_GROUP_ROWS: usize = 1 << 18;

/// Streams record batches into one table of a draft.
pub struct TableWriter {
    parquet: AsyncArrowWriter<Box<dyn AsyncFileWriter>>,
    /// A second handle on a local file, to sync it by.
    file: Option<tokio::fs::File>,
    cannot_write: String,
    unfinished: Arc<AtomicUsize>,
}

impl TableWriter {
    pub(super) async fn create(
        medium: &Medium,
        path: &Path,
        schema: SchemaRef,
        unfinished: Arc<AtomicUsize>,
    ) -> Result<Self> {
        unfinished.fetch_add(1, Ordering::SeqCst);
        let cannot_write = medium.cannot("write", path);
        let (sink, file): (Box<dyn AsyncFileWriter>, _) = match &medium.folder {
            Some(folder) => {
                let file = folder.create(path).await.or_fault(&cannot_write)?;
                (Box::new(file.try_clone().await.or_fault(&cannot_write)?), Some(file))
            }
            None => (Box::new(BufWriter::new(medium.objects.clone(), path.clone())), None),
        };
        let properties = properties(&schema);
        let parquet = AsyncArrowWriter::try_new(sink, schema, Some(properties)).or_fault(&cannot_write)?;
        Ok(Self { parquet, file, cannot_write, unfinished })
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.parquet.write(batch).await.or_fault(&self.cannot_write)
    }

    pub async fn finish(self) -> Result<()> {
        self.parquet.close().await.or_fault(&self.cannot_write)?;
        if let Some(file) = self.file {
            file.sync_all().await.or_fault(&self.cannot_write)?;
        }
        self.unfinished.fetch_sub(1, Ordering::SeqCst);
        Ok(())
    }
}

/// Fitted values neither repeat nor compress, so they are copied as they are. Keys do both.
pub fn properties(schema: &Schema) -> WriterProperties {
    let builder = WriterProperties::builder().set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    let builder = schema.fields().iter().fold(builder, |builder, field| {
        let column = ColumnPath::from(field.name().as_str());
        match field.data_type() {
            DataType::Float32 | DataType::Float64 => builder
                .set_column_dictionary_enabled(column.clone(), false)
                .set_column_statistics_enabled(column, EnabledStatistics::None),
            DataType::Int32 | DataType::Int64 | DataType::Date32 => builder
                .set_column_dictionary_enabled(column.clone(), false)
                .set_column_encoding(column, Encoding::DELTA_BINARY_PACKED),
            _ => builder.set_column_compression(column, Compression::SNAPPY),
        }
    });
    builder.build()
}

/// A whole file as one batch.
pub(super) fn decode(file: Bytes) -> parquet::errors::Result<RecordBatch> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(usize::MAX).build()?;
    let schema = reader.schema();
    Ok(concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>()?)?)
}
