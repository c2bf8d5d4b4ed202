//! Reads the benchmark's tables, whose keys are row numbers already and whose rows are in key order.

use std::fs::File;
use std::path::Path;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::ArrowPrimitiveType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

pub const WEEKS: usize = 156;
pub const YEAR: usize = 52;

pub fn chunks(folder: &Path, table: &str, name: &str) -> impl Iterator<Item = ArrayRef> + use<> {
    let file = File::open(folder.join(table).with_extension("parquet")).unwrap();
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let mask = ProjectionMask::columns(builder.parquet_schema(), [name]);
    builder.with_projection(mask).build().unwrap().map(|batch| batch.unwrap().column(0).clone())
}

pub fn column<T: ArrowPrimitiveType>(folder: &Path, table: &str, name: &str) -> Vec<T::Native> {
    let numbers = |chunk: ArrayRef| cast(&chunk, &T::DATA_TYPE).unwrap().as_primitive::<T>().values().to_vec();
    chunks(folder, table, name).flat_map(numbers).collect()
}
