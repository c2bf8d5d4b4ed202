//! Carries out orders. It loads the data, plans a fit and stages a shard when it first needs them, and keeps them.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use adsl_core::ir::ParameterId;
use adsl_core::kernel::Simd;
use adsl_core::train::{Shard, State, Task, Visit};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::fit::{Dataset, Fit, ShardSize};
use arrow::array::RecordBatch;
use tokio::runtime::Handle;

use crate::exchange::{encode_answer, encode_delta, fetch};
use crate::order::{Assignment, Order, Request, Summary};
use crate::task::{Link, Runner};

pub struct Workshop {
    runtime: Handle,
    threads: usize,
    memory: Option<usize>,
    dataset: Latest<String, Dataset>,
    bench: Latest<(String, Option<f64>), Bench>,
}

/// One fit, and what has been built for it.
struct Bench {
    fit: Fit,
    shards: Vec<OnceLock<Shard>>,
    /// By the serial number of the order that fetched them.
    parameters: Latest<u64, State>,
}

impl Workshop {
    /// `runtime` reads the sources, with SQL held to `memory` bytes.
    pub fn new(runtime: Handle, threads: usize, memory: Option<usize>) -> Self {
        Self { runtime, threads, memory, dataset: Latest::default(), bench: Latest::default() }
    }

    fn bench(&self, order: &Order) -> Result<Arc<Bench>> {
        self.bench.get((order.assignment.to_owned(), order.origin), || {
            let dataset = self.dataset.get(order.assignment.to_owned(), || {
                let Assignment { job, model, .. } =
                    serde_json::from_str(order.assignment).or_fault("cannot read the job")?;
                self.runtime.block_on(Dataset::load(job, model, self.threads, self.memory))
            })?;
            let fit = Fit::new(dataset, order.origin)?;
            Ok(Bench { shards: vec![OnceLock::new(); fit.plan.shards as usize], fit, parameters: Latest::default() })
        })
    }
}

impl Runner for Workshop {
    fn run(&self, task: &[u8], number: u32, coordinator: &dyn Link) -> Result<Vec<RecordBatch>> {
        let order = Order::decode(task)?;
        let bench = self.bench(&order)?;
        let (problem, parameters) = (&bench.fit.problem, || bench.all_parameters(order.serial, coordinator));
        match &order.request {
            Request::Summarize => encode_answer(&bench.summary()),
            Request::Start => Ok(vec![problem.start_table(&problem.parameter_tables()[number as usize])?]),
            Request::Stage => encode_answer(&ShardSize::of(bench.shard(number)?)),
            Request::Train(task) => bench.train(*task, number, coordinator),
            Request::Outputs(table) => Ok(vec![problem.outputs(table.table, number, &*parameters()?)?]),
            Request::Score => {
                encode_answer(&problem.score(number, order.origin.unwrap_or(f64::INFINITY), &*parameters()?))
            }
        }
    }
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
            score_pieces: problem.score_pieces(),
            warnings: self.fit.warnings(),
        }
    }

    fn shard(&self, index: u32) -> Result<&Shard> {
        let shard = self
            .shards
            .get(index as usize)
            .ok_or_else(|| Error::Fault(format!("this worker's plan has no shard {index}")))?;
        Ok(shard.get_or_init(|| self.fit.stage(index)))
    }

    fn train(&self, task: Task, shard: u32, coordinator: &dyn Link) -> Result<Vec<RecordBatch>> {
        let Fit { problem, objective, plan, .. } = &self.fit;
        let visit = Visit::new(self.shard(shard)?, objective, plan, task);
        let wanted: Vec<_> = objective.trained.iter().map(|trained| trained.id).zip(visit.rows()).collect();
        let delta = visit.run(&fetch(coordinator, &wanted)?, Simd::chosen());
        encode_delta(&delta.map_err(|failure| problem.explain_failure(failure))?)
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
