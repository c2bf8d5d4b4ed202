//! Collects the distinct keys of a stream of rows.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, BinaryArray, StringArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{partition, take_arrays};
use arrow::datatypes::DataType;

use super::cells::{is_text, map_text, of_ordinals, ordinals};
use super::text::TextTable;
use super::{IntegerIndex, KeyCodec, MISSING};
use crate::error::{Context, Error, Result};

/// Any number of threads may add to it at once.
pub(crate) struct Distinct {
    codec: KeyCodec,
    seen: Mutex<Seen>,
}

struct Seen {
    table: TextTable,
    bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl Distinct {
    pub fn new(kinds: &[DataType]) -> Result<Self> {
        Ok(Self { codec: KeyCodec::of_key(kinds)?, seen: Mutex::default() })
    }

    /// The columns have no nulls. Returns the memory that the keys so far take.
    pub fn add(&self, columns: &[ArrayRef]) -> Result<usize> {
        let keys = self.codec.encode(&fewer(columns)?)?.into_bytes();
        let keys = Vec::from_iter((0..keys.len()).map(|row| keys.value(row)));
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        keys.chunks(1 << 10).try_for_each(|keys| seen.add(keys))?;
        Ok(seen.bytes.len() + seen.table.room() * (TextTable::BYTES_PER_TEXT + size_of::<i32>()))
    }

    /// The keys since the last call, in no set order.
    pub fn take(&self) -> Result<Vec<ArrayRef>> {
        let Seen { bytes, offsets, .. } =
            std::mem::take(&mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner));
        self.codec.decode(BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None))
    }
}

impl Default for Seen {
    fn default() -> Self {
        Self { table: TextTable::with_room_for(0), bytes: Vec::new(), offsets: vec![0] }
    }
}

impl Seen {
    fn key(&self, number: u32) -> &[u8] {
        &self.bytes[self.offsets[number as usize] as usize..self.offsets[number as usize + 1] as usize]
    }

    fn add(&mut self, keys: &[&[u8]]) -> Result<()> {
        let found = self.table.find(keys, |number| self.key(number));
        let mut new: Vec<&[u8]> =
            keys.iter().zip(found).filter(|(_, found)| *found == MISSING).map(|(key, _)| *key).collect();
        new.sort_unstable();
        new.dedup();
        let count = self.offsets.len() - 1;
        if count + new.len() > self.table.room() {
            self.table = TextTable::with_room_for(0);
            self.table = TextTable::of(count, 2 * (count + new.len()), |number| self.key(number));
        }
        self.table.insert(&new, count as u32);
        for key in new {
            self.bytes.extend_from_slice(key);
            let too_long =
                |_| Error::Invalid("the distinct keys of a `by` table are over 2 GiB; narrow it with `sql`".to_owned());
            self.offsets.push(self.bytes.len().try_into().map_err(too_long)?);
        }
        Ok(())
    }
}

/// Drops the repeats that are cheap to find.
fn fewer(columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    match columns {
        [column] if matches!(column.data_type(), DataType::Dictionary(..)) => {
            let mut used = Vec::new();
            map_text(column, (), |text| used.push(text));
            Ok(vec![Arc::new(StringArray::from(used))])
        }
        [column] if !is_text(column.data_type()) => {
            let ordinals = ordinals(column);
            let index = IntegerIndex::new([ordinals.iter().copied()].into_iter());
            Ok(vec![of_ordinals(index.values(), column.data_type())])
        }
        _ => {
            let runs = partition(columns).or_fault("cannot compare keys")?.ranges();
            let firsts = UInt32Array::from_iter_values(runs.into_iter().map(|run| run.start as u32));
            take_arrays(columns, &firsts, None).or_fault("cannot select keys")
        }
    }
}
