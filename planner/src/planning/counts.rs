//! Counts how often each of many keys comes, on several threads at once.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

/// Further threads share with these, so that all their bytes together take no more than the counts.
const THREADS: usize = size_of::<u64>();

pub(super) struct Counts {
    /// A thread keeps the lowest byte of each of its counts apart, where far more of them fit in the cache.
    low_bytes: [Mutex<Vec<u8>>; THREADS],
    rest: Vec<AtomicU64>,
}

impl Counts {
    pub fn new(keys: usize) -> Self {
        Self { low_bytes: Default::default(), rest: (0..keys).map(|_| AtomicU64::new(0)).collect() }
    }

    pub fn add(&self, keys: &[u32]) {
        if let [all] = &self.rest[..] {
            all.fetch_add(keys.len() as u64, Ordering::Relaxed);
            return;
        }
        let own = &self.low_bytes[rayon::current_thread_index().unwrap_or(0) % THREADS];
        let mut own = own.lock().unwrap_or_else(PoisonError::into_inner);
        own.resize(self.rest.len(), 0);
        let low_bytes = &mut own[..];
        for key in keys.iter().map(|&key| key as usize) {
            low_bytes[key] = low_bytes[key].wrapping_add(1);
            if low_bytes[key] == 0 {
                self.rest[key].fetch_add(256, Ordering::Relaxed);
            }
        }
    }

    pub fn finish(self) -> Vec<u64> {
        let mut counts = Vec::from_iter(self.rest.into_iter().map(AtomicU64::into_inner));
        for low_bytes in self.low_bytes.map(|own| own.into_inner().unwrap_or_else(PoisonError::into_inner)) {
            counts.iter_mut().zip(low_bytes).for_each(|(count, low_byte)| *count += u64::from(low_byte));
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_outgrow_a_byte_on_more_threads_than_have_their_own() {
        let (counts, keys) = (Counts::new(4), [vec![0; 300], vec![3; 256], vec![1]].concat());
        rayon::ThreadPoolBuilder::new().num_threads(THREADS + 3).build().unwrap().broadcast(|_| counts.add(&keys));
        assert_eq!(counts.finish(), [3300, 11, 0, 2816]);
    }
}
