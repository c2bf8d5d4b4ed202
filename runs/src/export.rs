//! Writes a model's outputs to a folder outside the store.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use adsl_engine::{Outputs, parquet_file};
use adsl_planner::error::{Context, Result};
use parquet::arrow::ArrowWriter;

/// Writes each table as `TABLE.parquet`, and returns the files' paths.
///
/// They are moved in only when all are whole, so that a failure leaves the last ones as they were.
pub fn write_outputs(outputs: &Outputs, folder: &Path) -> Result<Vec<PathBuf>> {
    let cannot_write = format!("cannot write to {}", folder.display());
    let aside = fs::create_dir_all(folder).and_then(|()| tempfile::tempdir_in(folder)).or_invalid(&cannot_write)?;
    let file = |folder: &Path, table: &str| folder.join(format!("{table}.parquet"));
    outputs.names().try_for_each(|table| write_table(outputs, table, &file(aside.path(), table)))?;
    let move_in = |table| fs::rename(file(aside.path(), table), file(folder, table)).map(|()| file(folder, table));
    outputs.names().map(move_in).collect::<Result<_, _>>().or_fault(&cannot_write)
}

fn write_table(outputs: &Outputs, table: &str, path: &Path) -> Result<()> {
    let cannot_write = format!("cannot write {}", path.display());
    let mut batches = outputs.batches(table)?;
    let first = batches.next().expect("a table has at least one batch")?;
    let (file, properties) = (File::create(path).or_fault(&cannot_write)?, parquet_file::properties(&first.schema()));
    let mut writer = ArrowWriter::try_new(file, first.schema(), Some(properties)).or_fault(&cannot_write)?;
    for batch in std::iter::once(Ok(first)).chain(batches) {
        writer.write(&batch?).or_fault(&cannot_write)?;
    }
    writer.into_inner().or_fault(&cannot_write)?.sync_all().or_fault(&cannot_write)
}
