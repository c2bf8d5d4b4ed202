//! Turns keys into row numbers, in key order.

use std::sync::Arc;

use adsl_core::numbers::Numbers;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};

use super::cells::{is_text, of_ordinals, ordinals, recast};
use super::stored::{KeyColumn, Keys};
use super::text::{TextIndex, TextTable};
use super::{IntegerIndex, MISSING};
use crate::codec::Cells;
use crate::error::Result;

/// The distinct keys of a table. It is needed only while tables are loaded.
pub(crate) struct KeyIndex {
    columns: Vec<Domain>,
    /// For each column but the first, the pairs that occur of a rank in the columns before it and a rank in it.
    prefixes: Vec<IntegerIndex>,
}

/// The distinct values of one column.
enum Domain {
    Integers(DataType, IntegerIndex),
    Text(TextIndex),
}

impl KeyIndex {
    /// In each column of a key.
    pub const MOST_TEXT_BYTES: usize = TextIndex::MOST_BYTES;

    /// Each chunk has all the key's columns, with no nulls. There is at least one.
    pub fn new(chunks: &[&[ArrayRef]]) -> Result<Self> {
        let mut index = Self { columns: Vec::new(), prefixes: Vec::new() };
        for place in 0..chunks[0].len() {
            let domain = Domain::new(&chunks.iter().map(|chunk| chunk[place].as_ref()).collect::<Vec<_>>())?;
            if place > 0 {
                let pair = |chunk: &&[ArrayRef]| domain.pairs(index.find(&chunk[..place]), &chunk[place]).collect();
                let pairs: Vec<Vec<i64>> = chunks.iter().map(pair).collect();
                index.prefixes.push(IntegerIndex::new(pairs.iter().map(|pairs| pairs.iter().copied())));
            }
            index.columns.push(domain);
        }
        Ok(index)
    }

    /// About the most memory that building the index of some chunks takes, beside themselves.
    pub fn bytes_to_build(chunks: &[&[ArrayRef]]) -> usize {
        let bytes = |column: &ArrayRef| {
            column.len() * if is_text(column.data_type()) { TextTable::BYTES_PER_TEXT } else { 2 * size_of::<i64>() }
        };
        Self::text_bytes(chunks) + chunks.iter().copied().flatten().map(bytes).sum::<usize>()
    }

    /// What the chunks' own text takes meanwhile, as does the index's copy of it.
    pub fn text_bytes(chunks: &[&[ArrayRef]]) -> usize {
        chunks.iter().copied().flatten().filter(|column| is_text(column.data_type())).map(Cells::bytes).sum()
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

    pub fn keys(&self) -> Keys {
        let (mut columns, mut ranks) = (Vec::new(), None::<Vec<u32>>);
        for (domain, prefixes) in self.columns[1..].iter().zip(&self.prefixes).rev() {
            let pairs =
                ranks.unwrap_or_else(|| (0..self.len() as u32).collect()).into_iter().map(|rank| prefixes.value(rank));
            let len = domain.len() as i64;
            let (before, own): (_, Vec<u32>) = pairs.map(|pair| ((pair / len) as u32, (pair % len) as u32)).unzip();
            columns.push(domain.column(Some(&own)));
            ranks = Some(before);
        }
        columns.push(self.columns[0].column(ranks.as_deref()));
        columns.reverse();
        Keys(columns)
    }
}

impl Domain {
    fn new(chunks: &[&dyn Array]) -> Result<Self> {
        let kind = chunks[0].data_type().clone();
        let index = match kind {
            _ if is_text(&kind) => return TextIndex::new(chunks).map(Self::Text),
            DataType::Int64 => {
                IntegerIndex::new(chunks.iter().map(|chunk| chunk.as_primitive::<Int64Type>().values().iter().copied()))
            }
            _ => IntegerIndex::new(chunks.iter().map(|chunk| ordinals(*chunk))),
        };
        Ok(Self::Integers(kind, index))
    }

    fn len(&self) -> usize {
        match self {
            Self::Integers(_, index) => index.len(),
            Self::Text(index) => index.sorted.len(),
        }
    }

    fn ranks(&self, column: &ArrayRef) -> Vec<u32> {
        let (kind, index) = match self {
            Self::Text(index) if is_text(column.data_type()) => return index.ranks(column),
            Self::Text(index) => return index.ranks(&recast(column, &DataType::Utf8)),
            Self::Integers(kind, index) => (kind, index),
        };
        let column = recast(column, kind);
        let mut ranks = match kind {
            DataType::Int32 => index.ranks(column.as_primitive::<Int32Type>().values().iter().map(|&key| key.into())),
            DataType::Int64 => index.ranks(column.as_primitive::<Int64Type>().values().iter().copied()),
            _ => index.ranks(ordinals(&column).into_iter()),
        };
        if let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) {
            (!nulls.inner()).set_indices().for_each(|row| ranks[row] = MISSING);
        }
        ranks
    }

    /// Each rank `before`, combined with the rank of this column's value. A missing part gives a pair that is in no index.
    fn pairs(&self, before: Vec<u32>, column: &ArrayRef) -> impl Iterator<Item = i64> + use<> {
        let len = self.len() as i64;
        let pair = move |(before, own): (u32, u32)| {
            if before.max(own) == MISSING { -1 } else { i64::from(before) * len + i64::from(own) }
        };
        before.into_iter().zip(self.ranks(column)).map(pair)
    }

    fn column(&self, ranks: Option<&[u32]>) -> KeyColumn {
        let step = match self {
            Self::Integers(DataType::Timestamp(..), index) | Self::Integers(_, index @ IntegerIndex::Range { .. }) => {
                index.even_step()
            }
            _ => None,
        };
        let values = match self {
            Self::Text(index) => Arc::new(index.sorted.clone()),
            Self::Integers(kind, index) => {
                of_ordinals(index.values().take(if step.is_some() { 1 } else { index.len() }), kind)
            }
        };
        KeyColumn { values: Cells(values), step, places: ranks.map(Numbers::narrowest) }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{StringArray, TimestampSecondArray, UInt64Array};

    use super::*;

    #[test]
    fn times_come_back_whether_or_not_their_steps_are_even() {
        for hours in [[2, 0, 1], [5, 0, 1]] {
            let times = Arc::new(TimestampSecondArray::from_iter_values(hours.map(|it| 3600 * it - 7))) as ArrayRef;
            let index = KeyIndex::new(&[std::slice::from_ref(&times)]).unwrap();
            assert_eq!(index.find(std::slice::from_ref(&times)), [2, 0, 1]);
            assert_eq!(index.keys().select(&[2, 0, 1]), [times]);
        }
    }

    #[test]
    fn keys_rank_by_value_and_text_by_its_bytes() {
        let text = |values: &[&str]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
        let numbers = |values: &[u64]| Arc::new(UInt64Array::from(values.to_vec())) as ArrayRef;
        let keys = vec![text(&["é", "a", "Z", "a"]), numbers(&[1, u64::MAX, 9, 10])];
        let index = KeyIndex::new(&[&keys]).unwrap();
        assert_eq!(index.find(&keys), [3, 2, 0, 1]);
        assert_eq!(index.keys().select(&[3, 2, 0, 1]), keys);
        assert_eq!(index.find(&[text(&["Z", "b"]), numbers(&[10, 1])]), [MISSING; 2]);
    }
}
