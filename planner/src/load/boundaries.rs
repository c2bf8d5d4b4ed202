//! Cuts a table's keys into ranges of about equal weight.
//!
//! The sample is the keys with the least hashes. So the cuts, and every sum that is taken partition by partition, depend
//! on the data alone: not on the order of the rows, the files, the memory or the cluster.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::error::Result;
use crate::keys::SortKeys;
use crate::peers::Peers;

const SAMPLED_KEYS: usize = 1 << 13;

/// How many pieces to cut so many rows into: enough for all threads, and small enough for a thread's memory. Many
/// come in sixteens, which most teams divide evenly.
pub(crate) fn piece_count(rows: usize) -> usize {
    match rows / 600_000 {
        ..=32 => (rows >> 11).clamp(1, 32),
        many => many.next_multiple_of(16).min(SAMPLED_KEYS / 2),
    }
}

/// The visits of one of so many pieces of a dimension.
pub fn piece_range(visits: usize, pieces: usize, number: usize) -> Range<u32> {
    (visits * number / pieces) as u32..(visits * (number + 1) / pieces) as u32
}

/// This process's pieces of a dimension whose rows are each visited by themselves, with their numbers.
pub(crate) fn own_pieces(rows: usize, peers: &Peers) -> Vec<(usize, Range<u32>)> {
    let pieces = piece_count(rows);
    let own = (0..pieces).filter(|&number| peers.turn(number) == peers.rank());
    own.map(|number| (number, piece_range(rows, pieces, number))).collect()
}

/// Any number of threads may add to it at once.
pub(super) struct Sample {
    /// By hash: the least key that has it, and its rows.
    keys: Mutex<BTreeMap<u64, (Vec<u8>, u64)>>,
    /// No greater hash can be among the least.
    threshold: AtomicU64,
}

impl Sample {
    pub fn new() -> Self {
        Self { keys: Mutex::default(), threshold: AtomicU64::new(u64::MAX) }
    }

    pub fn add(&self, keys: &SortKeys, rows: impl Fn(usize) -> u64) {
        let mut threshold = self.threshold.load(Ordering::Relaxed);
        let mut hashes = Vec::from_iter(keys.hashes().into_iter().enumerate().filter(|(_, hash)| *hash <= threshold));
        hashes.sort_unstable_by_key(|(_, hash)| *hash);
        if let Some(last) = hashes.chunk_by(|a, b| a.1 == b.1).nth(SAMPLED_KEYS) {
            threshold = last[0].1;
        }
        let sampled = hashes.into_iter().take_while(|(_, hash)| *hash <= threshold);
        self.insert(sampled.map(|(place, hash)| (hash, (keys.bytes(place), rows(place)))));
    }

    fn insert(&self, sampled: impl IntoIterator<Item = (u64, (Vec<u8>, u64))>) {
        let mut keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        for (hash, (key, rows)) in sampled {
            let (least, all_rows) = keys.entry(hash).or_insert_with(|| (key.clone(), 0));
            *least = key.min(std::mem::take(least));
            *all_rows += rows;
        }
        while keys.len() > SAMPLED_KEYS {
            keys.pop_last();
        }
        if let Some((&last, _)) = keys.last_key_value().filter(|_| keys.len() == SAMPLED_KEYS) {
            self.threshold.store(last, Ordering::Relaxed);
        }
    }

    /// The first key of each range but the first. A key weighs its rows, and `cells` more. `count` gives the most
    /// ranges for the weight of all keys.
    pub fn boundaries(self, cells: f64, count: impl Fn(usize) -> usize, peers: &Peers) -> Result<Vec<Vec<u8>>> {
        let all = Self::new();
        all.insert(peers.gather(self.keys.into_inner().unwrap_or_else(PoisonError::into_inner))?.into_iter().flatten());
        let share = all.threshold.into_inner() as f64 / u64::MAX as f64;
        let keys = all.keys.into_inner().unwrap_or_else(PoisonError::into_inner).into_values();
        let mut keys = Vec::from_iter(keys.map(|(key, rows)| (key, (rows as f64 + cells).max(1.0))));
        keys.sort_by(|a, b| a.0.cmp(&b.0));
        let weight: f64 = keys.iter().map(|(_, weight)| weight).sum();
        let each = weight / count((weight / share) as usize) as f64;
        let (mut before, mut range) = (0.0_f64, 0.0);
        let begins_range = |(key, weight): (Vec<u8>, f64)| {
            let own = (before / each).floor();
            before += weight;
            (own > std::mem::replace(&mut range, own)).then_some(key)
        };
        Ok(keys.into_iter().filter_map(begins_range).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn boundaries(chunks: impl Iterator<Item = Vec<i64>>) -> Vec<Vec<u8>> {
        let sample = Sample::new();
        chunks.for_each(|keys| sample.add(&SortKeys::Integers(keys), |_| 1));
        sample.boundaries(0.0, piece_count, &Peers::alone()).unwrap()
    }

    #[test]
    fn ranges_weigh_alike_however_the_rows_come() {
        // Key k² has k rows.
        let rows =
            Vec::from_iter((1..=400_i64).flat_map(|key| (0..key).map(move |_| key * key)).chain(200_000..250_000));
        let edges = boundaries([rows.clone()].into_iter());
        assert_eq!(
            boundaries((0..97).map(|first| rows.iter().rev().skip(first).step_by(97).copied().collect())),
            edges
        );
        let mut sizes = vec![0; edges.len() + 1];
        SortKeys::Integers(rows).ranges(&edges).into_iter().for_each(|range| sizes[range as usize] += 1);
        assert!(sizes.len() == 32 && sizes.iter().all(|size| (250..12_000).contains(size)), "{sizes:?}");
    }
}
