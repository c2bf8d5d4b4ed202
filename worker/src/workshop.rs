//! Carries out orders. It loads the data, plans a fit and stages a shard when it first needs them, and keeps them.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use adsl_core::ir::ParameterId;
use adsl_core::kernel::Simd;
use adsl_core::train::{Shard, State, Task, Visit};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::fit::{Dataset, Fit, ShardSize};
use arrow::array::RecordBatch;
use rayon::prelude::*;
use tokio::runtime::Handle;

use crate::exchange::{encode_answer, encode_delta, fetch, fetch_for_shards};
use crate::order::{Assignment, Digest, Order, Request, Summary};
use crate::shelf::Shelf;
use crate::task::{Link, Reply, Runner};

pub struct Workshop {
    runtime: Handle,
    threads: usize,
    memory: Option<usize>,
    dataset: Latest<String, Loaded>,
    bench: Latest<(String, Option<f64>), Bench>,
}

struct Loaded {
    dataset: Arc<Dataset>,
    digest: OnceLock<Result<Digest>>,
}

/// One fit, and what has been built for it.
struct Bench {
    fit: Fit,
    shards: Shelf,
    /// By the serial number of the order that fetched them.
    parameters: Latest<u64, State>,
}

impl Workshop {
    /// `runtime` reads the sources, and what does not fit in `memory` bytes goes to disk.
    pub fn new(runtime: Handle, threads: usize, memory: Option<usize>) -> Self {
        Self { runtime, threads, memory, dataset: Latest::default(), bench: Latest::default() }
    }

    fn load(&self, order: &Order) -> Result<Arc<Loaded>> {
        let loaded = self.dataset.get(order.assignment.to_owned(), || {
            // It would keep the last run's data in memory.
            self.bench.clear();
            let Assignment { job, model, .. } =
                serde_json::from_str(order.assignment).or_fault("cannot read the job")?;
            let dataset = self.runtime.block_on(Dataset::load(job, model, self.threads, self.memory))?;
            Ok(Loaded { dataset: Arc::new(dataset), digest: OnceLock::new() })
        })?;
        match order.data {
            Some(expected) if loaded.digest()? != expected => Err(different_data()),
            _ => Ok(loaded),
        }
    }

    fn bench(&self, order: &Order) -> Result<Arc<Bench>> {
        let dataset = self.load(order)?.dataset.clone();
        self.bench.get((order.assignment.to_owned(), order.origin), || {
            // The rest is for the tables' keys, the parameters, and the shards that are being staged or read back.
            let room =
                self.memory.map_or(usize::MAX, |bytes| (bytes / 8 * 5).saturating_sub(dataset.bytes_in_memory()));
            let fit = Fit::new(dataset, order.origin)?;
            Ok(Bench { shards: Shelf::new(fit.plan.shards, room), fit, parameters: Latest::default() })
        })
    }
}

impl Runner for Workshop {
    fn run(&self, task: &[u8], numbers: &[u32], coordinator: &dyn Link) -> Result<Vec<Reply>> {
        let order = Order::decode(task)?;
        if let Request::Digest = order.request {
            let digest = self.load(&order)?.digest()?;
            return reply_to_each(numbers, |_| encode_answer(&digest));
        }
        let bench = self.bench(&order)?;
        let (problem, parameters) = (&bench.fit.problem, || bench.all_parameters(order.serial, coordinator));
        match &order.request {
            Request::Digest => unreachable!("it needs no fit, and is answered above"),
            Request::Survey => reply_to_each(numbers, |_| encode_answer(&bench.fit.survey()?)),
            Request::Summarize => {
                let summary = bench.summary();
                reply_to_each(numbers, |_| encode_answer(&summary))
            }
            Request::Start => {
                let tables = problem.parameter_tables();
                reply_to_each(numbers, |table| Ok(vec![problem.start_table(&tables[table as usize])?]))
            }
            Request::Stage => reply_to_each(numbers, |shard| encode_answer(&bench.stage(shard)?)),
            Request::Train(task) => bench.train(*task, numbers, coordinator),
            Request::Outputs(table) => {
                let state = parameters()?;
                reply_to_each(numbers, |piece| Ok(vec![problem.outputs(table.table, piece, &state)?]))
            }
            Request::Score(fold) => {
                let score = problem.score(fold, &*parameters()?)?;
                reply_to_each(numbers, |_| encode_answer(&score))
            }
            Request::Portrait(series) => {
                let portrait = problem.portrait(series, &*parameters()?)?;
                reply_to_each(numbers, |_| encode_answer(&portrait))
            }
        }
    }

