//! Runs a task on all shards of all processes: fetches the shared rows, visits the shards, and merges their changes.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use adsl_core::kernel::Simd;
use adsl_core::raw::into_bytes;
use adsl_core::train::{
    Branch, Change, Delta, Merge, NotFinite, PassOrder, Row, ShardTask, Start, Steps, Task, Trained, children, cover,
};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use adsl_planner::peers::Message;
use adsl_planner::staging::explain_failure;
use bytes::Bytes;
use rayon::prelude::*;

use super::shards::{Round, Shards};
use crate::gpu::GpuRound;

/// Up to so many shards are merged in one go, if their results take no more memory than this.
const MERGED_SHARDS: usize = 16;
const MERGED_BYTES: usize = 32 << 20;

/// The shard that took longest, and its seconds.
pub(crate) type Slowest = Option<(u32, f64)>;

/// The sum of the losses, or a shard in which they were not finite.
pub(super) type Ran = Result<(f64, Slowest), (u32, NotFinite)>;

/// What a task made of its rows.
type Visited<V> = Result<Delta<V>, NotFinite>;

/// A parameter row as a kind of task has it at home.
pub(super) trait Held: Send + Sync {
    /// What goes to a shard, and what comes back.
    type Sent: Merge;
    /// What a task needs to be told beside its rows.
    type Order<'a>: Copy + Sync;

    fn read(&self) -> Self::Sent;
    fn run(
        task: &ShardTask,
        order: Self::Order<'_>,
        start: Start<Self::Sent>,
        gpu: Option<&GpuRound>,
    ) -> Result<Visited<Self::Sent>>;
    /// Takes in the result of the one shard that reaches it.
    fn write(&mut self, result: Self::Sent);
    /// Takes in those of all that do.
    fn apply(&mut self, change: Change<Self::Sent>, trained: &Trained);
}

/// In a round.
impl<T: Steps> Held for Row<T>
where
    Self: Merge,
{
    type Sent = Self;
    type Order<'a> = ();

    fn read(&self) -> Self {
        *self
    }

    fn run(task: &ShardTask, (): (), start: Start<Self>, gpu: Option<&GpuRound>) -> Result<Visited<Self>> {
        let on_cpu = || T::step(task, start, Simd::chosen());
        match gpu.map(|gpu| gpu.step(task, &start())).transpose()? {
            None => Ok(on_cpu()),
            Some(Some(delta)) => Ok(Ok(delta)),
            // The CPU finds the culprit. It never stands in for the device.
            Some(None) => on_cpu().map_or_else(|fault| Ok(Err(fault)), |_| Err(GpuRound::refusal())),
        }
    }

    fn write(&mut self, result: Self) {
        *self = result;
    }

    fn apply(&mut self, change: Change<Self>, trained: &Trained) {
        *self = trained.settle(change.apply(*self));
    }
}

/// In a pass of the finish.
pub(super) struct Summed {
    /// The value and the direction.
    pub given: [f64; 2],
    pub sums: [f64; 2],
}

impl Held for Summed {
    type Sent = [f64; 2];
    type Order<'a> = PassOrder<'a>;

    fn read(&self) -> [f64; 2] {
        self.given
    }

    fn run(
        task: &ShardTask,
        order: PassOrder,
        start: Start<[f64; 2]>,
        _: Option<&GpuRound>,
    ) -> Result<Visited<[f64; 2]>> {
        Ok(task.pass(order, &start(), Simd::chosen()))
    }

    fn write(&mut self, result: [f64; 2]) {
        self.sums = [self.sums[0] + result[0], self.sums[1] + result[1]];
    }

    fn apply(&mut self, change: Change<[f64; 2]>, _: &Trained) {
        self.write(change.sum);
    }
}

/// To shared rows, in rising order.
type Changes<H> = Vec<Change<<H as Held>::Sent>>;

/// One process's part in a task.
struct Work<'a, H: Held> {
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
struct Fared {
    loss: f64,
    failure: Option<NotFinite>,
    seconds: f64,
}

