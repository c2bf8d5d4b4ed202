//! A hash of every key and parameter bit, and of the standard errors.

use adsl_planner::error::{Context, Result};
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::ParameterRows;
use crate::evaluate::ParameterTable;

/// `keys` has the key columns of each of `tables`. They count as they print, so that the width of a file's integers
/// makes no difference.
pub fn fingerprint<'a>(
    tables: &[ParameterTable],
    keys: &[RecordBatch],
    state: &[ParameterRows],
    errors: impl Iterator<Item = &'a [f64]>,
) -> Result<String> {
    const AT_ONCE: usize = 1 << 12;
    let mut hasher = blake3::Hasher::new();
    for (table, keys) in tables.iter().zip(keys) {
        hasher.update(&(table.name.len() as u64).to_le_bytes()).update(table.name.as_bytes());
        for key in keys.columns() {
            let printed: ArrayRef = cast(key, &DataType::Utf8).or_fault("cannot hash the keys")?;
            let printed = printed.as_string::<i32>();
            let text = |row| printed.value(row).as_bytes();
            hasher.update(&((0..key.len()).map(|row| text(row).len() as u64 + 1).sum::<u64>()).to_le_bytes());
            for first in (0..key.len()).step_by(AT_ONCE) {
                // UTF-8 never has this byte, so it can end each key.
                hasher.update(
                    &Vec::from_iter((first..key.len().min(first + AT_ONCE)).map(text).chain([&[][..]])).join(&0xff),
                );
            }
        }
        for (id, _) in &table.parameters {
            let bytes = state[id.index()].value.inner();
            hasher.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        }
    }
    // A NaN's bits differ by machine.
    errors.flatten().for_each(|error| _ = hasher.update(&if error.is_finite() { *error } else { -1.0 }.to_le_bytes()));
    Ok(hasher.finalize().to_hex().to_string())
}
