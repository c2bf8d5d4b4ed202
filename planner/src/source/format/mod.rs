//! Opens files of each format as they are, with no thought yet for the other files of their table.

mod delimited;
mod parquet;
mod spool;

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::cells::Profile;
use super::failure::{distinct_names, within};
use super::files::{self, File};
use crate::error::{Context, Error, Result};
use crate::job::{Format, TableSpec};

/// One file of a table.
pub(super) struct Part {
    /// Its path or URL.
    pub name: String,
    /// The columns that `rows` has, under their folded names, and then one for each of `constants`.
    pub columns: Vec<(String, Found)>,
    /// The values of its Hive folders.
    pub constants: Vec<String>,
    pub rows: Box<dyn Rows>,
}

/// What a file holds in a column.
pub(super) enum Found {
    Typed(DataType),
    /// Text, which may spell numbers or dates.
    Cells(Box<Profile>),
}

/// A file's rows, in chunks that can be read side by side.
pub(super) trait Rows: Send + Sync {
    /// The number of rows in each chunk.
    fn chunks(&self) -> Vec<usize>;

    /// Reads `columns`, given by rising position. Each comes with the type that it is bound for, as a hint.
    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>>;
}

pub(super) async fn open_all(path: &str, spec: &TableSpec, threads: usize) -> Result<Vec<Part>> {
    let spec = Arc::new(spec.clone());
    let opening = files::list(path).await?.into_iter().map(|file| {
        let spec = spec.clone();
        async move { open(&file, spec).await.map_err(|error| within(&file.name, error)) }
    });
    let opening: Vec<_> = opening.collect();
    let mut parts: Vec<Part> = futures::stream::iter(opening).buffered(threads).try_collect().await?;
    parts.retain(|part| part.columns.len() > part.constants.len());
    if parts.is_empty() {
        return Err(Error::Invalid(format!("there is no data at {path}: no file is there, or each is empty")));
    }
    Ok(parts)
}

async fn open(file: &File, spec: Arc<TableSpec>) -> Result<Part> {
    let name = file.name.to_lowercase();
    let (stem, compression) = match name.rsplit_once('.') {
        Some((stem, "gz" | "gzip")) => (stem, FileCompressionType::GZIP),
        Some((stem, "zst" | "zstd")) => (stem, FileCompressionType::ZSTD),
        Some((stem, "bz2")) => (stem, FileCompressionType::BZIP2),
        Some((stem, "xz")) => (stem, FileCompressionType::XZ),
        _ => (name.as_str(), FileCompressionType::UNCOMPRESSED),
    };
    let mut part = match spec.format.map_or_else(|| format_of(stem), Ok)? {
        Format::Parquet => parquet::open(file).await?,
        _ => {
            let (bytes, name, spec) = (file.fetch().await?, file.name.clone(), spec.clone());
            let read = move || {
                let bytes: Box<dyn Read> = compression.convert_read(bytes).or_invalid("cannot decompress it")?;
                delimited::open(name, bytes, &spec)
            };
            tokio::task::spawn_blocking(read).await.or_invalid("cannot read it")??
        }
    };
    distinct_names(part.columns.iter().map(|(name, _)| name))?;
    for (name, value) in file.partitions() {
        if part.columns.iter().all(|(own, _)| *own != name) {
            let mut profile = Profile::default();
            profile.observe(&value, 0, &spec);
            part.columns.push((name, Found::Cells(Box::new(profile))));
            part.constants.push(value);
        }
    }
    Ok(part)
}

fn format_of(name: &str) -> Result<Format> {
    match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "parquet" | "parq" | "pq" => Ok(Format::Parquet),
        "csv" | "tsv" | "tab" | "psv" | "txt" => Ok(Format::Csv),
        _ => Err(Error::Invalid(
            "its extension names no format; set `format`, as in format = \"csv\", \
             or leave the file out with a glob, as in path = \"sales/*.csv\""
                .to_owned(),
        )),
    }
}
