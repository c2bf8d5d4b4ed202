//! Keys as bytes that sort as they do, whichever table they come from and however its files hold them.

use std::sync::Arc;

use adsl_core::kernel::Simd;
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::compute::{max_binary, min_binary};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use super::cells::{is_text, of_ordinals, ordinals, recast};
use super::text::{hash, mix};
use crate::error::{Context, Result};

const ENCODING: &str = "cannot compare keys";

pub struct KeyCodec {
    kinds: Vec<DataType>,
    /// Absent for a single column of integers, dates or text, which needs no encoding.
    rows: Option<RowConverter>,
}

pub enum SortKeys {
    Integers(Vec<i64>),
    Bytes(BinaryArray),
}

impl KeyCodec {
    /// For the columns of a key, whose nulls are an error wherever they land.
    pub fn of_key(kinds: &[DataType]) -> Result<Self> {
        let codec = Self::of_columns(kinds)?;
        let is_plain = matches!(&codec.kinds[..], [kind] if kind.is_integer() || matches!(kind, DataType::Date32 | DataType::Utf8));
        Ok(if is_plain { Self { rows: None, ..codec } } else { codec })
    }

    pub fn of_columns(kinds: &[DataType]) -> Result<Self> {
        let kinds =
            Vec::from_iter(kinds.iter().map(|kind| if is_text(kind) { &DataType::Utf8 } else { kind }).cloned());
        let rows = RowConverter::new(kinds.iter().map(|kind| SortField::new(widest(kind).clone())).collect());
        Ok(Self { kinds, rows: Some(rows.or_invalid(ENCODING)?) })
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<SortKeys> {
        let Some(rows) = &self.rows else {
            let column = recast(&columns[0], &self.kinds[0]);
            return Ok(match column.as_string_opt::<i32>() {
                Some(texts) => SortKeys::Bytes(texts.clone().into()),
                None => SortKeys::Integers(ordinals(&column)),
            });
        };
        let columns =
            Vec::from_iter(columns.iter().zip(&self.kinds).map(|(column, kind)| recast(column, widest(kind))));
        rows.convert_columns(&columns).and_then(|rows| rows.try_into_binary()).map(SortKeys::Bytes).or_invalid(ENCODING)
    }

    /// The columns of some of [`SortKeys::bytes`].
    pub fn decode(&self, keys: BinaryArray) -> Result<Vec<ArrayRef>> {
        let Some(rows) = &self.rows else {
            return Ok(vec![match &self.kinds[0] {
                DataType::Utf8 => Arc::new(StringArray::try_from_binary(keys).or_fault(ENCODING)?),
                kind => of_ordinals((0..keys.len()).map(|row| to_integer(keys.value(row))), kind),
            }]);
        };
        let columns = rows.convert_rows(&rows.from_binary(keys)).or_fault(ENCODING)?;
        Ok(columns.iter().zip(&self.kinds).map(|(column, kind)| recast(column, kind)).collect())
    }
}

fn widest(kind: &DataType) -> &DataType {
    if *kind == DataType::Int32 { &DataType::Int64 } else { kind }
}

fn to_bytes(integer: i64) -> [u8; 8] {
    (integer ^ i64::MIN).to_be_bytes()
}

fn to_integer(bytes: &[u8]) -> i64 {
    bytes.first_chunk().map_or(0, |bytes| i64::from_be_bytes(*bytes)) ^ i64::MIN
}

impl SortKeys {
    pub fn bytes(&self, row: usize) -> Vec<u8> {
        match self {
            Self::Integers(keys) => to_bytes(keys[row]).to_vec(),
            Self::Bytes(keys) => keys.value(row).to_vec(),
        }
    }

    /// The least and the greatest, as [`Self::bytes`].
    pub fn span(&self) -> [Vec<u8>; 2] {
        let span = match self {
            Self::Integers(keys) => [keys.iter().copied().min(), keys.iter().copied().max()]
                .map(|key| key.map(|key| to_bytes(key).to_vec())),
            Self::Bytes(keys) => [min_binary(keys), max_binary(keys)].map(|key| key.map(<[u8]>::to_vec)),
        };
        span.map(Option::unwrap_or_default)
    }

