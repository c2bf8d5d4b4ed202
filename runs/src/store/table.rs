//! A stored table as a Parquet file.

use std::io::ErrorKind;
use std::sync::{Arc, OnceLock};

use adsl_engine::chunks::Chunks;
use adsl_engine::parquet_file::{self, KeyFiles, ROW_GROUP_ROWS};
use adsl_planner::error::{Context, Result};
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::checksums::{Checksum, Summer};
use super::direct::DirectFile;
use super::medium::{Medium, upload};
use super::splice::{MAGIC, Splice};

/// Joins Parquet files of one schema into one table of a draft.
pub struct TableWriter {
    /// Made for the first rows.
    splice: Option<Splice>,
    sink: Sink,
    cannot_write: String,
    summer: Summer,
    /// Set when the table is finished.
    checksum: Arc<OnceLock<Checksum>>,
}

enum Sink {
    /// Absent while another thread writes to it, and after a failure.
    File(Option<DirectFile>),
    Object(Box<BufWriter>),
}

impl TableWriter {
    pub(super) async fn create(medium: &Medium, path: &Path, checksum: Arc<OnceLock<Checksum>>) -> Result<Self> {
        let cannot_write = medium.cannot("write", path);
        let sink = match &medium.folder {
            Some(folder) => {
                Sink::File(Some(DirectFile::new(folder.create(path).await.or_fault(&cannot_write)?.into_std().await)))
            }
            None => Sink::Object(Box::new(BufWriter::new(medium.objects.clone(), path.clone()))),
        };
        Ok(Self { splice: None, sink, cannot_write, summer: Summer::default(), checksum })
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Self::write_with_keys(KeyFiles::none(), &mut [(self, batch)]).await
    }

    /// Writes a batch to each of two tables. The first has these `keys`, which are encoded once if the second has them too.
    pub async fn write_both(keys: KeyFiles<'_>, [first, second]: [(&mut Self, &RecordBatch); 2]) -> Result<()> {
        let (a, b) = (first.1, second.1);
        let is_same = |place: usize| {
            Arc::ptr_eq(a.column(place), b.column(place)) && a.schema_ref().field(place) == b.schema_ref().field(place)
        };
        if keys.columns > 0 && (0..keys.columns).all(is_same) {
            return Self::write_with_keys(keys, &mut [first, second]).await;
        }
        Self::write_with_keys(keys, &mut [first]).await?;
        second.0.write(b).await
    }

    /// The batches have their rows and their `keys` in common. Row groups are encoded side by side.
    async fn write_with_keys(mut keys: KeyFiles<'_>, tables: &mut [(&mut Self, &RecordBatch)]) -> Result<()> {
        const AT_ONCE: usize = 4;
        let encode = |batch: RecordBatch| parquet_file::encode([Ok(batch)].into_iter()).map(Chunks::from);
        let (rows, cannot_write) = (tables[0].1.num_rows(), tables[0].0.cannot_write.clone());
        let mut parts = Vec::new();
        for (writer, batch) in &mut *tables {
            writer.begin(&encode(batch.slice(0, 0))?).await?;
            parts.push(batch.project(&Vec::from_iter(keys.columns..batch.num_columns())).or_fault(&cannot_write)?);
        }
        let mut groups = Vec::from_iter(keys.rows.iter().map(|rows| (rows.start as usize, rows.len())));
        if groups.is_empty() {
            groups.extend((0..rows).step_by(ROW_GROUP_ROWS).map(|first| (first, ROW_GROUP_ROWS.min(rows - first))));
            let keys = (keys.columns > 0).then(|| tables[0].1.project(&Vec::from_iter(0..keys.columns)));
            parts.extend(keys.transpose().or_fault(&cannot_write)?);
        }
        let group = |(first, len): (usize, usize)| {
            let parts = Vec::from_iter(parts.iter().map(|part| part.slice(first, len)));
            spawn_blocking(move || parts.into_iter().map(encode).collect::<Result<Vec<_>>>())
        };
        let threads = std::thread::available_parallelism().map_or(1, |threads| threads.get().min(AT_ONCE));
        let mut groups = stream::iter(groups).map(group).buffered(threads);
        while let Some(files) = groups.next().await {
            let mut files = files.or_fault(&cannot_write)??;
            files.extend(keys.files.try_next().await?);
            let keys = files.split_off(tables.len());
            for ((writer, _), own) in tables.iter_mut().zip(files) {
                writer.append_columns(&[&keys[..], &[own]].concat()).await?;
            }
        }
        Ok(())
    }

    pub async fn append(&mut self, file: Chunks) -> Result<()> {
        self.begin(&file).await?;
        self.append_columns(&[file]).await
    }

    /// Unless it has begun, takes on the schema of `like`.
    async fn begin(&mut self, like: &Chunks) -> Result<()> {
        if self.splice.is_none() {
            self.splice = Some(Splice::new(like).or_fault(&self.cannot_write)?);
            self.put(vec![MAGIC.into()]).await?;
        }
        Ok(())
    }

    async fn append_columns(&mut self, files: &[Chunks]) -> Result<()> {
        let pages = self.splice.as_mut().expect("the table has begun").append(files).or_fault(&self.cannot_write)?;
        self.put(pages).await
    }

    async fn put(&mut self, parts: Vec<Bytes>) -> Result<()> {
        parts.iter().for_each(|part| self.summer.update(part));
        self.sink.write(parts).await.or_fault(&self.cannot_write)
    }

    pub async fn finish(mut self) -> Result<()> {
        let splice = self.splice.take().ok_or("it was given no rows").or_fault(&self.cannot_write)?;
        self.put(vec![splice.finish().or_fault(&self.cannot_write)?]).await?;
        self.sink.close().await.or_fault(&self.cannot_write)?;
        self.checksum.get_or_init(|| self.summer.finish());
        Ok(())
    }
}

impl Sink {
    async fn write(&mut self, parts: Vec<Bytes>) -> std::io::Result<()> {
        match self {
            Self::File(own) => {
                let mut file = own.take().ok_or(ErrorKind::Interrupted)?;
                let write = move || parts.into_iter().try_for_each(|part| file.write(&part)).map(|()| Some(file));
                spawn_blocking(write).await?.map(|file| *own = file)
            }
            Self::Object(object) => upload(object, parts).await,
        }
    }

    async fn close(self) -> std::io::Result<()> {
        match self {
            Self::File(file) => spawn_blocking(move || file.ok_or(ErrorKind::Interrupted)?.finish()).await?,
            Self::Object(mut object) => object.shutdown().await,
        }
    }
}

/// A whole file as one batch.
pub(crate) fn decode_table(file: Bytes) -> parquet::errors::Result<RecordBatch> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(usize::MAX).build()?;
    let schema = reader.schema();
    Ok(concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>()?)?)
}
