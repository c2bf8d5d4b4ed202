//! Keeps values in memory while the budget has room, and otherwise on local disk.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adsl_core::train::{ReachedRows, ShardRound};
use bytes::Bytes;

use crate::codec::{decode, encode, encode_sized};
use crate::error::{Context, Result};
use crate::memory::{MemoryBudget, Reservation};
use crate::spill::SpillFile;

/// A value that can go to disk, or to another process.
pub trait Spill: Sized {
    /// The memory that it takes.
    fn bytes(&self) -> usize;
    fn to_bytes(&self) -> Result<Bytes>;
    fn from_bytes(bytes: Bytes) -> Result<Self>;
}

/// Implements [`Spill`] by serde, for a type that has its own method `bytes`.
#[macro_export]
macro_rules! spill_by_serde {
    ($type:ty) => {
        impl $crate::kept::Spill for $type {
            fn bytes(&self) -> usize {
                <$type>::bytes(self)
            }

            fn to_bytes(&self) -> $crate::error::Result<bytes::Bytes> {
                $crate::codec::encode_sized(self, <$type>::bytes(self))
            }

            fn from_bytes(bytes: bytes::Bytes) -> $crate::error::Result<Self> {
                $crate::codec::decode(&bytes)
            }
        }
    };
}
pub use spill_by_serde;

/// A round is read in every epoch, so its batches are used where they lie. They come first, then all else, and then
/// their length.
impl Spill for ShardRound {
    fn bytes(&self) -> usize {
        ShardRound::bytes(self)
    }

    fn to_bytes(&self) -> Result<Bytes> {
        let (rest, length) = (encode(self)?, self.contents().map(<[u8]>::len).sum::<usize>().to_le_bytes());
        Ok(Vec::from_iter(self.contents().chain([&rest[..], &length])).concat().into())
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        const DAMAGED: &str = "cannot read a shard back";
        let rest = bytes.split_last_chunk().and_then(|(all, length)| all.get(usize::from_le_bytes(*length)..));
        let round: Self = decode(rest.ok_or("it has no end").or_fault(DAMAGED)?)?;
        round.with_contents(bytes).ok_or("it is cut short").or_fault(DAMAGED)
    }
}

impl Spill for Vec<ReachedRows> {
    fn bytes(&self) -> usize {
        self.iter().map(|rows| (rows.starts.len() + rows.offsets.len() + rows.reach.len()) * size_of::<u32>()).sum()
    }

    fn to_bytes(&self) -> Result<Bytes> {
        encode_sized(self, self.bytes())
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        decode(&bytes)
    }
}

impl Spill for Bytes {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn to_bytes(&self) -> Result<Bytes> {
        Ok(self.clone())
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        Ok(bytes)
    }
}

/// The kernel lets one thread at a time write to a file, so values go to several in turn.
const FILES: usize = 8;
/// Allocators give anything larger its own pages.
const FRAGMENT_BYTES: usize = 1 << 20;

/// The memory and the files for one kind of value. The files go when the last of them does.
pub struct Keeper {
    memory: Reservation,
    /// A smaller value's memory counts until the keeper goes.
    least_freed: usize,
    files: [SpillFile; FILES],
    spilled: AtomicUsize,
}

pub struct Kept<T> {
    keeper: Arc<Keeper>,
    place: Mutex<Place<T>>,
}

enum Place<T> {
    /// With its size.
    Memory(Arc<T>, usize),
    /// With the number of its file.
    Disk(Range<u64>, usize),
}

impl Keeper {
    /// `contents` names the values in messages.
    pub fn new(budget: &MemoryBudget, contents: &'static str) -> Arc<Self> {
        Self::freeing_from(0, budget, contents)
    }

    /// For values that go in quite another order than they come. Small ones share pages, so dropping some frees nothing.
    pub fn of_fragments(budget: &MemoryBudget, contents: &'static str) -> Arc<Self> {
        Self::freeing_from(FRAGMENT_BYTES, budget, contents)
    }

    fn freeing_from(least_freed: usize, budget: &MemoryBudget, contents: &'static str) -> Arc<Self> {
        let files = std::array::from_fn(|_| SpillFile::new(contents));
        Arc::new(Self { memory: budget.reserve(contents), least_freed, files, spilled: AtomicUsize::new(0) })
    }

    pub fn keep<T: Spill>(self: &Arc<Self>, value: T) -> Result<Kept<T>> {
        let bytes = value.bytes();
        let place =
            if self.memory.try_grow(bytes) { Place::Memory(Arc::new(value), bytes) } else { self.spill(&value)? };
        Ok(Kept { keeper: self.clone(), place: Mutex::new(place) })
    }

    fn spill<T: Spill>(&self, value: &T) -> Result<Place<T>> {
        let (bytes, file) = (value.to_bytes()?, self.spilled.fetch_add(1, Ordering::Relaxed) % FILES);
        self.files[file].append(&bytes).map(|extent| Place::Disk(extent, file))
    }

    fn free(&self, bytes: usize) {
        if bytes >= self.least_freed {
            self.memory.shrink(bytes);
        }
    }
}

impl<T> Kept<T> {
    fn place(&self) -> MutexGuard<'_, Place<T>> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a value that will soon be needed.
    pub fn read_ahead(&self) {
        if let Place::Disk(extent, file) = &*self.place() {
            self.keeper.files[*file].read_ahead(extent.clone());
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(*self.place(), Place::Memory(..))
    }
}

impl<T: Spill> Kept<T> {
    pub fn get(&self) -> Result<Arc<T>> {
        let (extent, file) = match &*self.place() {
            Place::Memory(value, _) => return Ok(value.clone()),
            Place::Disk(extent, file) => (extent.clone(), *file),
        };
        T::from_bytes(self.keeper.files[file].read(extent)?.into()).map(Arc::new)
    }

    pub fn into_inner(self) -> Result<T>
    where
        T: Clone,
    {
        let value = self.get()?;
        drop(self);
        Ok(Arc::unwrap_or_clone(value))
    }

    /// Gives its memory back, for something that needs it more.
    pub fn spill(&self) -> Result<()> {
        let mut place = self.place();
        if let Place::Memory(value, bytes) = &*place {
            let spilled = self.keeper.spill(&**value)?;
            self.keeper.free(*bytes);
            *place = spilled;
        }
        Ok(())
    }
}

impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        if let Place::Memory(_, bytes) = *self.place() {
            self.keeper.free(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fragments_count_until_their_keeper_goes() {
        let budget = MemoryBudget::new(1 << 30);
        let (room, keeper) = (budget.room(), Keeper::of_fragments(&budget, "blocks"));
        drop([100, FRAGMENT_BYTES].map(|len| keeper.keep(Bytes::from(vec![0; len])).unwrap()));
        assert_eq!(budget.room(), room - 100);
        drop(keeper);
        assert_eq!(budget.room(), room);
    }
}