    pub fn into_bytes(self) -> BinaryArray {
        match self {
            Self::Integers(keys) => BinaryArray::from_iter_values(keys.into_iter().map(to_bytes)),
            Self::Bytes(keys) => keys,
        }
    }

    pub fn hashes(&self) -> Vec<u64> {
        match self {
            Self::Integers(keys) => keys.iter().map(|key| mix(key.cast_unsigned())).collect(),
            Self::Bytes(keys) => (0..keys.len()).map(|row| hash(keys.value(row))).collect(),
        }
    }

    /// For each key, how many of the sorted `edges` are at or below it.
    pub fn ranges(&self, edges: &[Vec<u8>]) -> Vec<u32> {
        match self {
            Self::Integers(keys) => ranges(keys, &Vec::from_iter(edges.iter().map(|edge| to_integer(edge)))),
            Self::Bytes(keys) => {
                // Most comparisons end with the first eight bytes, as one integer.
                let prefixes = Vec::from_iter((0..keys.len()).map(|row| prefix(keys.value(row))));
                let edge_prefixes = Vec::from_iter(edges.iter().map(|edge| prefix(edge)));
                let mut ranges = ranges(&prefixes, &edge_prefixes);
                for (row, (range, own)) in ranges.iter_mut().zip(&prefixes).enumerate() {
                    if edge_prefixes[..*range as usize].last() == Some(own) {
                        *range = edges[..*range as usize].partition_point(|edge| **edge <= *keys.value(row)) as u32;
                    }
                }
                ranges
            }
        }
    }

    /// A row of each key that comes more than once.
    pub fn repeated(&self) -> Vec<usize> {
        fn repeated<K: Ord>(keys: impl Iterator<Item = K>) -> Vec<usize> {
            let mut sorted: Vec<(K, usize)> = keys.zip(0..).collect();
            sorted.sort_unstable();
            sorted.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() > 1).map(|same| same[0].1).collect()
        }
        match self {
            Self::Integers(keys) => repeated(keys.iter().copied()),
            Self::Bytes(keys) => repeated(self.hashes().into_iter().zip(keys)),
        }
    }
}

fn prefix(key: &[u8]) -> u64 {
    let short = || key.iter().zip((0..8).rev()).fold(0, |prefix, (&byte, at)| prefix | u64::from(byte) << (8 * at));
    key.first_chunk().map_or_else(short, |bytes| u64::from_be_bytes(*bytes))
}

fn ranges<K: Ord + Copy>(keys: &[K], edges: &[K]) -> Vec<u32> {
    /// Comparing all keys with each of so few edges is a vector loop, and quicker than a search.
    const FEW: usize = 16;
    let (range, Some(&first)) = (|edges: &[K], key: K| edges.partition_point(|&edge| edge <= key), keys.first()) else {
        return Vec::new();
    };
    Simd::chosen().run(
        #[inline(always)]
        || {
            // Keys that come in order span few ranges, or one.
            let (mut least, mut greatest) = (first, first);
            for &key in keys {
                (least, greatest) = (least.min(key), greatest.max(key));
            }
            let (low, high) = (range(edges, least), range(edges, greatest));
            if high - low > FEW {
                return keys.iter().map(|&key| (low + range(&edges[low..high], key)) as u32).collect();
            }
            let mut ranges = vec![low as u32; keys.len()];
            for (ranges, keys) in ranges.chunks_mut(1 << 10).zip(keys.chunks(1 << 10)) {
                for &edge in &edges[low..high] {
                    for (range, &key) in ranges.iter_mut().zip(keys) {
                        *range += u32::from(edge <= key);
                    }
                }
            }
            ranges
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_begin_alike_fall_on_their_side_of_an_edge() {
        let edges = ["a", "customer-2", "customer-5", "d"].map(|edge| edge.as_bytes().to_vec());
        let keys = ["", "a", "a\0", "customer", "customer-2", "customer-49", "customer-5", "customes", "d"];
        assert_eq!(SortKeys::Bytes(BinaryArray::from_iter_values(keys)).ranges(&edges), [0, 1, 1, 1, 2, 2, 3, 3, 4]);
    }
}
