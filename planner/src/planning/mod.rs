//! Plans one fit of a model to loaded tables: its start values, its objective, and the shard of each observation.

mod checks;
mod counts;
mod derived;
mod group;
mod placement;
mod start;

use std::sync::Arc;

use adsl_core::train::{Objective, Plan, Workload};
use arrow::buffer::ScalarBuffer;
use bytesize::ByteSize;

pub use self::placement::Placement;
use self::placement::Weights;
pub use self::start::bind_for_prediction;
use crate::bound::{BoundModel, Piece};
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::spill::free_space;

/// Everything here is a function of the job, the model and the tables' contents alone, so all workers agree on it.
pub struct PlannedFit {
    pub bound: BoundModel,
    /// The time from which targets are hidden.
    pub origin: Option<f64>,
    /// Every parameter's start values.
    pub start: Vec<ScalarBuffer<f64>>,
    pub objective: Objective,
    pub plan: Plan,
    /// How many are trained on.
    pub observations: usize,
    /// The rows of their longest tables, in all.
    pub terms: usize,
    pub placement: Placement,
}

impl PlannedFit {
    /// Targets from `origin` on are hidden.
    pub fn new(dataset: Arc<Dataset>, origin: Option<f64>) -> Result<Self> {
        let mut bound = start::bind(dataset, origin)?;
        check_room(&bound)?;
        let train = bound.dataset.job.train.clone();
        let dataset = bound.dataset.clone();
        let mut objective = Objective::new(&mut bound.model, &train, &|table| dataset.whole.rows(table));
        let weights = Weights::count(&mut bound, &objective)?;
        let observations = weights.observations();
        if observations == 0 {
            return Err(Error::Invalid(format!(
                "no row of {} has a known target, so there is nothing to train on; check the target's column, its `where` and the holdout",
                bound.table_name(bound.model.star.observed)
            )));
        }
        checks::check_domains(&mut bound)?;
        let start = start::start_state(&mut bound)?;

        let scan = bound.star_scan(bound.observations());
        let terms_per_observation =
            objective.kernel().axes().into_iter().map(|axis| scan.mean_rows(axis)).fold(1, usize::max);
        let workload = Workload {
            observations,
            terms_per_observation,
            inputs: objective.staged.len() + objective.trained.len(),
            has_true_gradient: bound.model.has_true_gradient(),
            needs_optimum: bound.model.needs_optimum(),
            suits_newton: objective.shape.is_linear || objective.shape.is_separable(),
            has_matrix_products: objective.has_matrix_products(),
            precision: objective.precision,
        };
        let (plan, terms) = (Plan::new(&train, workload), observations * terms_per_observation);
        if workload.needs_optimum && plan.finish == 0 {
            return Err(Error::Invalid(
                "the scale of a prior is learned by the finish, so `train.finish` cannot be 0".to_owned(),
            ));
        }
        if plan.epochs > 0 {
            let is_lane_map = |coarse, fine| scan.is_ragged(coarse) && !scan.is_shared(coarse, fine);
            objective.inline_lookups(|coarse, fine| is_lane_map(coarse, fine).then(|| scan.most_rows(fine)));
        }
        Ok(Self { placement: weights.place(plan.shards), bound, origin, start, objective, plan, observations, terms })
    }

    /// A shard's observations in each of the pieces that it draws from. All processes must ask at once.
    pub fn members<T: Send + serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        shard: u32,
        describe: impl Fn(&Piece, &[u32]) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.bound.gather_pieces(&self.bound.observations(), |piece| {
            let (observations, routes) = self.placement.route(&self.bound, piece);
            let places = routes.into_iter().filter(|(own, _)| *own == shard as usize).flat_map(|(_, places)| places);
            Ok(describe(piece, &Vec::from_iter(places.map(|place| observations[place as usize]))))
        })
    }
}

/// A cross costs nothing to load, and can have more observations than memory and disk hold.
fn check_room(bound: &BoundModel) -> Result<()> {
    /// About what one takes that loads a row of each side, as it is routed and once it is staged.
    const LEAST_BYTES: u64 = 32;
    let Dataset { peers, budget, .. } = &*bound.dataset;
    let (table, observations) = (bound.model.star.observed, bound.rows(Some(bound.model.star.observed)));
    if bound.model.star.catalog()[table].cross.is_none() {
        return Ok(());
    }
    let own = free_space().map_or(u64::MAX, |disk| disk.saturating_add(budget.room() as u64));
    let (needed, room) =
        (LEAST_BYTES.saturating_mul(observations as u64), peers.gather(own)?.into_iter().fold(0, u64::saturating_add));
    if needed <= room {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the {observations} observations of {} need {} or more, and --memory and TMPDIR have {} left; make more room, or observe one of its sides, or a table of the pairs that occur",
        bound.table_name(table),
        ByteSize(needed),
        ByteSize(room)
    )))
}
