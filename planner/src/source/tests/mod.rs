//! Jobs over real files in a temporary folder.

mod calendar;
mod derived;
mod folders;
mod formats;
mod keys;
mod lineage;
#[cfg(unix)]
mod postgres;
mod reproducible;
mod untidy;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;

use super::*;
use crate::error::Result;
use crate::job::Job;
use crate::memory::MemoryBudget;

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn write_parquet<const N: usize>(&self, name: &str, columns: [(&str, ArrayRef); N]) {
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        self.write(name, writer.into_inner().unwrap());
    }

    /// Opens a job with these lines under `[tables]`.
    async fn open(&self, tables: &str) -> Result<Sources> {
        self.write("job.toml", format!("model = 'model.adsl'\n[tables]\n{tables}"));
        let job = Job::load(&self.0.path().join("job.toml"), &[])?;
        // Spawned, since callers count on the future being `Send`.
        tokio::spawn(async move { Sources::open(&job, 2, &MemoryBudget::unlimited()).await }).await.unwrap()
    }

    /// All that reading table `T` gives, or the message of its failure.
    async fn show(&self, tables: &str) -> String {
        let shown = async { read(&self.open(tables).await?, "T").await };
        shown.await.unwrap_or_else(|error| {
            assert_eq!(error.exit_code(), 2, "{error}");
            error.to_string().replace(&format!("{}/", self.0.path().display()), "")
        })
    }
}

fn array(array: impl arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(array)
}

/// The columns with their types, then the rows in order, as in `a:Int64 b:Boolean | 1 true | 2 ∅`.
fn render(schema: &Schema, batches: &[RecordBatch]) -> String {
    let options = FormatOptions::new().with_null("∅");
    let mut lines = Vec::new();
    for batch in batches {
        let columns: Vec<_> =
            batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.sort();
    let header: Vec<_> =
        schema.fields().iter().map(|field| format!("{}:{}", field.name(), field.data_type())).collect();
    lines.insert(0, header.join(" ").replace("Utf8View", "Text"));
    lines.join(" | ")
}

async fn read(sources: &Sources, table: &str) -> Result<String> {
    let schema = sources.schema(table);
    let columns: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let streams = futures::stream::select_all(sources.read(table, &columns).await?);
    let batches: Vec<_> = streams.try_collect().await.map_err(|error| read_error(table, error))?;
    assert!(batches.iter().all(|batch| batch.schema() == schema));
    Ok(render(&schema, &batches))
}

async fn query(sources: &Sources, text: &str) -> String {
    let frame = sources.query(text).await.unwrap();
    render(frame.schema().as_arrow(), &frame.clone().collect().await.unwrap())
}

#[track_caller]
fn assert_has(message: &str, expected: &str) {
    assert!(message.contains(expected), "{message}");
}
