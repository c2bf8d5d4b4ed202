//! Keeps values in memory while the budget has room, and otherwise on local disk.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adsl_core::train::ShardRound;
use bytes::Bytes;

use crate::error::Result;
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
pub(crate) use spill_by_serde;

spill_by_serde!(ShardRound);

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

/// The memory and the file for one kind of value. The file goes when the last of them does.
pub struct Keeper {
    memory: Reservation,
    file: SpillFile,
}

pub struct Kept<T> {
    keeper: Arc<Keeper>,
    place: Mutex<Place<T>>,
}

enum Place<T> {
    /// With its size.
    Memory(Arc<T>, usize),
    Disk(Range<u64>),
}

impl Keeper {
    /// `contents` names the values in messages.
    pub fn new(budget: &MemoryBudget, contents: &'static str) -> Arc<Self> {
        Arc::new(Self { memory: budget.reserve(contents), file: SpillFile::new(contents) })
    }

    pub fn keep<T: Spill>(self: &Arc<Self>, value: T) -> Result<Kept<T>> {
        let bytes = value.bytes();
        let place = match self.memory.try_grow(bytes) {
            true => Place::Memory(Arc::new(value), bytes),
            false => Place::Disk(self.file.append(&value.to_bytes()?)?),
        };
        Ok(Kept { keeper: self.clone(), place: Mutex::new(place) })
    }
}

impl<T> Kept<T> {
    fn place(&self) -> MutexGuard<'_, Place<T>> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(*self.place(), Place::Memory(..))
    }
}

impl<T: Spill> Kept<T> {
    pub fn get(&self) -> Result<Arc<T>> {
        let extent = match &*self.place() {
            Place::Memory(value, _) => return Ok(value.clone()),
            Place::Disk(extent) => extent.clone(),
        };
        T::from_bytes(self.keeper.file.read(extent)?.into()).map(Arc::new)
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
            let extent = self.keeper.file.append(&value.to_bytes()?)?;
            self.keeper.memory.shrink(*bytes);
            *place = Place::Disk(extent);
        }
        Ok(())
    }
}

impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        if let Place::Memory(_, bytes) = *self.place() {
            self.keeper.memory.shrink(bytes);
        }
    }
}
