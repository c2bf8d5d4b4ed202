//! A fit's shards in one executor, and the places of the parameter rows that they reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use adsl_core::settings::Precision;
use adsl_core::train::{Finish, Plan, ReachedRows, Row, ShardRound};
use adsl_planner::error::{Error, Result};
use adsl_planner::kept::{Keeper, Kept};
use adsl_planner::memory::Pinned;
use adsl_planner::planning::PlannedFit;
use adsl_planner::staging::{Shard, StagedRound};

use super::residency::{Census, Place, Residency};
use super::transfers::Transfers;
use crate::protocol::Staged;

pub(crate) struct Shards {
    pub(super) fit: Arc<PlannedFit>,
    pub(super) own: Vec<Shard<Round>>,
    /// The most shared rows that a round of one of them reaches.
    pub(super) most_shared_rows: usize,
    pub(super) residency: Residency,
    pub(super) row_memory: Arc<Pinned>,
}

pub(super) struct Round {
    pub batches: Kept<ShardRound>,
    pub transfers: Kept<Transfers>,
}

impl Shards {
    pub fn stage(fit: Arc<PlannedFit>) -> Result<Self> {
        let rows = Vec::from_iter(fit.objective.trained.iter().map(|trained| fit.start[trained.id.index()].len()));
        let bytes = pin_rows(&fit, rows.iter().sum())?.bytes();
        let set_aside = fit.bound.dataset.budget.set_aside("parameter rows", bytes);
        let census = Census::new(rows.iter().copied());
        let (budget, peers) = (&fit.bound.dataset.budget, &fit.bound.dataset.peers);
        // The reached rows have a keeper of their own, so that their files go once they are located.
        let [keeper, until_located] = [(); 2].map(|()| Keeper::new(budget, "shards"));
        let staged = fit.stage(0..fit.plan.shards, |StagedRound { round, rows, .. }| {
            census.add(round.shard, &rows);
            Ok((keeper.keep(round)?, until_located.keep(rows)?))
        })?;
        drop((set_aside, until_located));
        let row_memory = Arc::new(pin_rows(&fit, rows.iter().sum())?);
        let (residency, most_shared_rows) = (Residency::new(&fit, census)?, AtomicUsize::new(0));
        let locate = |(batches, rows): (_, Kept<Vec<ReachedRows>>)| {
            let transfers = Transfers::new(rows.into_inner()?, &residency);
            most_shared_rows.fetch_max(transfers.shared_rows(), Ordering::Relaxed);
            Ok(Round { batches, transfers: keeper.keep(transfers)? })
        };
        let own = peers.map(staged, budget.threads(), |Shard { size, rounds }| {
            let rounds = rounds.into_iter().map(|round| round.map(locate).transpose());
            Ok(Shard { size, rounds: rounds.collect::<Result<_>>()? })
        })?;
        Ok(Self { fit, own, most_shared_rows: most_shared_rows.into_inner(), residency, row_memory })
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
