//! A stored table as a Parquet file.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use adsl_engine::parquet_file::{self, ROW_GROUP_ROWS};
use adsl_planner::error::{Context, Result};
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::medium::Medium;

/// Joins Parquet files of one schema into one table of a draft. Their pages are copied, and not decoded.
pub struct TableWriter {
    /// Made for the first file. What it has written goes on to the sink after each.
    parquet: Option<SerializedFileWriter<Vec<u8>>>,
    sink: Sink,
    cannot_write: String,
    unfinished: Arc<AtomicUsize>,
}

enum Sink {
    File(Arc<std::fs::File>),
    Object(Box<BufWriter>),
}

impl TableWriter {
    pub(super) async fn create(medium: &Medium, path: &Path, unfinished: Arc<AtomicUsize>) -> Result<Self> {
        unfinished.fetch_add(1, Ordering::SeqCst);
        let cannot_write = medium.cannot("write", path);
        let sink = match &medium.folder {
            Some(folder) => Sink::File(Arc::new(folder.create(path).await.or_fault(&cannot_write)?.into_std().await)),
            None => Sink::Object(Box::new(BufWriter::new(medium.objects.clone(), path.clone()))),
        };
        Ok(Self { parquet: None, sink, cannot_write, unfinished })
    }

    /// Its row groups are encoded side by side.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        const AT_ONCE: usize = 4;
        let firsts = (0..batch.num_rows().max(1)).step_by(ROW_GROUP_ROWS);
        let groups =
            Vec::from_iter(firsts.map(|first| batch.slice(first, ROW_GROUP_ROWS.min(batch.num_rows() - first))));
        let encode = |group| spawn_blocking(|| parquet_file::encode([Ok(group)].into_iter()));
        let mut files = stream::iter(groups).map(encode).buffered(AT_ONCE);
        while let Some(file) = files.next().await {
            self.append(file.or_fault(&self.cannot_write)??).await?;
        }
        Ok(())
    }

    pub async fn append(&mut self, file: Bytes) -> Result<()> {
        let written = self.splice(&file).or_fault(&self.cannot_write)?;
        self.sink.write(written).await.or_fault(&self.cannot_write)
    }

    fn splice(&mut self, file: &Bytes) -> parquet::errors::Result<Vec<u8>> {
        let metadata =
            ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional).parse_and_finish(file)?;
        let writer = match &mut self.parquet {
            Some(writer) => writer,
            None => {
                let about = metadata.file_metadata();
                let properties =
                    WriterProperties::builder().set_key_value_metadata(about.key_value_metadata().cloned()).build();
                self.parquet.insert(SerializedFileWriter::new(
                    Vec::new(),
                    about.schema_descr().root_schema_ptr(),
                    properties.into(),
                )?)
            }
        };
        writer.inner_mut().reserve(file.len());
        for (number, group) in metadata.row_groups().iter().enumerate() {
            let mut joined = writer.next_row_group()?;
            for (place, column) in group.columns().iter().enumerate() {
                let column_index = metadata.column_index().filter(|_| column.column_index_offset().is_some());
                let closed = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: group.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: column_index.map(|index| index[number][place].clone()),
                    offset_index: metadata.offset_index().map(|index| index[number][place].clone()),
                };
                joined.append_column(file, closed)?;
            }
            joined.close()?;
        }
        Ok(std::mem::take(writer.inner_mut()))
    }

    pub async fn finish(mut self) -> Result<()> {
        let parquet = self.parquet.ok_or("it was given no rows").or_fault(&self.cannot_write)?;
        self.sink.write(parquet.into_inner().or_fault(&self.cannot_write)?).await.or_fault(&self.cannot_write)?;
        self.sink.close().await.or_fault(&self.cannot_write)?;
        self.unfinished.fetch_sub(1, Ordering::SeqCst);
        Ok(())
    }
}

impl Sink {
    async fn write(&mut self, bytes: Vec<u8>) -> std::io::Result<()> {
        match self {
            Self::File(file) => {
                let mut file = file.clone();
                spawn_blocking(move || file.write_all(&bytes)).await?
            }
            Self::Object(object) => Ok(object.put(bytes.into()).await?),
        }
    }

    async fn close(self) -> std::io::Result<()> {
        match self {
            Self::File(file) => spawn_blocking(move || file.sync_all()).await?,
            Self::Object(mut object) => object.shutdown().await,
        }
    }
}

/// A whole file as one batch.
pub(super) fn decode(file: Bytes) -> parquet::errors::Result<RecordBatch> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(usize::MAX).build()?;
    let schema = reader.schema();
    Ok(concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>()?)?)
}
