//! Where a fit's shards stay between rounds: in memory while there is room, and otherwise on local disk.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use adsl_core::train::{Batch, Shard};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::fit::ShardSize;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct Shelf {
    places: Vec<OnceLock<(ShardSize, Place)>>,
    /// The bytes of memory that are still free for shards.
    room: AtomicUsize,
    /// It has no name, so it goes with the process, however that ends.
    file: OnceLock<File>,
    file_length: AtomicU64,
}

enum Place {
    Memory(Arc<Shard>),
    /// Where the shard lies without its batches, and where those of each part do, so that a round reads only its own.
    Disk(Range<u64>, Vec<Range<u64>>),
}

impl Shelf {
    pub fn new(shards: u32, room: usize) -> Self {
        let places = (0..shards).map(|_| OnceLock::new()).collect();
        Self { places, room: room.into(), file: OnceLock::new(), file_length: 0.into() }
    }

    pub fn is_in_memory(&self, index: u32) -> bool {
        matches!(self.places.get(index as usize).and_then(OnceLock::get), Some((_, Place::Memory(_))))
    }

    /// Stages the shard if this is its first use.
    pub fn size(&self, index: u32, stage: impl FnOnce() -> Shard) -> Result<ShardSize> {
        self.place(index, stage).map(|(size, _)| *size)
    }

    /// The shard, with at least the batches of some parts.
    pub fn get(&self, index: u32, parts: Range<usize>, stage: impl FnOnce() -> Shard) -> Result<Arc<Shard>> {
        let (outline, all_parts) = match &self.place(index, stage)?.1 {
            Place::Memory(shard) => return Ok(shard.clone()),
            Place::Disk(outline, all_parts) => (outline, all_parts),
        };
        let read = || {
            let mut shard: Shard = self.read(outline)?;
            shard.batches.resize(shard.parts.last().map_or(0, |part| part.batches.end), Batch::default());
            for part in parts {
                let mut batches: Vec<Batch> = self.read(&all_parts[part])?;
                shard.batches[shard.parts[part].batches.clone()].swap_with_slice(&mut batches);
            }
            io::Result::Ok(Arc::new(shard))
        };
        read().or_fault(format_args!("cannot read shard {index} back from disk"))
    }

    fn place(&self, index: u32, stage: impl FnOnce() -> Shard) -> Result<&(ShardSize, Place)> {
        let place = self.places.get(index as usize);
        let place = place.ok_or_else(|| Error::Fault(format!("this worker's plan has no shard {index}")))?;
        if let Some(place) = place.get() {
            return Ok(place);
        }
        tracing::debug!("staging shard {index}");
        let kept = self.keep(stage()).or_fault(format_args!(
            "cannot keep shard {index} in {} (free some space, set TMPDIR, or raise --memory)",
            std::env::temp_dir().display()
        ))?;
        Ok(place.get_or_init(|| kept))
    }

    fn keep(&self, mut shard: Shard) -> io::Result<(ShardSize, Place)> {
        let size = ShardSize::of(&shard);
        if self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(size.bytes)).is_ok() {
            return Ok((size, Place::Memory(Arc::new(shard))));
        }
        let batches = std::mem::take(&mut shard.batches);
        let parts = shard.parts.iter().map(|part| self.write(&batches[part.batches.clone()]));
        Ok((size, Place::Disk(self.write(&shard)?, parts.collect::<io::Result<_>>()?)))
    }

    fn write<T: Serialize + ?Sized>(&self, value: &T) -> io::Result<Range<u64>> {
        let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        let start = self.file_length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file()?.write_all_at(&bytes, start).map(|()| start..start + bytes.len() as u64)
    }

    fn read<T: DeserializeOwned>(&self, range: &Range<u64>) -> io::Result<T> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file()?.read_exact_at(&mut bytes, range.start)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.get().map_or_else(|| tempfile::tempfile().map(|file| self.file.get_or_init(|| file)), Ok)
    }
}
