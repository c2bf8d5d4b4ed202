//! What an executor does for each operation.

use adsl_core::train::Step;
use adsl_planner::error::Result;
use adsl_planner::planning::PlannedFit;
use adsl_planner::source::different_data;
use arrow::buffer::ScalarBuffer;
use serde::Serialize;

use super::LoadedJob;
use crate::evaluate::{
    BacktestTable, backtest_rows, key_pieces, output_tables, outputs, pack_keys, parameter_tables, penalty_minima,
    read_by_outputs, report_data, score, summarize_data,
};
use crate::parameters::{bytes_of, fetch_values};
use crate::parquet_file;
use crate::protocol::{
    Attachments, Evaluation, FitSummary, Operation, Part, Position, Progressed, Reply, Request, Usage,
};
use crate::training::Training;

pub(super) fn execute(job: &mut LoadedJob, request: &Request, attachments: &dyn Attachments) -> Result<Reply> {
    if let Some(expected) = request.digest
        && job.digest()? != expected
    {
        return Err(different_data());
    }
    let (origin, dataset) = (request.origin, job.dataset.clone());
    let leader = Leader(dataset.peers.rank() == 0);
    match &request.operation {
        Operation::Digest => leader.answer(&job.digest()?),
        Operation::SummarizeData => leader.answer(&summarize_data(&*job.fit(origin)?)?),
        Operation::Plan => leader.answer(&summarize_fit(&*job.fit(origin)?)),
        Operation::StartValues => {
            let fit = job.fit(origin)?;
            let part = |values: &ScalarBuffer<f64>| {
                let is_constant = || values.iter().all(|value| value.to_bits() == values[0].to_bits());
                let len = if dataset.peers.count() > 1 && is_constant() { values.len().min(1) } else { values.len() };
                Part::Bytes(bytes_of(values.slice(0, len).inner()))
            };
            Ok(Reply::of(fit.start.iter().filter(|_| leader.0).map(part).enumerate()))
        }
        Operation::Keys(table) => {
            let pieces = key_pieces(&job.fit(origin)?.bound, table.table)?;
            Ok(Reply::of(pieces.into_iter().map(|(number, keys)| (number, Part::Batch(keys)))))
        }
        Operation::KeyFiles { table, pieces } => {
            let encode = |keys| parquet_file::encode([Ok(keys)].into_iter()).map(Part::Bytes);
            pack_keys(&job.fit(origin)?.bound, *table, pieces.clone(), encode).map(Reply::of)
        }
        Operation::Stage => leader.answer(&job.shards(origin)?.summary()?),
        &Operation::Train { from, step, snapshot } => match resume(job, origin, from, attachments)? {
            Some(training) => train(job, training, step, snapshot, leader),
            None => leader.answer(&Progressed::Lost),
        },
        &Operation::Conclude(from) => {
            let Some(training) = resume(job, origin, from, attachments)? else {
                return leader.answer(&Progressed::Lost);
            };
            job.drop_shards();
            job.result_memory = Some(training.memory());
            let (notes, parts) = training.conclude()?;
            let mut reply = leader.answer(&Progressed::Concluded(notes))?;
            reply.parts.extend((1..).zip(parts.into_iter().map(Part::Bytes)));
            Ok(reply)
        }
        Operation::Evaluate { values, what } => evaluate(job, origin, *values, what, attachments, leader),
        Operation::Usage => {
            let (bytes_read, bytes_exchanged) = (dataset.bytes_read, dataset.peers.bytes_exchanged());
            Leader(true).answer(&Usage {
                name: String::new(),
                bytes_read,
                rows_held: dataset.rows_held(),
                bytes_exchanged,
            })
        }
    }
}

/// Whether this executor is the one to give what all would.
#[derive(Clone, Copy)]
struct Leader(bool);

