//! One process's part in a task: visits its shards, on its cores or its GPU, and merges their changes to the shared rows.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use adsl_core::train::{Change, Delta, Merge, NotFinite, ShardTask, Task, children};
use adsl_planner::error::Result;
use rayon::prelude::*;

use super::held::{Held, Visited};
use super::shards::{Round, Shards};
use super::transfers::Transfers;
use crate::gpu::GpuProgram;

/// A thread merges up to so many shards in one go, if their results take no more memory than this.
const MERGED_SHARDS: usize = 16;
const MERGED_BYTES: usize = 32 << 20;

/// To shared rows, in rising order.
type Changes<H> = Vec<Change<<H as Held>::Sent>>;

pub(super) struct Visits<'a, H: Held> {
    shards: &'a Shards,
    task: Task,
    order: H::Order<'a>,
    first_shard: u32,
    /// How many shards one thread merges at once. That changes no bit.
    merged_shards: usize,
    /// All shared rows, of which those that this process reaches are up to date.
    shared: Vec<H::Sent>,
    /// For each of its shards, its owned rows and how it fared.
    owned: Vec<Mutex<(&'a mut [H], Fared)>>,
}

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Fared {
    pub loss: f64,
    pub failure: Option<NotFinite>,
    pub seconds: f64,
}

/// A task on one round of a shard, from the reading of its rows until their writing.
struct Visit<'a, H: Held> {
    /// Among this process's shards.
    own: usize,
    round: &'a Round,
    transfers: Arc<Transfers>,
    changes: Changes<H>,
    started: Instant,
}

impl<'a, H: Held> Visits<'a, H> {
    /// `owned` are the rows that this process's shards own.
    pub fn new(
        shards: &'a Shards,
        task: Task,
        order: H::Order<'a>,
        shared: Vec<H::Sent>,
        mut owned: &'a mut [H],
    ) -> Self {
        let split =
            |rows: &Range<usize>| Mutex::new((owned.split_off_mut(..rows.len()).unwrap_or_default(), Fared::default()));
        let affordable = MERGED_BYTES / (shards.most_shared_rows * size_of::<Change<H::Sent>>()).max(1);
        Self {
            shards,
            task,
            order,
            first_shard: shards.fit.shards_of(shards.fit.bound.dataset.peers.rank()).start,
            merged_shards: (shards.own.len() / rayon::current_num_threads()).min(affordable).clamp(1, MERGED_SHARDS),
            shared,
            owned: shards.residency.shard_rows.iter().map(split).collect(),
        }
    }

    pub fn into_fared(self) -> Vec<Fared> {
        self.owned.into_iter().map(|shard| shard.into_inner().unwrap_or_else(PoisonError::into_inner).1).collect()
    }

    /// The merged changes of a node of the tree of shards.
    pub fn node(&self, node: &Range<u32>) -> Result<Changes<H>> {
        let (Shards { fit, program, .. }, own) = (self.shards, |shard: u32| (shard - self.first_shard) as usize);
        let Task::Round(round) = self.task else {
            let rounds = |shard| {
                (0..fit.plan.rounds as usize)
                    .try_fold(Vec::new(), |all, round| Ok(merge(vec![all, self.visit(own(shard), round)?])))
            };
            return merge_tree(node, 1, &rounds);
        };
        let round = (round % u64::from(fit.plan.rounds)) as usize;
        let Some(program) = program else {
            return merge_tree(node, self.merged_shards, &|shard| self.visit(own(shard), round));
        };
        let shards = own(node.start)..own(node.end);
        if node.len() > 1 && !self.fit_one_launch(shards.clone(), round) {
            let [left, right] = children(node);
            return Ok(merge(vec![self.node(&left)?, self.node(&right)?]));
        }
        let changes = self.launch(program, shards, round)?;
        let take = |shard: u32| Ok(std::mem::take(&mut *lock(&changes[(shard - node.start) as usize])));
        merge_tree(node, self.merged_shards, &take)
    }

    /// Runs the task on one round of a shard, and gives what it made of the shared rows.
    fn visit(&self, own: usize, round: usize) -> Result<Changes<H>> {
        let shards = &self.shards.own;
        let Some(current) = &shards[own].rounds[round] else { return Ok(Vec::new()) };
        // A round takes a thread's shards in order, and a pass a shard's rounds.
        let later = match self.task {
            Task::Round(_) => shards.get(own + 1).map(|shard| &shard.rounds[round]),
            _ => shards[own].rounds.get(round + 1).or(shards.get(own + 1).map(|shard| &shard.rounds[0])),
        };
        if let Some(Some(Round { batches, transfers, .. })) = later {
            batches.read_ahead();
            transfers.read_ahead();
        }
        let visit = self.begin(own, current)?;
        let visited = self.run(&visit)?;
        Ok(self.end(visit, visited))
    }

