//! Keeps the tables of the latest job, and the plan, the shards and the rows of its latest fit.
//!
//! Each is built on first use. All members of a team have come through the same requests, so they build it together.

use std::sync::Arc;

use adsl_planner::dataset::Dataset;
use adsl_planner::error::Result;
use adsl_planner::memory::{MemoryBudget, Pinned};
use adsl_planner::peers::Peers;
use adsl_planner::planning::PlannedFit;
use arrow::buffer::ScalarBuffer;

use crate::protocol::{Assignment, Digest};
use crate::training::{Shards, Training};

pub(crate) struct FitCache {
    budget: MemoryBudget,
    job: Option<LoadedJob>,
}

pub(crate) struct LoadedJob {
    assignment: u128,
    pub dataset: Arc<Dataset>,
    digest: Option<Digest>,
    /// Each by the origin of its fit.
    planned: Option<(Option<f64>, Arc<PlannedFit>)>,
    shards: Option<(Option<f64>, Arc<Shards>)>,
    /// Those under way. Only a library's callers can have several.
    pub(super) trainings: Vec<Training>,
    /// Fitted values, by the name that a request gave them.
    pub(super) values: Option<(u128, Vec<ScalarBuffer<f64>>)>,
    /// Stands for a concluded fit's rows, where they stay in this process.
    pub(super) result_memory: Option<Arc<Pinned>>,
}

impl FitCache {
    pub(super) fn new(budget: MemoryBudget) -> Self {
        Self { budget, job: None }
    }

    pub(super) fn clear(&mut self) {
        self.job = None;
    }

    pub fn job(&mut self, assignment: &Assignment, peers: Arc<Peers>) -> Result<&mut LoadedJob> {
        // Any other goes first, so that two are never in memory together.
        let is_same = |job: &LoadedJob| job.assignment == assignment.id && Arc::ptr_eq(&job.dataset.peers, &peers);
        let job = match self.job.take().filter(is_same) {
            Some(job) => job,
            None => {
                let dataset = Dataset::load(assignment.job.clone(), assignment.model.clone(), peers, &self.budget)?;
                tracing::debug!("loaded the tables");
                let (digest, planned, shards, trainings, values, result_memory) = Default::default();
                LoadedJob {
                    assignment: assignment.id,
                    dataset: Arc::new(dataset),
                    digest,
                    planned,
                    shards,
                    trainings,
                    values,
                    result_memory,
                }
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
    pub fn fit(&mut self, origin: Option<f64>) -> Result<Arc<PlannedFit>> {
        let planned = match self.planned.take().filter(|(own, _)| *own == origin) {
            Some((_, planned)) => planned,
            None => {
                (self.shards, self.values, self.result_memory) = Default::default();
                Arc::new(PlannedFit::new(self.dataset.clone(), origin)?)
            }
        };
        Ok(self.planned.insert((origin, planned)).1.clone())
    }

    pub fn shards(&mut self, origin: Option<f64>) -> Result<Arc<Shards>> {
        let shards = match self.shards.take().filter(|(own, _)| *own == origin) {
            Some((_, shards)) => shards,
            None => {
                (self.values, self.result_memory) = Default::default();
                Arc::new(Shards::stage(self.fit(origin)?)?)
            }
        };
        Ok(self.shards.insert((origin, shards)).1.clone())
    }

    pub(super) fn drop_shards(&mut self) {
        self.shards = None;
    }
}
