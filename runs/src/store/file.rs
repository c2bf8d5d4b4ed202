//! A table's file, for readers that race with the removal of its run.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::{AsyncFileReader, MetadataFetch};
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use tokio::io::AsyncWriteExt;

use super::checksums::{Checksum, Summer};
use super::failure::Unreadable;
use super::medium::Medium;
use super::names::Kind;
use super::table;

/// Enough to read most footers in one request.
const FOOTER_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct TableFile {
    pub run: String,
    pub kind: Kind,
    pub name: String,
    pub object: ObjectMeta,
    /// A run of format 1 has none.
    pub(super) checksum: Option<Arc<Checksum>>,
    pub(super) medium: Arc<Medium>,
}

impl TableFile {
    pub fn cannot_read(&self) -> String {
        self.medium.cannot("read", &self.object.location)
    }

    fn shown(&self) -> String {
        self.medium.show(&self.object.location)
    }

    pub(super) fn check_size(&self) -> Result<(), Unreadable> {
        match self.object.size {
            0 if self.checksum.is_some() => {
                Err(Unreadable::damaged(&self.shown(), "it is missing or empty, though checksums.json lists it"))
            }
            size if self.checksum.as_ref().is_some_and(|it| it.bytes != size) => {
                Err(Unreadable::mismatch(&self.shown()))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn verify(&self) -> Result<()> {
        let Some(checksum) = &self.checksum else { return self.footer().await.map(drop) };
        let chunks = self.medium.objects.get(&self.object.location).await.or_fault(self.cannot_read())?.into_stream();
        let mut summer = Summer::default();
        let read = chunks.map_ok(|chunk| summer.update(&chunk)).try_collect::<()>().await;
        read.or_fault(self.cannot_read())?;
        if summer.finish() == **checksum { Ok(()) } else { Err(Unreadable::mismatch(&self.shown()).into()) }
    }

    /// All its rows.
    pub async fn read(&self) -> Result<RecordBatch, Unreadable> {
        self.check_size()?;
        let gone = || Error::Fault(format!("{}: its run has been removed", self.cannot_read()));
        let bytes = self.medium.read(&self.object.location).await?.ok_or_else(gone)?;
        if self.checksum.as_ref().is_some_and(|checksum| **checksum != Checksum::of(&bytes)) {
            return Err(Unreadable::mismatch(&self.shown()));
        }
        table::decode_table(bytes).map_err(|error| Unreadable::damaged(&self.shown(), error))
    }

    pub async fn footer(&self) -> Result<Arc<ParquetMetaData>> {
        self.check_size()?;
        let reader = ParquetMetaDataReader::new()
            .with_page_index_policy(PageIndexPolicy::Optional)
            .with_prefetch_hint(Some(FOOTER_BYTES));
        match reader.load_and_finish(self, self.object.size).await {
            Err(ParquetError::External(cause)) if cause.is::<Error>() => Err(Error::Fault(cause.to_string())),
            footer => footer.map(Arc::new).or_fault(self.cannot_read()),
        }
    }

    /// Keeps the contents readable, whatever becomes of the run.
    pub async fn hold(&self, footer: Arc<ParquetMetaData>) -> Result<HeldFile> {
        let open = match &self.medium.folder {
            Some(folder) => tokio::fs::File::open(folder.path(&self.object.location)).await,
            None => self.download().await,
        };
        let open = open.or_fault(self.cannot_read())?.into_std().await;
        Ok(HeldFile { file: Arc::new((self.clone(), open)), footer })
    }

    async fn download(&self) -> std::io::Result<tokio::fs::File> {
        let mut chunks = self.medium.objects.get(&self.object.location).await?.into_stream();
        let mut copy = tokio::fs::File::from_std(tempfile::tempfile()?);
        while let Some(chunk) = chunks.try_next().await? {
            copy.write_all(&chunk).await?;
        }
        copy.flush().await.map(|()| copy)
    }

    /// What must be read to give `range`.
    fn blocks(&self, range: &Range<u64>) -> Result<Range<u64>> {
        if range.start > range.end || range.end > self.object.size {
            return Err(Unreadable::damaged(&self.shown(), "its footer points outside it").into());
        }
        Ok(self.checksum.as_ref().map_or(range.clone(), |checksum| checksum.blocks(range)))
    }

    /// The `range` out of its [`Self::blocks`], which begin at `start`.
    fn checked(&self, range: &Range<u64>, start: u64, blocks: Bytes) -> Result<Bytes> {
        let within = (range.start - start) as usize..(range.end - start) as usize;
        match within.end <= blocks.len() && self.checksum.as_ref().is_none_or(|it| it.matches(start, &blocks)) {
            true => Ok(blocks.slice(within)),
            false => Err(Unreadable::mismatch(&self.shown()).into()),
        }
    }

    fn read_from(&self, open: &File, range: &Range<u64>) -> Result<Bytes> {
        let Range { start, end } = self.blocks(range)?;
        let mut blocks = vec![0; (end - start) as usize];
        open.read_exact_at(&mut blocks, start).or_fault(self.cannot_read())?;
        self.checked(range, start, blocks.into())
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(error.into())
}

impl MetadataFetch for &TableFile {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        let fetch = async move {
            let blocks = self.blocks(&range)?;
            let bytes = self.medium.objects.get_range(&self.object.location, blocks.clone()).await;
            self.checked(&range, blocks.start, bytes.or_fault(self.cannot_read())?)
        };
        fetch.map_err(external).boxed()
    }
}

/// An open file outlives its name. An object on S3 does not, so it is held as a copy in a temporary file.
#[derive(Clone, Debug)]
pub struct HeldFile {
    file: Arc<(TableFile, File)>,
    footer: Arc<ParquetMetaData>,
}

impl AsyncFileReader for HeldFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut bytes| bytes.swap_remove(0)).boxed()
    }

    /// Neighbours are read together, so that the block between them is read and checked once.
    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        let held = self.file.clone();
        let read = tokio::task::spawn_blocking(move || {
            let ((file, open), mut parts) = (&*held, Vec::new());
            for run in ranges.chunk_by(|a, b| a.start <= a.end && a.end == b.start && b.start <= b.end) {
                let mut bytes = file.read_from(open, &(run[0].start..run[run.len() - 1].end))?;
                parts.extend(run.iter().map(|range| bytes.split_to((range.end - range.start) as usize)));
            }
            Ok(parts)
        });
        async { read.await.map_err(std::io::Error::from)?.map_err(external) }.boxed()
    }

    fn get_metadata(
        &mut self,
        _: Option<&ArrowReaderOptions>,
    ) -> BoxFuture<'_, Result<Arc<ParquetMetaData>, ParquetError>> {
        std::future::ready(Ok(self.footer.clone())).boxed()
    }
}