    fn rest(&self) {
        self.bench.clear();
        self.dataset.clear();
    }
}

impl Loaded {
    fn digest(&self) -> Result<Digest> {
        self.digest.get_or_init(|| self.dataset.digest()).clone()
    }
}

pub fn different_data() -> Error {
    Error::Invalid(
        "two workers read different data: the tables must be the same on every worker, and must not change during a run"
            .to_owned(),
    )
}

fn reply_to_each(numbers: &[u32], work: impl Fn(u32) -> Result<Vec<RecordBatch>> + Sync) -> Result<Vec<Reply>> {
    each(numbers, |&number| Reply::timed(|| work(number)))
}

/// All run to their end, so that the error reported is the first item's, whatever the threads do.
pub fn each<'a, T: Sync, U: Send>(items: &'a [T], work: impl Fn(&'a T) -> Result<U> + Sync + Send) -> Result<Vec<U>> {
    items.par_iter().with_max_len(1).map(work).collect::<Vec<_>>().into_iter().collect()
}

impl Bench {
    fn summary(&self) -> Summary {
        let Fit { problem, objective, plan, .. } = &self.fit;
        Summary {
            plan: *plan,
            observations: self.fit.observations(),
            trained: objective.trained.clone(),
            parameter_tables: problem.parameter_tables(),
            output_tables: problem.output_tables(),
        }
    }

    fn stage(&self, index: u32) -> Result<ShardSize> {
        self.shards.size(index, || self.fit.stage(index))
    }

    fn shard(&self, index: u32, task: Task) -> Result<Arc<Shard>> {
        self.shards.get(index, task.parts(&self.fit.plan), || self.fit.stage(index))
    }

    fn train(&self, task: Task, shards: &[u32], coordinator: &dyn Link) -> Result<Vec<Reply>> {
        // Shards that do not fit in memory must not all come into it at once.
        let fit = shards.iter().all(|&shard| self.shards.is_in_memory(shard));
        let mut replies = Vec::new();
        for group in shards.chunks(if fit { usize::MAX } else { rayon::current_num_threads() }) {
            replies.extend(self.train_together(task, &each(group, |&shard| self.shard(shard, task))?, coordinator)?);
        }
        Ok(replies)
    }

    fn train_together(&self, task: Task, shards: &[Arc<Shard>], coordinator: &dyn Link) -> Result<Vec<Reply>> {
        let Fit { problem, objective, plan, .. } = &self.fit;
        let visits = each(shards, |shard| Ok(Visit::new(shard, objective, plan, task)))?;
        let parameters = objective.trained.iter().map(|trained| trained.id);
        let starts = fetch_for_shards(coordinator, parameters, each(&visits, |visit| Ok(visit.rows()))?)?;
        each(&visits.iter().zip(starts).collect::<Vec<_>>(), |(visit, start)| {
            Reply::timed(|| {
                encode_delta(&visit.run(start, Simd::chosen()).map_err(|failure| problem.explain_failure(failure))?)
            })
        })
    }

    fn all_parameters(&self, serial: u64, coordinator: &dyn Link) -> Result<Arc<State>> {
        self.parameters.get(serial, || {
            let starts = self.fit.problem.start.parameters.iter().enumerate();
            let wanted: Vec<_> =
                starts.map(|(id, cells)| (ParameterId::new(id), (0..cells.value.len() as u32).collect())).collect();
            Ok(State { parameters: fetch(coordinator, &wanted)? })
        })
    }
}

/// Keeps the value for the key that was asked for last. Other threads wait while one builds it.
struct Latest<K, V>(Mutex<Option<(K, Arc<V>)>>);

impl<K, V> Default for Latest<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: PartialEq, V> Latest<K, V> {
    fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn get(&self, key: K, build: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = slot.as_ref().filter(|(kept, _)| *kept == key) {
            return Ok(value.clone());
        }
        // The old value goes first, so that the two are never in memory together.
        *slot = None;
        Ok(slot.insert((key, Arc::new(build()?))).1.clone())
    }
}
