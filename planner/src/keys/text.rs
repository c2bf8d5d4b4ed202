//! Numbers a set of texts. A look-up of a short one costs a single cache miss, and many are under way at once.

use std::sync::Arc;

use adsl_core::kernel::prefetch;
use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, NullBufferBuilder, StringArray, StringBuilder,
};
use arrow::datatypes::{DataType, Int32Type};
use bytesize::ByteSize;
use rayon::prelude::*;

use super::MISSING;
use super::cells::map_text;
use crate::error::{Context, Error, Result};

/// A text of up to this many bytes lies in its slot. A longer one has its hash there.
const INLINE: usize = 11;
/// How many look-ups ahead a slot is fetched.
const AHEAD: usize = 32;

/// The same on every machine, as it decides how tables are partitioned.
pub fn hash(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<8>();
    let rest = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    mix(words.iter().fold(bytes.len() as u64, |hash, word| mix(hash ^ u64::from_le_bytes(*word))) ^ rest)
}

#[inline]
pub(super) fn mix(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Slot {
    head: u64,
    /// Its highest byte is the length, or all ones for a text that is too long.
    tail: u32,
    number: u32,
}

impl Slot {
    /// Words that overlap cover every byte, with no loop over them.
    #[inline]
    fn of(text: &[u8]) -> Self {
        let len = text.len();
        let word = |at: usize| u32::from_le_bytes([text[at], text[at + 1], text[at + 2], text[at + 3]]);
        let (head, tail) = match len {
            0 => (0, 0),
            1..4 => (u64::from_le_bytes([text[0], text[len / 2], text[len - 1], 0, 0, 0, 0, 0]), 0),
            4..=INLINE => (u64::from(word(0)) << 32 | u64::from(word(4.min(len - 4))), word(len - 4) >> 8),
            _ => (hash(text), u32::MAX),
        };
        Self { head, tail: tail | (len as u32) << 24, number: MISSING }
    }
}

/// An open-addressed table from texts to their numbers. The texts themselves are kept by its owner.
pub(super) struct TextTable {
    slots: Vec<Slot>,
}

impl TextTable {
    pub const BYTES_PER_TEXT: usize = size_of::<Slot>() * 3 / 2;

    pub fn with_room_for(texts: usize) -> Self {
        Self { slots: vec![Slot::of(&[]); texts * 3 / 2 + 1] }
    }

    pub fn room(&self) -> usize {
        (self.slots.len() - 1) * 2 / 3
    }

    #[inline]
    fn home(&self, slot: &Slot) -> usize {
        ((u128::from(mix(slot.head ^ u64::from(slot.tail).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
            * self.slots.len() as u128)
            >> 64) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// Where a text is, or would go. `is_same` is asked about the number of a long text whose hash matches.
    #[inline]
    fn probe(&self, wanted: &Slot, mut at: usize, is_same: impl Fn(u32) -> bool) -> usize {
        loop {
            let slot = &self.slots[at];
            let matches = slot.head == wanted.head && slot.tail == wanted.tail;
            if slot.number == MISSING || matches && (wanted.tail != u32::MAX || is_same(slot.number)) {
                return at;
            }
            at = self.after(at);
        }
    }

    fn prepare(&self, texts: &[&[u8]]) -> Vec<(Slot, usize)> {
        texts.iter().map(|text| Slot::of(text)).map(|slot| (slot, self.home(&slot))).collect()
    }

    #[inline]
    fn fetch_ahead(&self, wanted: &[(Slot, usize)], place: usize) {
        if let Some((_, home)) = wanted.get(place + AHEAD) {
            // A search often runs on into the next line.
            prefetch(&self.slots[*home..=*home]);
            prefetch(self.slots.get(*home + 2..*home + 3).unwrap_or_default());
        }
    }

    /// Each text's number, or [`MISSING`].
    pub fn find<'a>(&self, texts: &[&[u8]], text_of: impl Fn(u32) -> &'a [u8]) -> Vec<u32> {
        let wanted = self.prepare(texts);
        let find = |(place, (slot, home)): (usize, &(Slot, usize))| {
            self.fetch_ahead(&wanted, place);
            self.slots[self.probe(slot, *home, |number| text_of(number) == texts[place])].number
        };
        wanted.iter().enumerate().map(find).collect()
    }

    /// Adds texts that are not yet there, numbered from `first`. There must be room.
    pub fn insert(&mut self, texts: &[&[u8]], first: u32) {
        let wanted = self.prepare(texts);
        for (place, (slot, home)) in wanted.iter().enumerate() {
            self.fetch_ahead(&wanted, place);
            let mut at = *home;
            while self.slots[at].number != MISSING {
                at = self.after(at);
            }
            self.slots[at] = Slot { number: first + place as u32, ..*slot };
        }
    }

    /// A table of `count` distinct texts, with room for `room`.
    pub fn of<'a>(count: usize, room: usize, text_of: impl Fn(u32) -> &'a [u8]) -> Self {
        const AT_ONCE: u32 = 1 << 12;
        let mut table = Self::with_room_for(room);
        for first in (0..count as u32).step_by(AT_ONCE as usize) {
            table.insert(&Vec::from_iter((first..(count as u32).min(first + AT_ONCE)).map(&text_of)), first);
        }
        table
    }
}

/// `None` unless it is plain text.
pub(crate) fn as_dictionary(column: &ArrayRef) -> Option<DictionaryArray<Int32Type>> {
    match column.data_type() {
        DataType::Utf8 => Some(dictionary_of(column.as_string::<i32>().iter())),
        DataType::LargeUtf8 => Some(dictionary_of(column.as_string::<i64>().iter())),
        DataType::Utf8View => Some(dictionary_of(column.as_string_view().iter())),
        _ => None,
    }
}

/// For texts that repeat. Unlike in Arrow's cast, a short one is hashed and compared as two words.
fn dictionary_of<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> DictionaryArray<Int32Type> {
    const FIRST_ROOM: usize = 1 << 10;
    let (mut table, mut entries) = (TextTable::with_room_for(FIRST_ROOM), Vec::<&str>::new());
    let mut code = |text: &'a str| {
        let slot = Slot::of(text.as_bytes());
        let at = table.probe(&slot, table.home(&slot), |number| entries[number as usize] == text);
        if table.slots[at].number != MISSING {
            return table.slots[at].number as i32;
        }
        table.slots[at] = Slot { number: entries.len() as u32, ..slot };
        entries.push(text);
        if 2 * entries.len() > table.room() {
            table = TextTable::of(entries.len(), 8 * entries.len(), |number| entries[number as usize].as_bytes());
        }
        entries.len() as i32 - 1
    };
    let (mut codes, mut nulls) = (Vec::with_capacity(texts.size_hint().0), NullBufferBuilder::new(0));
    for text in texts {
        nulls.append(text.is_some());
        codes.push(text.map_or(0, &mut code));
    }
    DictionaryArray::new(Int32Array::new(codes.into(), nulls.finish()), Arc::new(StringArray::from(entries)))
}

/// The distinct texts of a column, in the order of their bytes.
pub(super) struct TextIndex {
    pub sorted: StringArray,
    table: TextTable,
}

impl TextIndex {
    /// An Arrow array of text holds no more.
    pub const MOST_BYTES: usize = i32::MAX as usize;

    pub fn new(chunks: &[&dyn Array]) -> Result<Self> {
        let sorted = sort_distinct(chunks)?;
        let table = TextTable::of(sorted.len(), sorted.len(), |rank| sorted.value(rank as usize).as_bytes());
        Ok(Self { sorted, table })
    }

    pub fn ranks(&self, column: &ArrayRef) -> Vec<u32> {
        let mut texts = Vec::with_capacity(column.len());
        let mut ranks = map_text(column, MISSING, |text| {
            texts.push(text.as_bytes());
            texts.len() as u32 - 1
        });
        let text_of = |rank: u32| self.sorted.value(rank as usize).as_bytes();
        let mut found = Vec::with_capacity(texts.len());
        texts.chunks(1 << 11).for_each(|texts| found.extend(self.table.find(texts, text_of)));
        ranks.iter_mut().for_each(|rank| *rank = *found.get(*rank as usize).unwrap_or(&MISSING));
        ranks
    }
}

/// Without nulls. Each text is copied once, as long ones may take most of the memory.
fn sort_distinct<'a>(chunks: &[&'a dyn Array]) -> Result<StringArray> {
    let plain = |&chunk: &&'a dyn Array| chunk.as_string_opt::<i32>().filter(|texts| texts.null_count() == 0);
    let are_sorted = |chunks: &Vec<&StringArray>| chunks.iter().copied().flatten().is_sorted_by(|a, b| a < b);
    let count = chunks.iter().map(|chunk| chunk.len()).sum();
    if let Some(chunks) = chunks.iter().map(plain).collect::<Option<_>>().filter(are_sorted) {
        let bytes = |chunk: &&StringArray| (chunk.value_offsets()[chunk.len()] - chunk.value_offsets()[0]) as usize;
        let mut sorted = StringBuilder::with_capacity(count, check_bytes(chunks.iter().map(bytes).sum())?);
        chunks.into_iter().try_for_each(|chunk| sorted.append_array(chunk)).or_fault("cannot join keys")?;
        return Ok(sorted.finish());
    }
    let mut texts = Vec::with_capacity(count);
    chunks.iter().for_each(|&chunk| drop(map_text(chunk, (), |text| texts.push(text))));
    let mut bytes = check_bytes(texts.iter().map(|text| text.len()).sum())?;
    let order = distinct_in_order(&texts);
    if order.len() < texts.len() {
        bytes = order.iter().map(|&place| texts[place as usize].len()).sum();
    }
    let mut sorted = StringBuilder::with_capacity(order.len(), bytes);
    for places in order.chunks(8 * AHEAD) {
        // In loops of their own, many loads are under way at once.
        let texts = Vec::from_iter(places.iter().map(|&place| texts[place as usize]));
        texts.iter().for_each(|text| prefetch(text.as_bytes()));
        texts.into_iter().for_each(|text| sorted.append_value(text));
    }
    Ok(sorted.finish())
}

