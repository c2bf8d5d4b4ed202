//! Stages a fit's shards on first use, and keeps them: in memory while there is room, and otherwise on local disk.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use adsl_core::train::{Batch, Shard};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::memory::{MemoryBudget, Reservation};
use adsl_planner::planning::PlannedFit;
use adsl_planner::spill::SpillFile;
use adsl_planner::staging::{ShardSize, stage};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) struct ShardCache {
    shards: Vec<OnceLock<(ShardSize, Stored)>>,
    memory: Reservation,
    file: SpillFile,
}

enum Stored {
    InMemory(Arc<Shard>),
    /// The batches of each round lie apart from the rest of the shard, so that a round reads only its own.
    Spilled {
        header: Range<u64>,
        rounds: Vec<Range<u64>>,
    },
}

impl ShardCache {
    pub fn new(shards: u32, budget: &MemoryBudget) -> Self {
        let shards = (0..shards).map(|_| OnceLock::new()).collect();
        Self { shards, memory: budget.reserve("shards"), file: SpillFile::new("shards") }
    }

    pub fn is_in_memory(&self, index: u32) -> bool {
        matches!(self.shards.get(index as usize).and_then(OnceLock::get), Some((_, Stored::InMemory(_))))
    }

    pub fn size(&self, fit: &PlannedFit, index: u32) -> Result<ShardSize> {
        self.staged(fit, index).map(|(size, _)| *size)
    }

    /// The shard, with at least the batches of the `wanted` rounds of an epoch.
    pub fn get(&self, fit: &PlannedFit, index: u32, wanted: Range<usize>) -> Result<Arc<Shard>> {
        let (header, rounds) = match &self.staged(fit, index)?.1 {
            Stored::InMemory(shard) => return Ok(shard.clone()),
            Stored::Spilled { header, rounds } => (header, rounds),
        };
        let mut shard: Shard = self.read(header)?;
        shard.batches.resize(shard.rounds.last().map_or(0, |round| round.batches.end), Batch::default());
        for round in wanted {
            let mut batches: Vec<Batch> = self.read(&rounds[round])?;
            shard.batches[shard.rounds[round].batches.clone()].swap_with_slice(&mut batches);
        }
        Ok(Arc::new(shard))
    }

    fn staged(&self, fit: &PlannedFit, index: u32) -> Result<&(ShardSize, Stored)> {
        let slot = self.shards.get(index as usize);
        let slot = slot.ok_or_else(|| Error::Fault(format!("this worker's plan has no shard {index}")))?;
        if let Some(staged) = slot.get() {
            return Ok(staged);
        }
        tracing::debug!("staging shard {index}");
        let staged = self.store(stage(fit, index))?;
        Ok(slot.get_or_init(|| staged))
    }

    fn store(&self, mut shard: Shard) -> Result<(ShardSize, Stored)> {
        let size = ShardSize::of(&shard);
        if self.memory.try_grow(size.bytes) {
            return Ok((size, Stored::InMemory(Arc::new(shard))));
        }
        let batches = std::mem::take(&mut shard.batches);
        let rounds = shard.rounds.iter().map(|round| self.write(&batches[round.batches.clone()]));
        Ok((size, Stored::Spilled { header: self.write(&shard)?, rounds: rounds.collect::<Result<_>>()? }))
    }

    fn write<T: Serialize + ?Sized>(&self, value: &T) -> Result<Range<u64>> {
        self.file.append(&postcard::to_stdvec(value).or_fault("cannot encode a shard")?)
    }

    fn read<T: DeserializeOwned>(&self, extent: &Range<u64>) -> Result<T> {
        postcard::from_bytes(&self.file.read(extent.clone())?).or_fault("cannot read a shard back from disk")
    }
}
