//! Where a fit's shards stay between rounds: in memory while there is room, and otherwise on local disk.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use adsl_core::train::Shard;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::fit::ShardSize;

pub(crate) struct Shelf {
    places: Vec<OnceLock<Place>>,
    /// The bytes of memory that are still free for shards.
    room: AtomicUsize,
}

enum Place {
    Memory(Arc<Shard>),
    /// The file has no name, so it goes with the process, however that ends.
    Disk(Mutex<File>),
}

impl Shelf {
    pub fn new(shards: u32, memory: Option<usize>) -> Self {
        Self { places: (0..shards).map(|_| OnceLock::new()).collect(), room: memory.unwrap_or(usize::MAX).into() }
    }

    pub fn is_in_memory(&self, index: u32) -> bool {
        matches!(self.places.get(index as usize).and_then(OnceLock::get), Some(Place::Memory(_)))
    }

    /// The shard, which is staged if this is its first use.
    pub fn get(&self, index: u32, stage: impl FnOnce() -> Shard) -> Result<Arc<Shard>> {
        let place = self.places.get(index as usize);
        let place = place.ok_or_else(|| Error::Fault(format!("this worker's plan has no shard {index}")))?;
        match place.get() {
            Some(Place::Memory(shard)) => Ok(shard.clone()),
            Some(Place::Disk(file)) => {
                let shard = read(&mut file.lock().unwrap_or_else(PoisonError::into_inner));
                shard.map(Arc::new).or_fault(format_args!("cannot read shard {index} back from disk"))
            }
            None => {
                tracing::debug!("staging shard {index}");
                let shard = Arc::new(stage());
                let kept = self.keep(&shard).or_fault(format_args!(
                    "cannot keep shard {index} in {} (free some space, set TMPDIR, or raise --memory)",
                    std::env::temp_dir().display()
                ))?;
                place.get_or_init(|| kept);
                Ok(shard)
            }
        }
    }

    fn keep(&self, shard: &Arc<Shard>) -> io::Result<Place> {
        let bytes = ShardSize::of(shard).bytes;
        if self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(bytes)).is_ok() {
            return Ok(Place::Memory(shard.clone()));
        }
        let mut file = tempfile::tempfile()?;
        file.write_all(&postcard::to_stdvec(shard).map_err(io::Error::other)?)?;
        Ok(Place::Disk(Mutex::new(file)))
    }
}

fn read(file: &mut File) -> io::Result<Shard> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