fn check_bytes(bytes: usize) -> Result<usize> {
    if bytes > TextIndex::MOST_BYTES {
        return Err(Error::Invalid(format!(
            "a table's key has {} of text, and the limit is 2 GiB; give it a shorter key or fewer rows, with `sql`",
            ByteSize(bytes as u64)
        )));
    }
    Ok(bytes)
}

/// Sorts by the first twelve bytes in which texts can differ, as integers, and only then the ties by all the rest.
fn distinct_in_order(texts: &[&str]) -> Vec<u32> {
    const PREFIX: usize = 12;
    let (text, places) = (|place: u32| texts[place as usize].as_bytes(), 0..texts.len() as u32);
    let shared = |shared: usize, place| text(0)[..shared].iter().zip(text(place)).take_while(|(a, b)| a == b).count();
    let shared = places.clone().fold(texts.first().map_or(0, |first| first.len()), shared);
    let entry = |place: u32| {
        let prefix = text(place)[shared..].iter().take(PREFIX).zip((0..16).rev());
        prefix.fold(u128::from(place), |entry, (&byte, at)| entry | u128::from(byte) << (8 * at))
    };
    let mut entries: Vec<u128> = places.map(entry).collect();
    entries.par_sort_unstable();
    let mut order = Vec::with_capacity(entries.len());
    for ties in entries.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
        ties.sort_unstable_by_key(|&entry| text(entry as u32));
        order.extend(ties.chunk_by(|&a, &b| text(a as u32) == text(b as u32)).map(|same| same[0] as u32));
    }
    order
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn a_dictionary_has_each_text_once_and_keeps_nulls() {
        let text = |row: usize| (!row.is_multiple_of(7)).then(|| format!("{}{}", "x".repeat(row % 20), row % 3000));
        let texts = StringArray::from_iter((0..9000).map(text));
        let dictionary = dictionary_of(texts.iter());
        assert_eq!(dictionary.values().len(), 3000);
        assert_eq!(StringArray::from_iter(dictionary.downcast_dict::<StringArray>().unwrap()), texts);
        assert_eq!(dictionary_of([None, None].into_iter()).null_count(), 2);
    }

    #[test]
    fn more_text_than_an_array_holds_is_refused() {
        let texts = ["x".repeat(1 << 20)];
        let (plain, views) =
            (StringArray::from_iter_values(&texts), arrow::array::StringViewArray::from_iter_values(&texts));
        let refusal = TextIndex::new(&[&plain as &dyn Array, &views].repeat(1100)).err().unwrap();
        assert!(matches!(refusal, Error::Invalid(message) if message.contains("has 2.1 GiB of text")));
    }

    #[test]
    fn texts_of_every_length_rank_as_they_sort() {
        for seed in 0..20 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let stem = "order-2026-".repeat(seed as usize % 3);
            let mut text = |_| {
                let len = random.random_range(0..18);
                (0..len).fold(stem.clone(), |text, _| text + ["a", "a", "a", "\0", "b"][random.random_range(0..5)])
            };
            let (known, asked) = (Vec::from_iter((0..500).map(&mut text)), Vec::from_iter((0..500).map(text)));
            let index = TextIndex::new(&[&StringArray::from(known.clone())]).unwrap();
            let sorted = Vec::from_iter(std::collections::BTreeSet::from_iter(known.clone()));
            assert_eq!(index.sorted, StringArray::from(sorted.clone()), "seed {seed}");
            for texts in [known, asked] {
                let rank = |text| sorted.binary_search(text).map_or(MISSING, |rank| rank as u32);
                let expected = Vec::from_iter(texts.iter().map(rank));
                assert_eq!(index.ranks(&(Arc::new(StringArray::from(texts.clone())) as _)), expected, "seed {seed}");
            }
        }
    }
}
