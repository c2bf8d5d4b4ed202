//! A fit's shards in one executor, and the places of the parameter rows that they reach.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use adsl_core::settings::Precision;
use adsl_core::train::{Finish, Layout, Objective, Pattern, Plan, ReachedRows, Row, ShardRound, Trained};
use adsl_planner::bound::BoundModel;
use adsl_planner::error::{Error, Result};
use adsl_planner::kept::{Keeper, Kept};
use adsl_planner::memory::Pinned;
use adsl_planner::planning::PlannedFit;
use adsl_planner::staging::{Shard, StagedRound};

use super::residency::{Census, Place, Residency};
use super::transfers::Transfers;
use super::wanted::{ReachedByRound, Wanted};
use crate::gpu::{Gpu, GpuProgram, GpuRound};
use crate::protocol::Staged;

pub(crate) struct Shards {
    pub(super) fit: Arc<PlannedFit>,
    pub(super) own: Vec<Shard<Round>>,
    /// The most shared rows that a round of one of them reaches.
    pub(super) most_shared_rows: usize,
    pub(super) residency: Residency,
    pub(super) wanted: Wanted,
    pub(super) layout: Layout,
    pub(super) row_memory: Arc<Pinned>,
    /// If a GPU takes the rounds.
    pub(super) program: Option<GpuProgram>,
}

pub(super) struct Round {
    pub batches: Kept<ShardRound>,
    pub transfers: Kept<Transfers>,
    pub on_gpu: Option<GpuRound>,
}

impl Shards {
    pub fn stage(fit: Arc<PlannedFit>, gpu: Option<&Arc<Gpu>>) -> Result<Self> {
        let program = gpu.map(|gpu| compile_for(gpu, &fit)).transpose()?.flatten();
        let rows = Vec::from_iter(fit.objective.trained.iter().map(|trained| fit.start[trained.id.index()].len()));
        let bytes = pin_rows(&fit, rows.iter().sum())?.bytes();
        let set_aside = fit.bound.dataset.budget.set_aside("parameter rows", bytes);
        let census = Census::new(rows.iter().copied());
        let (budget, peers) = (&fit.bound.dataset.budget, &fit.bound.dataset.peers);
        // The reached rows have a keeper of their own, so that their files go once they are located.
        let [keeper, until_located] = [(); 2].map(|()| Keeper::new(budget, "shards"));
        let staged = fit.stage(0..fit.plan.shards, |StagedRound { round, rows, .. }| {
            census.add(round.shard, &rows);
            let on_gpu = program.as_ref().map(|program| program.upload(&round, &fit)).transpose()?;
            Ok((on_gpu, keeper.keep(round)?, until_located.keep(rows)?))
        })?;
        drop((set_aside, until_located));
        let row_memory = Arc::new(pin_rows(&fit, rows.iter().sum())?);
        let (residency, most_shared_rows) = (Residency::new(&fit, census)?, AtomicUsize::new(0));
        let reached = ReachedByRound::new(fit.plan.rounds, &residency, peers);
        let locate = |round, (on_gpu, batches, rows): (_, _, Kept<Vec<ReachedRows>>)| {
            let transfers = Transfers::new(rows.into_inner()?, &residency);
            reached.add(round, &transfers);
            most_shared_rows.fetch_max(transfers.shared_rows(), Ordering::Relaxed);
            Ok(Round { batches, transfers: keeper.keep(transfers)?, on_gpu })
        };
        let own = peers.map(staged, budget.threads(), |Shard { size, is_stratified, rounds }| {
            let rounds =
                rounds.into_iter().enumerate().map(|(round, staged)| staged.map(|it| locate(round, it)).transpose());
            Ok(Shard { size, is_stratified, rounds: rounds.collect::<Result<_>>()? })
        })?;
        if !own.iter().flat_map(|shard| shard.rounds.iter().flatten()).all(|round| round.batches.is_in_memory()) {
            tracing::info!("the shards do not fit in --memory, so each epoch reads some from disk");
        }
        Ok(Self {
            wanted: Wanted::new(reached, fit.plan.rounds, &residency, peers)?,
            layout: lay_out(&fit, &residency),
            fit,
            own,
            most_shared_rows: most_shared_rows.into_inner(),
            residency,
            row_memory,
            program,
        })
    }

    pub fn summary(&self) -> Result<Staged> {
        let own = Vec::from_iter(self.own.iter().map(|shard| (shard.size, shard.is_stratified)));
        let all = self.fit.bound.dataset.peers.gather(own)?.concat();
        Ok(Staged {
            shards: all.iter().map(|(size, _)| *size).collect(),
            stratified_shards: all.iter().filter(|(_, is_stratified)| *is_stratified).count(),
            owned_rows: self.residency.owned_rows,
            shared_rows: self.residency.shared_rows,
        })
    }
}

/// Says what the GPU will do, and what it will not. `None` if there is nothing for it.
fn compile_for(gpu: &Arc<Gpu>, fit: &PlannedFit) -> Result<Option<GpuProgram>> {
    let name = &gpu.name;
    if fit.plan.epochs == 0 {
        tracing::warn!("{name} is not used: it runs only epochs, and this fit has none; set `train.epochs`");
        return Ok(None);
    }
    let program = GpuProgram::compile(gpu, fit)?;
    tracing::info!("the epochs run on {name}{}", if fit.plan.finish > 0 { ", and the finish on the CPU" } else { "" });
    Ok(Some(program))
}

fn lay_out(fit: &PlannedFit, residency: &Residency) -> Layout {
    let (Objective { trained, shape, .. }, BoundModel { model, dataset, .. }) = (&fit.objective, &fit.bound);
    let size = |(trained, offsets): (&Trained, &Vec<u32>)| {
        (fit.start[trained.id.index()].len() / offsets.len().max(1), offsets.len().max(1))
    };
    let sizes = Vec::from_iter(trained.iter().zip(&residency.offsets).map(size));
    // Only where every process has all rows, and the table that says which lies within which.
    let nest = |places: &[usize; 2]| {
        let [coarse, fine] = places.map(|place| model.parameters[trained[place].id.index()].table);
        let (coarse, fine) =
            coarse.zip(fine).filter(|(_, fine)| residency.is_replicated && !dataset.division.divides(&[*fine]))?;
        let [coarse_rows, fine_rows] = places.map(|place| {
            let mut rows = vec![None; sizes[place].0];
            residency.for_each_row(dataset.peers.rank(), place, |row, own| rows[row] = Some(own));
            rows
        });
        let given = dataset.whole.split(&model.star.catalog().leaves(fine), &Vec::from_iter(0..fine_rows.len() as u32));
        let above = dataset.whole.follow(&model.star.relations.routes_from(fine), &given, coarse);
        Some(
            fine_rows
                .into_iter()
                .zip(above)
                .filter_map(|(own, above)| Some([own?, coarse_rows[above as usize]?]))
                .collect(),
        )
    };
    let rows = |(trained, rows): (&Trained, &Range<u32>)| {
        (model.parameters[trained.id.index()].table, rows.start as usize..rows.end as usize)
    };
    let parameters = Vec::from_iter(trained.iter().zip(&residency.homes[dataset.peers.rank()]).map(rows));
    let pattern = || Pattern::new(shape, &parameters, fit.observations, fit.plan.shards as usize);
    Layout {
        pattern: residency.is_replicated.then(pattern).flatten(),
        nests: shape.nests.iter().filter_map(nest).collect(),
        ..Layout::new(shape, &sizes, fit.terms, fit.plan.finish)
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
    2 * row + if plan.finish > 0 { Finish::most_vectors(rows) * size_of::<f64>() } else { 0 }
}
