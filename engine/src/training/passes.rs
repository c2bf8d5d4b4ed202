//! Runs the passes that the finish asks for, on the shards of all processes.

use std::sync::{Mutex, PoisonError};

use adsl_core::kernel::Simd;
use adsl_core::raw::{self, into_bytes};
use adsl_core::train::{Halt, Hessian, Pass, PassOrder, Passes, Pattern, Problem, ShardTask, Sums, Task};
use adsl_planner::error::{Error, Result};
use adsl_planner::keys::hash;
use adsl_planner::peers::Peers;
use adsl_planner::staging::Shard;
use adsl_planner::total::Total;
use foldhash::HashMap;
use rayon::prelude::*;

use super::exchange::Slowest;
use super::held::Summed;
use super::shards::{Round, Shards};

/// A network with fewer terms than this reaches its optimum in seconds.
const COSTLY_TERMS: usize = 1 << 18;

/// By the bits of a cluster's name.
type Scores = HashMap<[u64; 2], Total>;

pub(super) struct ShardPasses<'a> {
    shards: &'a Shards,
    /// Stands in for the team where every process has all rows.
    alone: Peers,
    error: Option<Error>,
    slowest: Slowest,
}

impl Shards {
    /// Lets the finish do some `work`.
    pub(super) fn for_finish<T>(
        &self,
        work: impl FnOnce(Problem, &mut dyn Passes) -> Result<T, Halt>,
    ) -> Result<(T, Slowest)> {
        let (fit, residency, job) = (&self.fit, &self.residency, &self.fit.bound.dataset.job);
        let problem = Problem {
            segments: &residency.segments,
            shape: &fit.objective.shape,
            layout: &self.layout,
            rows: residency.owned_rows + residency.shared_rows,
            observations: fit.observations,
            terms: fit.terms,
            most_passes: fit.plan.finish,
            may_stop_early: fit.objective.shape.is_network
                && fit.terms >= COSTLY_TERMS
                && job.train.finish.is_none()
                && !fit.bound.model.needs_optimum(),
            errors: fit.bound.model.statistics.errors.filter(|_| fit.origin.is_none() || !job.refits()),
        };
        let mut passes = ShardPasses { shards: self, alone: Peers::alone(), error: None, slowest: None };
        let overflow =
            || Error::Invalid("the objective is too large to be finite; scale large columns down".to_owned());
        let done = work(problem, &mut passes).map_err(|_| passes.error.take().unwrap_or_else(overflow))?;
        Ok((done, passes.slowest))
    }

    /// Every process has all rows, and adds up the sums of all shards in their order.
    fn assemble(&self, pattern: &Pattern, gates: &[f64], point: &[f64]) -> Result<Vec<f64>> {
        let (fit, peers) = (&self.fit, &self.fit.bound.dataset.peers);
        let numbers = Vec::from_iter(0..point.len() as u32);
        let of_shard = |shard: &Shard<Round>| {
            let mut sums = vec![0.0; pattern.size()];
            for Round { batches, transfers, .. } in shard.rounds.iter().flatten() {
                peers.proceed()?;
                let (batches, transfers) = (batches.get()?, transfers.get()?);
                let rows = transfers.read(&transfers.begin(&numbers), |_| unreachable!("none is owned"));
                let task = ShardTask::new(&batches, &fit.objective, &fit.plan, Task::Pass);
                add(&mut sums, task.assemble(pattern, gates, point, &rows, Simd::chosen()));
            }
            Ok(into_bytes(sums))
        };
        let (own, mut all) =
            (self.own.par_iter().map(of_shard).collect::<Result<Vec<_>>>()?, vec![0.0; pattern.size()]);
        peers.exchange(vec![own; peers.count()])?.iter().flatten().for_each(|sums| add(&mut all, raw::items(sums)));
        Ok(all)
    }
}

impl ShardPasses<'_> {
    fn holders(&self) -> &Peers {
        if self.shards.residency.is_replicated { &self.alone } else { &self.shards.fit.bound.dataset.peers }
    }

    fn halt<T>(&mut self, outcome: Result<T>) -> Result<T, Halt> {
        outcome.map_err(|error| self.error = Some(error)).map_err(|()| Halt::Failed)
    }

    fn sum(&mut self, pass: Pass, is_smoothed: bool, gates: &[f64], mut rows: Vec<Summed>) -> Result<Sums> {
        let (fit, scores) = (&self.shards.fit, Mutex::new(Scores::default()));
        let take_scores = |terms: Vec<[f64; 3]>| {
            let mut scores = scores.lock().unwrap_or_else(PoisonError::into_inner);
            terms.into_iter().for_each(|[term, name @ ..]| scores.entry(name.map(f64::to_bits)).or_default().add(term));
        };
        let order = PassOrder { pass, is_smoothed, gates, take_scores: &take_scores };
        let mut total;
        (total, self.slowest) = self.shards.explain(self.shards.run(Task::Pass, order, &mut rows)?)?;
        if pass == Pass::Sandwich && fit.bound.model.statistics.cluster.is_some() {
            total =
                sum_of_squares(scores.into_inner().unwrap_or_else(PoisonError::into_inner), &fit.bound.dataset.peers)?;
        }
        let (first, second) = rows.into_iter().map(|row| <(f64, f64)>::from(row.sums)).unzip();
        Ok(Sums { total, first, second })
    }
}

impl Passes for ShardPasses<'_> {
    fn run(
        &mut self,
        pass: Pass,
        is_smoothed: bool,
        gates: &[f64],
        point: &[f64],
        direction: &[f64],
    ) -> Result<Sums, Halt> {
        let row = |(row, &value)| Summed { given: [value, direction.get(row).copied().unwrap_or(0.0)], sums: [0.0; 2] };
        let outcome = self.sum(pass, is_smoothed, gates, point.iter().enumerate().map(row).collect());
        self.halt(outcome)
    }

    fn assemble(&mut self, pattern: &Pattern, gates: &[f64], point: &[f64]) -> Result<Option<Hessian>, Halt> {
        self.halt(self.shards.assemble(pattern, gates, point).map(|sums| pattern.hessian(&sums)))
    }

    fn sums(&mut self, terms: &[Vec<f64>]) -> Result<Vec<f64>, Halt> {
        self.halt(self.holders().sums(terms))
    }

    fn greatest(&mut self, own: f64) -> Result<f64, Halt> {
        self.halt(self.holders().gather(own).map(|all| all.into_iter().fold(own, f64::max)))
    }
}

fn add(sums: &mut [f64], terms: impl IntoIterator<Item = f64>) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// A cluster's observations may lie in any shards, so its sums first meet in one process.
fn sum_of_squares(own: Scores, peers: &Peers) -> Result<f64> {
    let mut outgoing = vec![Vec::new(); peers.count()];
    for (name, total) in own {
        outgoing[(hash(bytemuck::bytes_of(&name)) >> 32) as usize % peers.count()].push((name, total));
    }
    let mut all = Scores::default();
    peers.scatter(outgoing)?.into_iter().flatten().for_each(|(name, total)| all.entry(name).or_default().merge(&total));
    let clusters: usize = peers.gather(all.len())?.into_iter().sum();
    if clusters < 2 {
        return Err(Error::Invalid(
            "`infer.cluster` is the same for all observations; name a column that varies".to_owned(),
        ));
    }
    Ok(peers.sums(&[all.values().map(|total| total.sum() * total.sum()).collect()])?[0])
}
