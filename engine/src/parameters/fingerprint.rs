//! A hash of every key and parameter bit.

use adsl_core::train::State;
use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::evaluate::ParameterTable;

/// `keys` has the key columns of each of `tables`. They count as they print, so that the width of a file's integers
/// makes no difference.
pub fn fingerprint(tables: &[ParameterTable], keys: &[RecordBatch], state: &State) -> Result<String, ArrowError> {
    let mut hasher = blake3::Hasher::new();
    let mut add = |bytes: &[u8]| {
        hasher.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
    };
    for (table, keys) in tables.iter().zip(keys) {
        add(table.name.as_bytes());
        for key in keys.columns() {
            let formatter = ArrayFormatter::try_new(key, &FormatOptions::default())?;
            // UTF-8 never has this byte, so it can end each key.
            let printed = |row| formatter.value(row).to_string().into_bytes().into_iter().chain([0xff]);
            add(&Vec::from_iter((0..key.len()).flat_map(printed)));
        }
        for (id, _) in &table.parameters {
            add(&Vec::from_iter(state.parameters[id.index()].value.iter().flat_map(|value| value.to_le_bytes())));
        }
    }
    Ok(hasher.finalize().to_hex().to_string())
}