impl Leader {
    fn answer(self, answer: &impl Serialize) -> Result<Reply> {
        Ok(Reply::of(self.0.then(|| Part::answer(answer)).transpose()?.map(|part| (0, part))))
    }
}

fn summarize_fit(fit: &PlannedFit) -> FitSummary {
    FitSummary {
        plan: fit.plan,
        observations: fit.observations,
        trained: fit.objective.trained.clone(),
        roles: fit.objective.shape.roles.clone(),
        are_penalized: fit.objective.trained.iter().map(|trained| fit.bound.model.is_penalized(trained.id)).collect(),
        parameter_rows: fit.start.iter().map(|values| values.len()).collect(),
        parameter_tables: parameter_tables(&fit.bound),
        output_tables: output_tables(&fit.bound),
        backtest_table: BacktestTable::of(&fit.bound).filter(|_| fit.bound.dataset.job.evaluate.is_some()),
        pieces: fit.bound.pieces(&fit.bound.observations()),
    }
}

/// Takes the rows out of the cache, so that a step that fails leaves none half changed.
fn resume(
    job: &mut LoadedJob,
    origin: Option<f64>,
    from: Position,
    attachments: &dyn Attachments,
) -> Result<Option<Training>> {
    let own = job.trainings.extract_if(.., |training| training.fit == from.fit).next();
    match own.filter(|training| training.steps == from.steps) {
        Some(training) => Ok(Some(training)),
        None if from.is_saved() => Training::restore(job.shards(origin)?, from, attachments).map(Some),
        None => Ok(None),
    }
}

fn train(
    job: &mut LoadedJob,
    mut training: Training,
    step: Option<Step>,
    snapshot: bool,
    leader: Leader,
) -> Result<Reply> {
    let (outcome, slowest) = step.map(|step| training.take(step)).transpose()?.unzip();
    let mut reply = Reply { slowest: slowest.flatten(), ..leader.answer(&Progressed::Done(outcome))? };
    if snapshot {
        reply.parts.extend(training.snapshot()?.into_iter().map(|(number, part)| (1 + number, Part::Bytes(part))));
    }
    job.trainings.push(training);
    Ok(reply)
}

fn evaluate(
    job: &mut LoadedJob,
    origin: Option<f64>,
    name: u128,
    what: &Evaluation,
    attachments: &dyn Attachments,
    leader: Leader,
) -> Result<Reply> {
    let fit = job.fit(origin)?;
    let values = match job.values.take().filter(|(own, _)| *own == name) {
        Some((_, values)) => values,
        None => fetch_values(fit.start.len(), attachments, &fit.bound.dataset.peers)?,
    };
    let (bound, state) = (&fit.bound, &job.values.insert((name, values)).1);
    match what {
        Evaluation::Outputs { table, pieces, as_parquet } => {
            tracing::debug!("computing pieces {pieces:?} of the outputs of {}", table.name);
            let pieces = outputs(bound, table, pieces.clone(), state, |batches| match as_parquet {
                true => Ok(vec![Part::Bytes(parquet_file::encode(batches)?)]),
                false => batches.map(|batch| batch.map(Part::Batch)).collect(),
            })?;
            Ok(Reply::of(
                pieces.into_iter().flat_map(|(number, parts)| parts.into_iter().map(move |part| (number, part))),
            ))
        }
        Evaluation::Score(fold) => leader.answer(&score(bound, fold, state)?),
        Evaluation::BacktestRows { fold, table, pieces } => {
            let files = backtest_rows(bound, (fold, table), pieces.clone(), state)?;
            Ok(Reply::of(files.into_iter().map(|(number, file)| (number, Part::Bytes(file)))))
        }
        Evaluation::ReportData(series) => leader.answer(&report_data(bound, series, state)?),
        Evaluation::PenaltyMinima(rows) => leader.answer(&penalty_minima(bound, rows, state)?),
        Evaluation::ReadByOutputs(rows) => leader.answer(&read_by_outputs(bound, rows, state)?),
    }
}
