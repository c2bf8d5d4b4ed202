//! Turns keys into row numbers, in key order, and back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, Int64Type, UInt64Type};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::chunks::{is_text, map_text};
use super::{IntegerIndex, MISSING};

/// The distinct keys of a table.
pub(super) struct KeyIndex {
    columns: Vec<Domain>,
    /// For each column but the first, the pairs that occur of a rank in the columns before it and a rank in it.
    prefixes: Vec<IntegerIndex>,
}

/// The distinct values of one column.
enum Domain {
    Integers(DataType, IntegerIndex),
    Text { sorted: Vec<Arc<str>>, ranks: HashMap<Arc<str>, u32> },
}

impl KeyIndex {
    /// Each chunk has all the key's columns, with no nulls.
    pub fn new(chunks: &[Vec<ArrayRef>]) -> Self {
        let mut index = Self { columns: Vec::new(), prefixes: Vec::new() };
        for place in 0..chunks[0].len() {
            let domain = Domain::new(&chunks.iter().map(|chunk| chunk[place].as_ref()).collect::<Vec<_>>());
            if place > 0 {
                let pair = |chunk: &Vec<ArrayRef>| domain.pairs(index.find(&chunk[..place]), &chunk[place]).collect();
                let pairs: Vec<Vec<i64>> = chunks.par_iter().map(pair).collect();
                index.prefixes.push(IntegerIndex::new(pairs.iter().map(|pairs| pairs.iter().copied())));
            }
            index.columns.push(domain);
        }
        index
    }

    pub fn len(&self) -> usize {
        self.prefixes.last().map_or(self.columns[0].len(), IntegerIndex::len)
    }

    /// The row of each key, or [`MISSING`].
    pub fn find(&self, keys: &[ArrayRef]) -> Vec<u32> {
        let later = self.columns[1..].iter().zip(&self.prefixes).zip(&keys[1..]);
        later.fold(self.columns[0].ranks(&keys[0]), |before, ((domain, prefixes), key)| {
            prefixes.ranks(domain.pairs(before, key))
        })
    }

    pub fn keys(&self, rows: &[u32]) -> Vec<ArrayRef> {
        let (mut keys, mut ranks) = (Vec::new(), rows.to_vec());
        for (domain, prefixes) in self.columns[1..].iter().zip(&self.prefixes).rev() {
            let (len, own): (i64, Vec<u32>);
            len = domain.len() as i64;
            (ranks, own) = ranks
                .iter()
                .map(|&rank| prefixes.value(rank))
                .map(|pair| ((pair / len) as u32, (pair % len) as u32))
                .unzip();
            keys.push(domain.values(&own));
        }
        keys.push(self.columns[0].values(&ranks));
        keys.reverse();
        keys
    }
}

impl Domain {
    fn new(chunks: &[&dyn Array]) -> Self {
        let kind = chunks[0].data_type();
        if !is_text(kind) {
            return Self::Integers(kind.clone(), IntegerIndex::new(chunks.iter().map(|chunk| ordinals(*chunk, kind))));
        }
        let distinct = chunks.par_iter().flat_map_iter(|chunk| {
            let mut distinct = HashSet::default();
            map_text(*chunk, (), |text| _ = distinct.insert(text));
            distinct
        });
        let mut sorted: Vec<&str> = distinct.collect();
        sorted.par_sort_unstable();
        sorted.dedup();
        let sorted: Vec<Arc<str>> = sorted.into_iter().map(Arc::from).collect();
        Self::Text { ranks: sorted.iter().cloned().zip(0..).collect(), sorted }
    }

    fn len(&self) -> usize {
        match self {
            Self::Integers(_, index) => index.len(),
            Self::Text { sorted, .. } => sorted.len(),
        }
    }

    fn ranks(&self, column: &ArrayRef) -> Vec<u32> {
        // A value that the key's type cannot hold becomes null, and so matches nothing.
        let recast = |kind| cast(column, kind).unwrap_or_else(|_| arrow::array::new_null_array(kind, column.len()));
        match self {
            Self::Text { ranks, .. } => {
                let column = if is_text(column.data_type()) { column.clone() } else { recast(&DataType::Utf8) };
                map_text(&column, MISSING, |text| *ranks.get(text).unwrap_or(&MISSING))
            }
            Self::Integers(kind, index) => {
                let column = recast(kind);
                let mut ranks = match column.as_primitive_opt::<Int32Type>() {
                    Some(narrow) => index.ranks(narrow.values().iter().map(|&value| value.into())),
                    None => index.ranks(ordinals(&column, kind).into_iter()),
                };
                column
                    .nulls()
                    .iter()
                    .flat_map(|nulls| nulls.iter().zip(0..))
                    .filter(|(valid, _)| !valid)
                    .for_each(|(_, row)| ranks[row] = MISSING);
                ranks
            }
        }
    }

    /// Each rank `before`, combined with the rank of this column's value. A missing part gives a pair that is in no index.
    fn pairs(&self, before: Vec<u32>, column: &ArrayRef) -> impl Iterator<Item = i64> + use<> {
        let len = self.len() as i64;
        let pair = move |(before, own): (u32, u32)| {
            if before.max(own) == MISSING { -1 } else { i64::from(before) * len + i64::from(own) }
        };
        before.into_iter().zip(self.ranks(column)).map(pair)
    }

    fn values(&self, ranks: &[u32]) -> ArrayRef {
        match self {
            Self::Text { sorted, .. } => {
                Arc::new(StringArray::from_iter_values(ranks.iter().map(|&rank| &*sorted[rank as usize])))
            }
            Self::Integers(DataType::UInt64, index) => Arc::new(UInt64Array::from_iter_values(
                ranks.iter().map(|&rank| (index.value(rank) ^ i64::MIN).cast_unsigned()),
            )),
            Self::Integers(kind, index) => {
                let values = Int64Array::from_iter_values(ranks.iter().map(|&rank| index.value(rank)));
                cast(&values, kind).expect("the values came from this type")
            }
        }
    }
}

/// Integers or dates, as `i64`s in the same order.
fn ordinals(column: &dyn Array, kind: &DataType) -> Vec<i64> {
    match kind {
        DataType::UInt64 => {
            column.as_primitive::<UInt64Type>().values().iter().map(|value| value.cast_signed() ^ i64::MIN).collect()
        }
        DataType::Int32 => column.as_primitive::<Int32Type>().values().iter().map(|&value| value.into()).collect(),
        _ => cast(column, &DataType::Int64)
            .expect("a key is an integer, a date or text")
            .as_primitive::<Int64Type>()
            .values()
            .to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_rank_by_value_and_text_by_its_bytes() {
        let text = |values: &[&str]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
        let numbers = |values: &[u64]| Arc::new(UInt64Array::from(values.to_vec())) as ArrayRef;
        let keys = vec![text(&["é", "a", "Z", "a"]), numbers(&[1, u64::MAX, 9, 10])];
        let index = KeyIndex::new(std::slice::from_ref(&keys));
        assert_eq!(index.find(&keys), [3, 2, 0, 1]);
        assert_eq!(index.keys(&[3, 2, 0, 1]), keys);
        assert_eq!(index.find(&[text(&["Z", "b"]), numbers(&[10, 1])]), [MISSING; 2]);
    }
}
