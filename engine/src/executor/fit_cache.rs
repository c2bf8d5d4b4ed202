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

use crate::gpu::Gpu;
use crate::protocol::{Assignment, Digest};
use crate::training::{Shards, Training};

pub(crate) struct FitCache {
    budget: MemoryBudget,
    gpu: Option<Arc<Gpu>>,
    job: Option<LoadedJob>,
}

pub(crate) struct LoadedJob {
    assignment: u128,
    comparison: u128,
    pub dataset: Arc<Dataset>,
    gpu: Option<Arc<Gpu>>,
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
    pub(super) fn new(budget: MemoryBudget, gpu: Option<Arc<Gpu>>) -> Self {
        Self { budget, gpu, job: None }
    }

    pub(super) fn clear(&mut self) {
        self.job = None;
    }

    pub fn job(&mut self, assignment: &Assignment, peers: Arc<Peers>) -> Result<&mut LoadedJob> {
        let kept = self.job.take().filter(|job| Arc::ptr_eq(&job.dataset.peers, &peers));
        let job = match kept {
            Some(job) if job.assignment == assignment.id => job,
            // Any other goes first, so that two are never in memory together.
            other => match other.and_then(|other| other.pass_on(assignment)) {
                Some(dataset) => LoadedJob::new(assignment, dataset, self.gpu.clone()),
                None => {
                    let Assignment { job, model, rivals, .. } = assignment;
                    let dataset = Dataset::load(job.clone(), model.clone(), rivals, peers, &self.budget)?;
                    tracing::debug!("loaded the tables");
                    LoadedJob::new(assignment, dataset, self.gpu.clone())
                }
            },
        };
        Ok(self.job.insert(job))
    }
}

impl LoadedJob {
    fn new(
        &Assignment { id: assignment, comparison, .. }: &Assignment,
        dataset: Dataset,
        gpu: Option<Arc<Gpu>>,
    ) -> Self {
        let (dataset, (digest, planned, shards, trainings, values, result_memory)) =
            (dataset.into(), Default::default());
        Self { assignment, comparison, dataset, gpu, digest, planned, shards, trainings, values, result_memory }
    }

    /// Its tables, if they also serve the next assignment of its comparison.
    fn pass_on(self, next: &Assignment) -> Option<Dataset> {
        let dataset = (self.comparison == next.comparison).then(|| self.dataset.clone());
        drop(self);
        let mut dataset = Arc::into_inner(dataset?)?;
        dataset.adopt(&next.job, &next.model).then_some(dataset)
    }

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
                Arc::new(Shards::stage(self.fit(origin)?, self.gpu.as_ref())?)
            }
        };
        Ok(self.shards.insert((origin, shards)).1.clone())
    }

    pub(super) fn drop_shards(&mut self) {
        self.shards = None;
    }
}
