//! One file, which is read in the version that was listed or not at all.

use std::fs::Metadata;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetResult, ObjectStore, coalesce_ranges};
use percent_encoding::percent_decode_str;

use crate::error::{Context, Error, Result};
use crate::job::fold;
use crate::read_ahead::read_ahead;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, Debug)]
pub(in crate::source) struct File {
    /// Its path or URL.
    pub name: String,
    pub size: u64,
    pub version: Version,
    /// Counts the bytes that are read.
    pub(super) meter: Arc<AtomicU64>,
    /// The folders between the table's `path` and the file.
    pub(super) folders: Vec<String>,
    pub(super) place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::source) enum Version {
    /// Unlike the time of a file's last write, that of its inode's last change cannot be set back, as `cp -p` does.
    Inode {
        number: u64,
        changed: (i64, i64),
        size: u64,
    },
    ETag(Option<String>),
}

impl From<&Metadata> for Version {
    fn from(file: &Metadata) -> Self {
        Self::Inode { number: file.ino(), changed: (file.ctime(), file.ctime_nsec()), size: file.len() }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    Disk(PathBuf),
    Bucket(Arc<dyn ObjectStore>, Key),
}

/// Markers, checksums, unfinished output and a spreadsheet's lock: `_SUCCESS`, `.crc`, `_temporary/`, `~$book.xlsx`.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_']) && !name.contains('=') || name.starts_with("~$")
}

impl File {
    pub const CHANGED: &str = "changed while it was read; run again on tables at rest";

    /// The columns that Hive folders such as `year=2025/` give every row of the file.
    pub fn partitions(&self) -> impl Iterator<Item = (String, String)> {
        self.folders.iter().filter_map(|folder| folder.split_once('=')).map(|(name, value)| {
            let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value };
            let decode = |text| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from);
            (fold(&decode(name)), decode(value))
        })
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::Invalid("the file is cut short or damaged".to_owned()));
        }
        self.meter.fetch_add(ranges.iter().map(|range| range.end - range.start).sum(), Ordering::Relaxed);
        match &self.place {
            // Only neighbours share a request: the library's default would also fetch the columns in between.
            Place::Bucket(store, key) => {
                let fetch = |range| async move { self.get(store, key, Some(range)).await?.bytes().await };
                coalesce_ranges(ranges, fetch, 0).await.map_err(download_error)
            }
            // Read in place: the caller decodes the bytes next, so a hand-over to another thread would only cost.
            Place::Disk(path) => {
                let mut file = std::fs::File::open(path).or_invalid("cannot open it")?;
                let mut read = |range: &Range<u64>| {
                    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
                    file.seek(SeekFrom::Start(range.start))?;
                    (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
                    std::io::Result::Ok(Bytes::from(bytes))
                };
                let bytes = ranges.iter().map(|range| read(range).or_fault("cannot read it")).collect();
                self.check_version(&file).and(bytes)
            }
        }
    }

    /// For `ranges` that will soon be read, which is when any fault shows.
    pub fn read_ahead(&self, ranges: impl Iterator<Item = Range<u64>>) {
        if let Place::Disk(path) = &self.place
            && let Ok(file) = std::fs::File::open(path)
        {
            ranges.filter(|range| range.end <= self.size).for_each(|range| read_ahead(&file, range));
        }
    }

    /// Runs a reader that blocks on a thread of its own. It gets the file itself, or a temporary copy.
    pub async fn read_whole<T: Send + 'static>(
        &self,
        read: impl FnOnce(std::fs::File) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.meter.fetch_add(self.size, Ordering::Relaxed);
        let file = match &self.place {
            Place::Disk(path) => std::fs::File::open(path).or_invalid("cannot open it")?,
            Place::Bucket(store, key) => self.download(store, key).await?,
        };
        let handle = file.try_clone().or_fault("cannot open it")?;
        let outcome = tokio::task::spawn_blocking(move || read(handle)).await.or_invalid("cannot read it");
        if matches!(self.place, Place::Disk(_)) {
            self.check_version(&file)?;
        }
        outcome?
    }

    /// Comes after a read, so that it covers a file that was rewritten in place.
    fn check_version(&self, open: &std::fs::File) -> Result<()> {
        let is_same = Version::from(&open.metadata().or_fault("cannot read it")?) == self.version;
        if is_same { Ok(()) } else { Err(changed()) }
    }

    async fn get(
        &self,
        store: &dyn ObjectStore,
        key: &Key,
        range: Option<Range<u64>>,
    ) -> object_store::Result<GetResult> {
        let if_match = if let Version::ETag(tag) = &self.version { tag.clone() } else { None };
        store.get_opts(key, GetOptions { if_match, range: range.map(Into::into), ..GetOptions::default() }).await
    }

    async fn download(&self, store: &dyn ObjectStore, key: &Key) -> Result<std::fs::File> {
        let mut copy = tempfile::tempfile().or_fault("cannot make a temporary file")?;
        let mut chunks = self.get(store, key, None).await.map_err(download_error)?.into_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(download_error)? {
            copy.write_all(&chunk).or_fault("cannot write a temporary file")?;
        }
        copy.rewind().or_fault("cannot read a temporary file")?;
        Ok(copy)
    }
}

fn changed() -> Error {
    Error::Invalid(format!("it {}", File::CHANGED))
}

fn download_error(error: object_store::Error) -> Error {
    match error {
        object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. } => changed(),
        other => Error::Fault(format!("cannot download it: {other}")),
    }
}
