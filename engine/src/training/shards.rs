//! A fit's shards in one executor, and the places of the parameter rows that they reach.

use std::sync::Arc;

use adsl_core::settings::Precision;
use adsl_core::train::{Finish, Plan, Row};
use adsl_planner::error::{Error, Result};
use adsl_planner::memory::Pinned;
use adsl_planner::planning::PlannedFit;
use adsl_planner::staging::Shard;

use super::residency::{Census, Place, Residency};
use crate::protocol::Staged;

pub(crate) struct Shards {
    pub(super) fit: Arc<PlannedFit>,
    pub(super) own: Vec<Shard>,
    pub(super) residency: Residency,
    pub(super) row_memory: Arc<Pinned>,
}

impl Shards {
    pub fn stage(fit: Arc<PlannedFit>) -> Result<Self> {
        let rows = Vec::from_iter(fit.objective.trained.iter().map(|trained| fit.start[trained.id.index()].len()));
        let bytes = pin_rows(&fit, rows.iter().sum())?.bytes();
        let set_aside = fit.bound.dataset.budget.set_aside("parameter rows", bytes);
        let census = Census::new(rows.iter().copied());
        let own = fit.stage(0..fit.plan.shards, |round| census.add(round))?;
        drop(set_aside);
        let row_memory = Arc::new(pin_rows(&fit, rows.iter().sum())?);
        Ok(Self { residency: Residency::new(&fit, census)?, fit, own, row_memory })
    }

    pub fn summary(&self) -> Result<Staged> {
        let shards =
            self.fit.bound.dataset.peers.gather(Vec::from_iter(self.own.iter().map(|shard| shard.size)))?.concat();
        Ok(Staged { shards, owned_rows: self.residency.owned_rows, shared_rows: self.residency.shared_rows })
    }
}

fn pin_rows(fit: &PlannedFit, rows: usize) -> Result<Pinned> {
    if rows > Place::MOST_ROWS {
        return Err(Error::Invalid(format!(
            "the parameters have {rows} rows together, and the limit is {}",
            Place::MOST_ROWS
        )));
    }
    let (dataset, peers) = (&fit.bound.dataset, &fit.bound.dataset.peers);
    // Every process has each row's place, and its key's shard.
    let bytes = rows * 2 * size_of::<u32>() + peers.share(peers.rank(), rows).len() * bytes_per_row(&fit.plan, rows);
    let advice = if fit.plan.finish > 0 { "use more workers, or set `train.finish = 0`" } else { "use more workers" };
    dataset.pin(&format!("{rows} parameter rows"), bytes, advice)
}

/// What one of so many trained rows takes with its state, and with a copy for a checkpoint or for the result.
pub(crate) fn bytes_per_row(plan: &Plan, rows: usize) -> usize {
    let row = if plan.precision == Precision::F32 { size_of::<Row<f32>>() } else { size_of::<Row<f64>>() };
    2 * row + if plan.finish > 0 { Finish::most_vectors(rows, plan.finish) * size_of::<f64>() } else { 0 }
}
