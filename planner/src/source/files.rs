//! Finds the files that a `path` names, on disk or on S3, and reads their bytes.

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use bytes::Bytes;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, coalesce_ranges};
use percent_encoding::percent_decode_str;

use crate::error::{Context, Error, Result};
use crate::job::fold;
use crate::location::{is_s3, open_bucket};

const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, Debug)]
pub(super) struct File {
    /// Its path or URL.
    pub name: String,
    pub size: u64,
    /// With the size, it tells whether the file is still the one that was listed.
    pub version: (Option<SystemTime>, Option<String>),
    /// Counts the bytes that are read.
    meter: Arc<AtomicU64>,
    /// The folders between the table's `path` and the file.
    folders: Vec<String>,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Disk(PathBuf),
    Bucket(Arc<dyn ObjectStore>, Key),
}

/// The files at `path` that hold anything, in order of name.
pub(super) async fn list(path: &str, meter: &Arc<AtomicU64>) -> Result<Vec<File>> {
    let mut files = if is_s3(path) { list_bucket(path).await? } else { list_disk(Path::new(path))? };
    files.retain(|file| file.size > 0);
    files.iter_mut().for_each(|file| file.meter = meter.clone());
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

/// Markers, checksums, unfinished output and a spreadsheet's lock: `_SUCCESS`, `.crc`, `_temporary/`, `~$book.xlsx`.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_']) && !name.contains('=') || name.starts_with("~$")
}

fn list_disk(path: &Path) -> Result<Vec<File>> {
    // What exists is taken literally, so a folder may have a `[` in its name.
    let base = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path);
    let pattern = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
    let mut files = Vec::new();
    if pattern.is_empty() {
        walk(base, base, &mut files)?;
    } else if pattern.contains(WILDCARDS) {
        let pattern = format!("{}/{pattern}", Pattern::escape(&base.to_string_lossy()));
        for found in glob::glob(&pattern).or_invalid(format_args!("{} is no valid glob", path.display()))? {
            let found = found.or_invalid(format_args!("cannot list {}", path.display()))?;
            if !below(base, &found).iter().any(|name| is_hidden(name)) {
                walk(base, &found, &mut files)?;
            }
        }
        // `**` matches both a folder and what is in it.
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup_by(|a, b| a.name == b.name);
    } else {
        return Err(Error::Invalid(format!("{} does not exist", path.display())));
    }
    Ok(files)
}

fn below(base: &Path, path: &Path) -> Vec<String> {
    let names = path.iter().skip(base.iter().count());
    names.map(|name| name.to_string_lossy().into_owned()).collect()
}

fn walk(base: &Path, path: &Path, files: &mut Vec<File>) -> Result<()> {
    let reading = format!("cannot read {}", path.display());
    let metadata = path.metadata().or_invalid(&reading)?;
    if !metadata.is_dir() {
        let folders = below(base, path.parent().unwrap_or(path));
        let place = Place::Disk(path.to_owned());
        let (name, version) = (path.display().to_string(), (metadata.modified().ok(), None));
        files.push(File { name, size: metadata.len(), version, meter: Arc::default(), folders, place });
        return Ok(());
    }
    for entry in path.read_dir().or_invalid(&reading)? {
        let entry = entry.or_invalid(&reading)?;
        if !is_hidden(&entry.file_name().to_string_lossy()) {
            walk(base, &entry.path(), files)?;
        }
    }
    Ok(())
}

async fn list_bucket(url: &str) -> Result<Vec<File>> {
    let (bucket, key) = url["s3://".len()..].split_once('/').unwrap_or((&url["s3://".len()..], ""));
    list_objects(open_bucket(&format!("s3://{bucket}"))?, &format!("s3://{bucket}"), key).await
}

async fn list_objects(store: Arc<dyn ObjectStore>, bucket: &str, key: &str) -> Result<Vec<File>> {
    let listing = format!("cannot list {bucket}/{key}");
    let names: Vec<&str> = key.split('/').filter(|name| !name.is_empty()).collect();
    let literal = names.iter().take_while(|name| !name.contains(WILDCARDS)).count();
    let base = Key::parse(names[..literal].join("/")).or_invalid(&listing)?;
    let file = |object: ObjectMeta, folders| File {
        name: format!("{bucket}/{}", object.location),
        size: object.size,
        version: (None, object.e_tag),
        meter: Arc::default(),
        folders,
        place: Place::Bucket(store.clone(), object.location),
    };
    if literal == names.len() && literal > 0 && !key.ends_with('/') {
        match store.head(&base).await {
            Ok(object) if object.size > 0 => return Ok(vec![file(object, Vec::new())]),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error).or_fault(&listing),
        }
    }
    let pattern = Pattern::new(&names[literal..].join("/")).or_invalid(&listing)?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let objects: Vec<ObjectMeta> = store.list(Some(&base)).try_collect().await.or_fault(&listing)?;
    let wanted = objects.into_iter().filter_map(|object| {
        let mut below: Vec<String> = object.location.as_ref().split('/').skip(literal).map(str::to_owned).collect();
        let matches = (0..=below.len()).any(|depth| pattern.matches_with(&below[..depth].join("/"), options));
        let visible = !below.iter().any(|name| is_hidden(name));
        below.pop();
        (matches && visible).then(|| file(object, below))
    });
    Ok(wanted.collect())
}

impl File {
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
                coalesce_ranges(ranges, |range| store.get_range(key, range), 0).await.or_fault("cannot read it")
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
                ranges.iter().map(|range| read(range).or_fault("cannot read it")).collect()
            }
        }
    }

    /// The file on this machine: itself, or a temporary copy.
    pub async fn fetch(&self) -> Result<std::fs::File> {
        self.meter.fetch_add(self.size, Ordering::Relaxed);
        let (store, key) = match &self.place {
            Place::Disk(path) => return std::fs::File::open(path).or_invalid("cannot open it"),
            Place::Bucket(store, key) => (store, key),
        };
        let mut copy = tempfile::tempfile().or_fault("cannot make a temporary file")?;
        let mut chunks = store.get(key).await.or_fault("cannot download it")?.into_stream();
        while let Some(chunk) = chunks.try_next().await.or_fault("cannot download it")? {
            copy.write_all(&chunk).or_fault("cannot write a temporary file")?;
        }
        copy.rewind().or_fault("cannot read a temporary file")?;
        Ok(copy)
    }
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;

    use super::*;

    #[tokio::test]
    async fn a_bucket_is_listed_by_object_folder_or_glob() {
        let store = Arc::new(InMemory::new());
        for key in ["s/day=1/a.csv", "s/day=2/b.csv", "s/_SUCCESS", "s/c.tsv", "stock/d.csv"] {
            store.put(&key.into(), "x".into()).await.unwrap();
        }
        for (key, expected) in [
            ("s/c.tsv", vec!["s/c.tsv"]),
            ("s", vec!["s/c.tsv", "s/day=1/a.csv", "s/day=2/b.csv"]),
            ("s/*/b.csv", vec!["s/day=2/b.csv"]),
            ("s/day=[1]", vec!["s/day=1/a.csv"]),
            ("s/*.csv", vec![]),
        ] {
            let files = list_objects(store.clone(), "", key).await.unwrap();
            assert_eq!(files.iter().map(|file| &file.name[1..]).collect::<Vec<_>>(), expected, "{key}");
        }
    }
}
