//! Keeps the tables of the latest job, and the plan and the shards of its latest fit. Each is built on first use.

use std::sync::Arc;

use adsl_planner::dataset::Dataset;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::memory::MemoryBudget;
use adsl_planner::planning::PlannedFit;
use tokio_util::sync::CancellationToken;

use super::shard_cache::ShardCache;
use crate::protocol::{Assignment, Digest};

pub(crate) struct FitCache {
    budget: MemoryBudget,
    job: Option<LoadedJob>,
}

pub(crate) struct LoadedJob {
    assignment: u128,
    budget: MemoryBudget,
    pub dataset: Arc<Dataset>,
    digest: Option<Digest>,
    fit: Option<CachedFit>,
}

pub(crate) struct CachedFit {
    origin: Option<f64>,
    pub planned: PlannedFit,
    pub(super) shards: ShardCache,
}

impl FitCache {
    pub(super) fn new(budget: MemoryBudget) -> Self {
        Self { budget, job: None }
    }

    pub(super) fn clear(&mut self) {
        self.job = None;
    }

    pub fn job(&mut self, assignment: &Assignment, abandoned: &CancellationToken) -> Result<&mut LoadedJob> {
        // Any other goes first, so that two are never in memory together.
        let job = match self.job.take().filter(|job| job.assignment == assignment.id) {
            Some(job) => job,
            None => {
                let dataset = Arc::new(load(assignment, &self.budget, abandoned)?);
                LoadedJob { assignment: assignment.id, budget: self.budget.clone(), dataset, digest: None, fit: None }
            }
        };
        Ok(self.job.insert(job))
    }
}

impl LoadedJob {
    pub(super) fn digest(&mut self) -> Result<Digest> {
        let digest = self.digest.map_or_else(|| self.dataset.digest(), Ok)?;
        Ok(*self.digest.insert(digest))
    }

    /// The fit from which the targets from `origin` on are hidden.
    pub fn fit(&mut self, origin: Option<f64>) -> Result<&CachedFit> {
        let fit = match self.fit.take().filter(|fit| fit.origin == origin) {
            Some(fit) => fit,
            None => {
                let planned = PlannedFit::new(self.dataset.clone(), origin)?;
                CachedFit { origin, shards: ShardCache::new(planned.plan.shards, &self.budget), planned }
            }
        };
        Ok(self.fit.insert(fit))
    }
}

/// Only loading is asynchronous, so its runtime lasts no longer than it does.
fn load(assignment: &Assignment, budget: &MemoryBudget, abandoned: &CancellationToken) -> Result<Dataset> {
    let threads = rayon::current_num_threads();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.or_fault("cannot start the threads")?;
    let loading = Dataset::load(assignment.job.clone(), assignment.model.clone(), threads, budget);
    let loaded = runtime.block_on(abandoned.run_until_cancelled(loading));
    runtime.shutdown_background();
    loaded.unwrap_or_else(|| Err(Error::cancelled()))
}
