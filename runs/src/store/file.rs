//! A table's file, for readers that race with the removal of its run.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use adsl_planner::error::{Context, Result};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::{AsyncFileReader, MetadataFetch};
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use tokio::io::AsyncWriteExt;

use super::medium::Medium;
use super::names::Kind;

/// Enough to read most footers in one request.
const FOOTER_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct TableFile {
    pub run: String,
    pub kind: Kind,
    pub name: String,
    pub object: ObjectMeta,
    pub(super) medium: Arc<Medium>,
}

/// The kept runs, oldest first, and the files of their tables.
#[derive(Debug)]
pub struct Listing {
    pub runs: Vec<String>,
    pub files: Vec<TableFile>,
}

impl TableFile {
    pub fn cannot_read(&self) -> String {
        self.medium.cannot("read", &self.object.location)
    }

    pub async fn footer(&self) -> Result<Arc<ParquetMetaData>> {
        let reader = ParquetMetaDataReader::new()
            .with_page_index_policy(PageIndexPolicy::Optional)
            .with_prefetch_hint(Some(FOOTER_BYTES));
        reader.load_and_finish(self, self.object.size).await.map(Arc::new).or_fault(self.cannot_read())
    }

    /// Keeps the contents readable, whatever becomes of the run.
    pub async fn hold(&self, footer: Arc<ParquetMetaData>) -> Result<HeldFile> {
        let file = match &self.medium.folder {
            Some(folder) => tokio::fs::File::open(folder.path(&self.object.location)).await,
            None => self.download().await,
        };
        Ok(HeldFile { file: Arc::new(file.or_fault(self.cannot_read())?.into_std().await), footer })
    }

    async fn download(&self) -> std::io::Result<tokio::fs::File> {
        let mut chunks = self.medium.objects.get(&self.object.location).await?.into_stream();
        let mut copy = tokio::fs::File::from_std(tempfile::tempfile()?);
        while let Some(chunk) = chunks.try_next().await? {
            copy.write_all(&chunk).await?;
        }
        copy.flush().await.map(|()| copy)
    }
}

impl MetadataFetch for &TableFile {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.medium.objects.get_range(&self.object.location, range).err_into().boxed()
    }
}

/// An open file outlives its name. An object on S3 does not, so it is held as a copy in a temporary file.
#[derive(Clone, Debug)]
pub struct HeldFile {
    file: Arc<File>,
    footer: Arc<ParquetMetaData>,
}

impl AsyncFileReader for HeldFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        let file = self.file.clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        });
        async { Ok(read.await.map_err(std::io::Error::from)??) }.boxed()
    }

    fn get_metadata(
        &mut self,
        _: Option<&ArrowReaderOptions>,
    ) -> BoxFuture<'_, Result<Arc<ParquetMetaData>, ParquetError>> {
        std::future::ready(Ok(self.footer.clone())).boxed()
    }
}
