//! Keeps values in memory while the budget has room, and otherwise on local disk.

mod encoding;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;

pub use self::encoding::Spill;
use crate::error::Result;
use crate::memory::{MemoryBudget, Reservation};
use crate::spill::SpillFile;
pub use crate::spill_by_serde;

/// Values that go at about the same time share a group of files, whose pages and disk space are then soon free again.
const GROUPS: usize = 8;
/// A file is followed by another at this size, or at this share of all that was spilled, so that few are open.
const FILE_BYTES: usize = 32 << 20;
const FILE_SHARE: usize = 32;
/// The kernel lets one thread at a time write to a file, so a group has several.
const FILES: usize = 4;
/// Allocators give anything larger its own pages.
const FRAGMENT_BYTES: usize = 1 << 20;

/// The memory and the files for one kind of value. A file goes with the last value in it.
pub struct Keeper {
    memory: Reservation,
    /// A smaller value's memory counts until the keeper goes.
    least_freed: usize,
    contents: &'static str,
    files: Mutex<[[Weak<SpillFile>; FILES]; GROUPS]>,
    spilled: AtomicUsize,
    spilled_bytes: AtomicUsize,
}

/// When a value will go: at this one of so many turns.
#[derive(Clone, Copy)]
pub struct Turn {
    pub number: usize,
    pub count: usize,
}

pub struct Kept<T> {
    keeper: Arc<Keeper>,
    place: Mutex<Place<T>>,
}

enum Place<T> {
    /// With its size.
    Memory(Arc<T>, usize),
    Disk(Arc<SpillFile>, Range<u64>),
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
        let (files, spilled, spilled_bytes) = Default::default();
        Arc::new(Self { memory: budget.reserve(contents), least_freed, contents, files, spilled, spilled_bytes })
    }

    pub fn keep<T: Spill>(self: &Arc<Self>, value: T) -> Result<Kept<T>> {
        self.keep_until(None, value)
    }

    /// For a value that may go in another order than it comes.
    pub fn keep_until<T: Spill>(self: &Arc<Self>, turn: Option<Turn>, value: T) -> Result<Kept<T>> {
        let bytes = value.bytes();
        let place = match self.memory.try_grow(bytes) {
            true => Place::Memory(Arc::new(value), bytes),
            false => self.spill(turn, &value)?,
        };
        Ok(Kept { keeper: self.clone(), place: Mutex::new(place) })
    }

    fn spill<T: Spill>(&self, turn: Option<Turn>, value: &T) -> Result<Place<T>> {
        let chunks = value.to_chunks()?;
        let before = self.spilled_bytes.fetch_add(chunks.iter().map(Bytes::len).sum(), Ordering::Relaxed);
        let file = self.file(turn, FILE_BYTES.max(before / FILE_SHARE) as u64);
        file.append(&chunks).map(|extent| Place::Disk(file, extent))
    }

    fn file(&self, turn: Option<Turn>, most_bytes: u64) -> Arc<SpillFile> {
        let group = turn.map_or(0, |turn| turn.number * GROUPS / turn.count);
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let known = &mut files[group][self.spilled.fetch_add(1, Ordering::Relaxed) % FILES];
        let file = match known.upgrade() {
            Some(file) if !file.is_full(most_bytes) => file,
            // Only now, as a few values would hold on to a large file that they never fill.
            Some(_) => Arc::new(SpillFile::reusing(self.contents)),
            None => Arc::new(SpillFile::new(self.contents)),
        };
        *known = Arc::downgrade(&file);
        file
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
        if let Place::Disk(file, extent) = &*self.place() {
            file.read_ahead(extent.clone());
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(*self.place(), Place::Memory(..))
    }
}

impl<T: Spill> Kept<T> {
    pub fn get(&self) -> Result<Arc<T>> {
        let (file, extent) = match &*self.place() {
            Place::Memory(value, _) => return Ok(value.clone()),
            Place::Disk(file, extent) => (file.clone(), extent.clone()),
        };
        T::from_bytes(file.read(extent)?).map(Arc::new)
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
            let spilled = self.keeper.spill(None, &**value)?;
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
    fn a_file_goes_with_the_values_of_its_turn() {
        let (keeper, value) = (Keeper::new(&MemoryBudget::new(0), "blocks"), |turn| Bytes::from(vec![turn as u8; 99]));
        let files = || keeper.files.lock().unwrap().iter().flatten().filter(|file| file.strong_count() > 0).count();
        let mut kept = Vec::from_iter(
            [0, 1, 0, 1]
                .map(|turn| (turn, keeper.keep_until(Some(Turn { number: turn, count: 2 }), value(turn)).unwrap())),
        );
        let before = files();
        kept.retain(|(turn, _)| *turn == 1);
        assert_eq!(2 * files(), before);
        assert!(kept.iter().all(|(_, kept)| *kept.get().unwrap() == value(1)));
    }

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
