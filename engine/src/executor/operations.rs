//! What an executor does for each operation.

use adsl_core::ir::ParameterId;
use adsl_core::kernel::Simd;
use adsl_core::train::{ShardTask, State, Task};
use adsl_planner::error::{Error, Result};
use adsl_planner::planning::{PlannedFit, explain_failure};
use arrow::array::RecordBatch;
use rayon::prelude::*;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::fit_cache::{CachedFit, FitCache};
use crate::evaluate::{output_piece, output_tables, parameter_tables, report_data, score, start_table, summarize_data};
use crate::protocol::{
    FitSummary, Operation, ParameterSource, Reply, Request, different_data, encode_answer, encode_delta, fetch,
    fetch_for_shards,
};

pub(super) fn execute(
    cache: &mut FitCache,
    request: &Request,
    numbers: &[u32],
    parameters: &dyn ParameterSource,
    abandoned: &CancellationToken,
) -> Result<Vec<Reply>> {
    // A worker loads on when its link drops, as it will be asked again.
    let stops_loading = if parameters.is_remote() { &CancellationToken::new() } else { abandoned };
    let (job, each) = (cache.job(&request.assignment, stops_loading)?, Numbers { numbers, abandoned });
    if let Some(expected) = request.digest
        && job.digest()? != expected
    {
        return Err(different_data());
    }
    if let Operation::Digest = request.operation {
        return each.answer(&job.digest()?);
    }
    let cached = job.fit(request.origin)?;
    let (fit, bound) = (&cached.planned, &cached.planned.bound);
    match &request.operation {
        Operation::Digest => unreachable!("it needs no fit, and is answered above"),
        Operation::SummarizeData => each.answer(&summarize_data(fit)?),
        Operation::Plan => each.answer(&summarize_fit(fit)),
        Operation::StartValues => {
            let tables = parameter_tables(bound);
            each.reply(|table| Ok(vec![start_table(bound, &fit.start, &tables[table as usize])?]))
        }
        Operation::Stage => each.reply(|shard| encode_answer(&cached.shards.size(fit, shard)?)),
        Operation::Train(task) => train(cached, *task, each, parameters),
        Operation::Outputs(table) => {
            let state = fetch_all(fit, parameters)?;
            each.reply(|piece| Ok(vec![output_piece(bound, table.table, piece, &state)?]))
        }
        Operation::Score(fold) => each.answer(&score(bound, fold, &fetch_all(fit, parameters)?)?),
        Operation::ReportData(series) => each.answer(&report_data(fit, series, &fetch_all(fit, parameters)?)?),
    }
}

/// The numbers of a request. None is begun once nobody waits for the replies.
#[derive(Clone, Copy)]
struct Numbers<'a> {
    numbers: &'a [u32],
    abandoned: &'a CancellationToken,
}

impl Numbers<'_> {
    fn map<T: Send>(self, work: impl Fn(u32) -> Result<T> + Sync) -> Result<Vec<T>> {
        let unless_abandoned =
            |&number: &u32| if self.abandoned.is_cancelled() { Err(Error::cancelled()) } else { work(number) };
        map_in_parallel(self.numbers, unless_abandoned)
    }

    fn reply(self, work: impl Fn(u32) -> Result<Vec<RecordBatch>> + Sync) -> Result<Vec<Reply>> {
        self.map(|number| Reply::timed(|| work(number)))
    }

    /// Gives all the same small answer.
    fn answer(self, answer: &(impl Serialize + Sync)) -> Result<Vec<Reply>> {
        self.reply(|_| encode_answer(answer))
    }
}

/// All run to their end, so that the error reported is the first item's, whatever the threads do.
pub(crate) fn map_in_parallel<'a, T: Sync, U: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> Result<U> + Sync + Send,
) -> Result<Vec<U>> {
    items.par_iter().with_max_len(1).map(work).collect::<Vec<_>>().into_iter().collect()
}

fn summarize_fit(fit: &PlannedFit) -> FitSummary {
    FitSummary {
        plan: fit.plan,
        observations: fit.observations(),
        trained: fit.objective.trained.clone(),
        parameter_tables: parameter_tables(&fit.bound),
        output_tables: output_tables(&fit.bound, &fit.start),
    }
}

fn train(fit: &CachedFit, task: Task, shards: Numbers, parameters: &dyn ParameterSource) -> Result<Vec<Reply>> {
    let together = |numbers: &[u32]| train_together(fit, task, Numbers { numbers, ..shards }, parameters);
    let replies = if !parameters.is_remote() {
        // A fetch costs nothing here, so no shard need wait for the others.
        shards.map(|shard| together(&[shard]))?
    } else if shards.numbers.iter().all(|&shard| fit.shards.is_in_memory(shard)) {
        vec![together(shards.numbers)?]
    } else {
        // Shards that do not fit in memory must not all come into it at once.
        shards.numbers.chunks(rayon::current_num_threads()).map(together).collect::<Result<_>>()?
    };
    Ok(replies.into_iter().flatten().collect())
}

/// Runs a task on some shards, with one fetch for them all.
fn train_together(
    fit: &CachedFit,
    task: Task,
    shards: Numbers,
    parameters: &dyn ParameterSource,
) -> Result<Vec<Reply>> {
    let PlannedFit { bound, objective, plan, .. } = &fit.planned;
    let shards = shards.map(|shard| fit.shards.get(&fit.planned, shard, task.rounds(plan)))?;
    let tasks = map_in_parallel(&shards, |shard| Ok(ShardTask::new(shard, objective, plan, task)))?;
    let trained = objective.trained.iter().map(|trained| trained.id);
    let starts = fetch_for_shards(parameters, trained, map_in_parallel(&tasks, |task| Ok(task.rows()))?)?;
    map_in_parallel(&Vec::from_iter(tasks.iter().zip(starts)), |(task, start)| {
        Reply::timed(|| encode_delta(&task.run(start, Simd::chosen()).map_err(|cause| explain_failure(bound, cause))?))
    })
}

fn fetch_all(fit: &PlannedFit, parameters: &dyn ParameterSource) -> Result<State> {
    let starts = fit.start.parameters.iter().enumerate();
    let wanted: Vec<_> =
        starts.map(|(id, rows)| (ParameterId::new(id), (0..rows.value.len() as u32).collect())).collect();
    Ok(State { parameters: fetch(parameters, &wanted)? })
}