impl Shards {
    /// `rows` are this process's.
    pub(super) fn run<'a, H: Held>(&'a self, task: Task, order: H::Order<'a>, rows: &'a mut [H]) -> Result<Ran> {
        let (fit, residency, peers) = (&self.fit, &self.residency, &*self.fit.bound.dataset.peers);
        let (mut owned, home) = rows.split_at_mut(residency.home_rows.start);
        let split =
            |rows: &Range<usize>| Mutex::new((owned.split_off_mut(..rows.len()).unwrap_or_default(), Fared::default()));
        let (own_shards, root) = (fit.shards_of(peers.rank()), 0..fit.plan.shards);
        let shared = self.wanted.fetch(task, residency, peers, home, H::read)?;
        let affordable = MERGED_BYTES / (self.most_shared_rows * size_of::<Change<H::Sent>>()).max(1);
        let work = Work {
            shards: self,
            task,
            order,
            first_shard: own_shards.start,
            merged_shards: (own_shards.len() / rayon::current_num_threads()).min(affordable).clamp(1, MERGED_SHARDS),
            shared,
            owned: residency.shard_rows.iter().map(split).collect(),
        };
        let nodes = cover(root.clone(), &own_shards);
        let changes = nodes.par_iter().map(|node| work.node(node).map(into_bytes)).collect::<Result<Vec<Bytes>>>()?;
        let fared = Vec::from_iter(
            work.owned.into_iter().map(|shard| shard.into_inner().unwrap_or_else(PoisonError::into_inner).1),
        );

        let header = encode(&(nodes, fared))?;
        let message = |homes: &Vec<Range<u32>>| {
            let parts = changes.iter().flat_map(|changes| homes.iter().map(|home| within::<H::Sent>(changes, home)));
            [header.clone()].into_iter().chain(parts).collect()
        };
        let trained = &fit.objective.trained;
        let messages = peers.exchange(residency.homes.iter().map(message).collect::<Vec<Message>>())?;
        let (mut branches, mut fared) = (vec![Vec::<Branch<H::Sent>>::new(); trained.len()], Vec::new());
        for message in &messages {
            let (nodes, theirs): (Vec<Range<u32>>, Vec<Fared>) = decode(&message[0])?;
            for (at, changes) in message[1..].iter().enumerate() {
                branches[at % trained.len()].push((nodes[at / trained.len()].start, bytemuck::cast_slice(changes)));
            }
            fared.extend(theirs);
        }
        if fared.len() != root.len() {
            return Err(Error::Fault(format!(
                "the workers sent the changes of {} of {} shards",
                fared.len(),
                root.len()
            )));
        }
        if let Some(failed) = (0..).zip(&fared).find_map(|(shard, fared)| Some((shard, fared.failure?))) {
            return Ok(Err(failed));
        }
        for (place, branches) in branches.iter().enumerate() {
            let (home, first) = (&mut home[residency.home_firsts[place]..], residency.homes[peers.rank()][place].start);
            let changes = Merge::merge(branches);
            changes.iter().for_each(|&change| home[(change.row - first) as usize].apply(change, &trained[place]));
        }
        let slowest = (0..).zip(fared.iter().map(|fared| fared.seconds)).max_by(|a, b| a.1.total_cmp(&b.1));
        Ok(Ok((fared.iter().map(|fared| fared.loss).sum(), slowest)))
    }

    /// All processes must ask at once.
    pub(super) fn explain(&self, ran: Ran) -> Result<(f64, Slowest)> {
        ran.map_err(|(shard, failure)| explain_failure(&self.fit, shard, failure))
    }
}

/// Those of some changes that are to these rows.
fn within<V: Merge>(bytes: &Bytes, rows: &Range<u32>) -> Bytes {
    let changes: &[Change<V>] = bytemuck::cast_slice(bytes);
    let [start, end] =
        [rows.start, rows.end].map(|edge| changes.partition_point(|change| change.row < edge) * size_of::<Change<V>>());
    bytes.slice(start..end)
}

/// `lists` are those of neighbouring nodes of one size, or of two siblings, from a left child on.
fn merge<V: Merge>(mut lists: Vec<Vec<Change<V>>>) -> Vec<Change<V>> {
    match &mut lists[..] {
        [only] => std::mem::take(only),
        [none, only] if none.is_empty() => std::mem::take(only),
        _ => V::merge(&Vec::from_iter((0..).zip(lists.iter().map(Vec::as_slice)))).into_owned(),
    }
}

impl<H: Held> Work<'_, H> {
    /// The merged changes of some shards to the shared rows.
    fn node(&self, node: &Range<u32>) -> Result<Changes<H>> {
        let own = |shard: u32| (shard - self.first_shard) as usize;
        match self.task {
            Task::Round(round) if node.len() <= self.merged_shards => {
                let round = (round % u64::from(self.shards.fit.plan.rounds)) as usize;
                let shards = node.clone().into_par_iter().with_max_len(1);
                shards.map(|shard| self.visit(own(shard), round)).collect::<Result<_>>().map(merge)
            }
            _ if node.len() == 1 => (0..self.shards.fit.plan.rounds as usize)
                .try_fold(Vec::new(), |all, round| Ok(merge(vec![all, self.visit(own(node.start), round)?]))),
            _ => {
                let [left, right] = children(node);
                let (left, right) = rayon::join(|| self.node(&left), || self.node(&right));
                Ok(merge(vec![left?, right?]))
            }
        }
    }

    /// Runs the task on one round of a shard, and gives what it made of the shared rows.
    fn visit(&self, own: usize, round: usize) -> Result<Changes<H>> {
        let Shards { fit, own: shards, residency, .. } = self.shards;
        let Some(Round { batches, transfers, on_gpu }) = &shards[own].rounds[round] else { return Ok(Vec::new()) };
        fit.bound.dataset.peers.proceed()?;
        // A round takes a thread's shards in order, and a pass a shard's rounds.
        let later = match self.task {
            Task::Round(_) => shards.get(own + 1).map(|shard| &shard.rounds[round]),
            _ => shards[own].rounds.get(round + 1).or(shards.get(own + 1).map(|shard| &shard.rounds[0])),
        };
        if let Some(Some(Round { batches, transfers, .. })) = later {
            batches.read_ahead();
            transfers.read_ahead();
        }
        let (started, first) = (Instant::now(), residency.shard_rows[own].start);
        let (batches, transfers) = (batches.get()?, transfers.get()?);
        let (owned, fared) = &mut *self.owned[own].lock().unwrap_or_else(PoisonError::into_inner);
        let mut changes = transfers.begin(&self.shared);
        let start = || transfers.read(&changes, |row| owned[row - first].read());
        match H::run(
            &ShardTask::new(&batches, &fit.objective, &fit.plan, self.task),
            self.order,
            &start,
            on_gpu.as_ref(),
        )? {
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
        Ok(changes)
    }
}
