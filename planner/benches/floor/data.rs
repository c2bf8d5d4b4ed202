//! Reads the benchmark's tables, whose keys are row numbers already and whose rows are in key order.

use std::fs::File;
use std::path::Path;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{ArrowPrimitiveType, UInt8Type, UInt32Type};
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
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let cast = |chunk: ArrayRef| cast_with_options(&chunk, &T::DATA_TYPE, &strict).unwrap();
    chunks(folder, table, name).flat_map(|chunk| cast(chunk).as_primitive::<T>().values().to_vec()).collect()
}

/// A column of the items, in `order`.
pub fn item_keys(folder: &Path, name: &str, order: &[u32]) -> Vec<u32> {
    let keys = column::<UInt32Type>(folder, "items", name);
    order.iter().map(|&item| keys[item as usize]).collect()
}

/// The items' sales, in `order`, and in as few bits as Adsl keeps them.
pub fn sales(folder: &Path, order: &[u32]) -> Vec<[u8; WEEKS]> {
    let units = column::<UInt8Type>(folder, "sales", "units");
    order.iter().map(|&item| units.as_chunks().0[item as usize]).collect()
}
