//! The hash of a row's key, from which its random draws follow.

use arrow::array::ArrayRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rayon::prelude::*;

use crate::error::{Context, Result};

/// Two 24-bit words for each row, and for a row 0 if there is none. `keys` gives the columns of some rows.
///
/// A key is hashed as text, so that its draws outlast a change of its type.
pub(crate) fn key_digests(
    seed: u64,
    rows: usize,
    keys: impl Fn(&[u32]) -> Vec<ArrayRef> + Sync,
) -> Result<[Vec<u32>; 2]> {
    let digests = |rows: &[u32]| {
        let (keys, options) = (keys(rows), FormatOptions::new());
        let columns = keys.iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns: Vec<_> = columns.collect::<Result<_, _>>().or_fault("cannot spell a key")?;
        let digest = |row| {
            let mut hasher = blake3::Hasher::new();
            hasher.update(&seed.to_le_bytes());
            for cell in columns.iter().map(|column| column.value(row).to_string()) {
                hasher.update(&(cell.len() as u64).to_le_bytes()).update(cell.as_bytes());
            }
            let [a, b, c, d, e, f, ..] = *hasher.finalize().as_bytes();
            [[a, b, c, 0], [d, e, f, 0]].map(u32::from_le_bytes)
        };
        Ok((0..rows.len()).map(digest).collect())
    };
    let all =
        Vec::from_iter(0..rows as u32).par_chunks(8192).map(digests).collect::<Result<Vec<Vec<[u32; 2]>>>>()?.concat();
    Ok([0, 1].map(|half| all.iter().map(|words| words[half]).chain((rows == 0).then_some(0)).collect()))
}