    /// Whether some shards' rows take no more memory than the threads would for their merges.
    fn fit_one_launch(&self, shards: Range<usize>, round: usize) -> bool {
        let rounds = self.shards.own[shards].iter().filter_map(|shard| shard.rounds[round].as_ref()?.on_gpu.as_ref());
        let changes = self.shards.most_shared_rows * size_of::<Change<H::Sent>>();
        let bytes = rounds.map(|it| it.round.message_bytes() + changes).sum::<usize>();
        bytes <= MERGED_BYTES * self.shards.fit.bound.dataset.budget.threads()
    }

    /// As [`Self::visit`], for several shards at once on the GPU.
    fn launch(&self, program: &GpuProgram, shards: Range<usize>, round: usize) -> Result<Vec<Mutex<Changes<H>>>> {
        let rounds = shards.clone().filter_map(|own| Some((own, self.shards.own[own].rounds[round].as_ref()?)));
        let (rounds, changes) = (Vec::from_iter(rounds), Vec::from_iter(shards.clone().map(|_| Mutex::default())));
        if rounds.is_empty() {
            return Ok(changes);
        }
        let mut launch = program.prepare(rounds.iter().filter_map(|(_, round)| round.on_gpu.as_ref()).collect())?;
        let visits = rounds.into_par_iter().zip(launch.messages()?).map(|((own, round), (on_gpu, message))| {
            let visit = self.begin(own, round)?;
            self.with_task(round, |task| on_gpu.write(task, &self.start(&visit), message)).map(|()| visit)
        });
        let visits = visits.collect::<Result<Vec<_>>>()?;
        launch.run()?;
        visits.into_par_iter().zip(launch.messages()?).try_for_each(|(visit, (on_gpu, message))| {
            let visited = match on_gpu.read(message) {
                Some(delta) => Ok(delta),
                // The CPU finds the culprit. It never stands in for the device.
                None => Err(self.run(&visit)?.err().ok_or_else(GpuProgram::refusal)?),
            };
            let place = visit.own - shards.start;
            *lock(&changes[place]) = self.end(visit, visited);
            Result::Ok(())
        })?;
        launch.end();
        Ok(changes)
    }

    fn begin(&self, own: usize, round: &'a Round) -> Result<Visit<'a, H>> {
        self.shards.fit.bound.dataset.peers.proceed()?;
        let (started, transfers) = (Instant::now(), round.transfers.get()?);
        Ok(Visit { own, round, changes: transfers.begin(&self.shared), transfers, started })
    }

    /// The rows of each parameter.
    fn start(&self, visit: &Visit<H>) -> Vec<Vec<H::Sent>> {
        let (first, (owned, _)) = (self.shards.residency.shard_rows[visit.own].start, &*lock(&self.owned[visit.own]));
        visit.transfers.read(&visit.changes, |row| owned[row - first].read())
    }

    fn with_task<R>(&self, round: &Round, act: impl FnOnce(&ShardTask) -> R) -> Result<R> {
        let (batches, fit) = (round.batches.get()?, &self.shards.fit);
        Ok(act(&ShardTask::new(&batches, &fit.objective, &fit.plan, self.task)))
    }

    /// On the CPU.
    fn run(&self, visit: &Visit<H>) -> Result<Visited<H::Sent>> {
        self.with_task(visit.round, |task| H::run(task, self.order, &|| self.start(visit)))
    }

    fn end(
        &self,
        Visit { own, transfers, mut changes, started, .. }: Visit<H>,
        visited: Visited<H::Sent>,
    ) -> Changes<H> {
        let (first, (owned, fared)) = (self.shards.residency.shard_rows[own].start, &mut *lock(&self.owned[own]));
        match visited {
            Ok(Delta { loss, rows }) => {
                fared.loss += loss;
                transfers.write(&rows, &mut changes, |row, result| owned[row - first].write(result));
            }
            Err(failure) => {
                fared.failure.get_or_insert(failure);
                changes.clear();
            }
        }
        fared.seconds += started.elapsed().as_secs_f64();
        changes
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Merges the changes of each of a node's shards, up to so many `at_once`.
fn merge_tree<V: Merge>(
    node: &Range<u32>,
    at_once: usize,
    changes: &(impl Fn(u32) -> Result<Vec<Change<V>>> + Sync),
) -> Result<Vec<Change<V>>> {
    if node.len() <= at_once {
        return node.clone().into_par_iter().with_max_len(1).map(changes).collect::<Result<_>>().map(merge);
    }
    let [left, right] = children(node);
    let (left, right) = rayon::join(|| merge_tree(&left, at_once, changes), || merge_tree(&right, at_once, changes));
    Ok(merge(vec![left?, right?]))
}

/// `lists` are those of neighbouring nodes of one size, or of two siblings, from a left child on.
fn merge<V: Merge>(mut lists: Vec<Vec<Change<V>>>) -> Vec<Change<V>> {
    match &mut lists[..] {
        [only] => std::mem::take(only),
        [none, only] if none.is_empty() => std::mem::take(only),
        _ => V::merge(&Vec::from_iter((0..).zip(lists.iter().map(Vec::as_slice)))).into_owned(),
    }
}
