//! The one memory budget of a process: DataFusion's pool, on which SQL, tables and shards all draw.

use std::sync::Arc;

use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryPool, MemoryReservation};

#[derive(Clone, Debug)]
pub struct MemoryBudget {
    pool: Arc<dyn MemoryPool>,
    /// What could be spilled stays in memory only until this much of the pool is in use. The rest is for SQL, and for
    /// what nobody counts: keys, parameters, and the shards that are being staged or read back.
    spill_above: usize,
}

/// A share of the budget, which is given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: MemoryReservation,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self { pool: Arc::new(FairSpillPool::new(bytes)), spill_above: bytes / 8 * 5 }
    }

    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    /// Three quarters of the machine's memory.
    pub fn of_machine() -> Self {
        machine_memory().map_or_else(Self::unlimited, |bytes| Self::new(bytes / 4 * 3))
    }

    pub fn pool(&self) -> Arc<dyn MemoryPool> {
        self.pool.clone()
    }

    /// How many more bytes may stay in memory, of what could be spilled.
    pub fn room(&self) -> usize {
        self.spill_above.saturating_sub(self.pool.reserved())
    }

    /// An empty reservation. DataFusion names its `consumer` when SQL runs out of memory.
    pub fn reserve(&self, consumer: &str) -> Reservation {
        Reservation { budget: self.clone(), bytes: MemoryConsumer::new(consumer).register(&self.pool) }
    }
}

/// The bytes that the machine has, or the container, if that is known.
pub(crate) fn machine_memory() -> Option<usize> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    (bytes > 0).then_some(bytes as usize)
}

impl Reservation {
    /// Counts memory that cannot be spilled, even beyond the budget.
    pub fn resize(&self, bytes: usize) {
        self.bytes.resize(bytes);
    }

    /// Takes `bytes` more, if there is room. Otherwise the caller must spill.
    pub fn try_grow(&self, bytes: usize) -> bool {
        if self.bytes.try_grow(bytes).is_err() {
            return false;
        }
        // Counted first, so that two threads cannot both take the last of the room.
        let fits = bytes == 0 || self.budget.pool.reserved() <= self.budget.spill_above;
        if !fits {
            self.bytes.shrink(bytes);
        }
        fits
    }

    /// As [`Self::try_grow`], to `bytes` in all.
    pub fn try_resize(&self, bytes: usize) -> bool {
        match bytes.checked_sub(self.bytes.size()) {
            Some(more) => self.try_grow(more),
            None => {
                self.resize(bytes);
                true
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sql_tables_and_shards_draw_on_one_budget() {
        let budget = MemoryBudget::new(800);
        let (tables, shards) = (budget.reserve("tables"), budget.reserve("shards"));
        let sql = MemoryConsumer::new("join").register(&budget.pool());
        tables.resize(200);
        assert!(shards.try_grow(300) && !shards.try_grow(1));
        assert!(sql.try_grow(300).is_ok() && sql.try_grow(1).is_err());
        drop((tables, sql));
        assert_eq!(budget.room(), 200);
        assert!(shards.try_resize(100) && !shards.try_resize(501) && budget.room() == 400);
    }
}
