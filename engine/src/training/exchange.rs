//! Runs a task on all shards of all processes: fetches the shared rows, visits the shards, and merges their changes.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use adsl_core::kernel::Simd;
use adsl_core::raw::{self, into_bytes};
use adsl_core::train::{
    Change, Delta, Merge, NotFinite, Row, ShardTask, Start, Steps, Task, Trained, Visit, children, cover,
};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use adsl_planner::peers::{Message, Peers};
use adsl_planner::staging::explain_failure;
use bytemuck::Zeroable;
use bytes::Bytes;
use rayon::prelude::*;

use super::residency::Residency;
use super::shards::{Round, Shards};

/// Up to so many shards are merged in one go, if their results take no more memory than this.
const MERGED_SHARDS: usize = 16;
const MERGED_BYTES: usize = 32 << 20;

/// The shard that took longest, and its seconds.
pub(crate) type Slowest = Option<(u32, f64)>;

/// A parameter row as a kind of task has it at home.
pub(super) trait Held: Send + Sync {
    /// What goes to a shard, and what comes back.
    type Sent: Merge;

    fn read(&self) -> Self::Sent;
    fn run(task: &ShardTask, start: Start<Self::Sent>) -> Result<Delta<Self::Sent>, NotFinite>;
    /// Takes in the result of the one shard that reaches it.
    fn write(&mut self, result: Self::Sent, reach: f32);
    /// Takes in those of all that do.
    fn apply(&mut self, change: Change<Self::Sent>, trained: &Trained);
}

/// In a round.
impl<T: Steps> Held for Row<T>
where
    Self: Merge,
{
    type Sent = Self;

    fn read(&self) -> Self {
        *self
    }

    fn run(task: &ShardTask, start: Start<Self>) -> Result<Delta<Self>, NotFinite> {
        T::step(task, start, Simd::chosen())
    }

    fn write(&mut self, result: Self, _: f32) {
        *self = result;
    }

    fn apply(&mut self, change: Change<Self>, trained: &Trained) {
        *self = trained.settle(change.apply(*self));
    }
}

/// In a pass of the finish.
pub(super) struct Summed {
    pub point: f64,
    pub total: f64,
    pub reach: f64,
}

impl Held for Summed {
    type Sent = f64;

    fn read(&self) -> f64 {
        self.point
    }

    fn run(task: &ShardTask, start: Start<f64>) -> Result<Delta<f64>, NotFinite> {
        task.sum(&start(), Simd::chosen())
    }

    fn write(&mut self, result: f64, reach: f32) {
        self.total += result;
        self.reach += f64::from(reach);
    }

    fn apply(&mut self, change: Change<f64>, _: &Trained) {
        self.write(change.sum, change.reach);
    }
}

/// To shared rows, in rising order.
type Changes<H> = Vec<Change<<H as Held>::Sent>>;

/// One process's part in a task.
struct Work<'a, H: Held> {
    shards: &'a Shards,
    task: Task,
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
    /// Gives the sum of the losses. `rows` are this process's.
    pub(super) fn run<H: Held>(&self, task: Task, rows: &mut [H]) -> Result<(f64, Slowest)> {
        let (fit, residency, peers) = (&self.fit, &self.residency, &*self.fit.bound.dataset.peers);
        let (mut owned, home) = rows.split_at_mut(residency.home_rows.start);
        let split =
            |rows: &Range<usize>| Mutex::new((owned.split_off_mut(..rows.len()).unwrap_or_default(), Fared::default()));
        let (own_shards, root) = (fit.shards_of(peers.rank()), 0..fit.plan.shards);
        let shared = fetch(residency, peers, home)?;
        let affordable = MERGED_BYTES / (self.most_shared_rows * size_of::<Change<H::Sent>>()).max(1);
        let work = Work {
            shards: self,
            task,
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
        let message = |home| {
            [header.clone()].into_iter().chain(changes.iter().map(|changes| within::<H::Sent>(changes, home))).collect()
        };
        let (mut merged, mut fared) = (BTreeMap::new(), Vec::new());
        for message in peers.exchange(residency.homes.iter().map(message).collect::<Vec<Message>>())? {
            let (nodes, theirs): (Vec<Range<u32>>, Vec<Fared>) = decode(&message[0])?;
            merged.extend(nodes.into_iter().map(|node| (node.start, node.end)).zip(message.into_iter().skip(1)));
            fared.extend(theirs);
        }
        if let Some((shard, failure)) = (0..).zip(&fared).find_map(|(shard, fared)| Some((shard, fared.failure?))) {
            return Err(explain_failure(fit, shard, failure));
        }
        self.settle(bytemuck::cast_slice(&merge_nodes::<H::Sent>(&root, &merged)?), home);
        let slowest = (0..).zip(fared.iter().map(|fared| fared.seconds)).max_by(|a, b| a.1.total_cmp(&b.1));
        Ok((fared.iter().map(|fared| fared.loss).sum(), slowest))
    }

    fn settle<H: Held>(&self, mut changes: &[Change<H::Sent>], home: &mut [H]) {
        let Residency { segments, home_rows, homes, .. } = &self.residency;
        let first = homes[self.fit.bound.dataset.peers.rank()].start as usize;
        for segment in segments.iter().filter(|segment| segment.rows.start >= home_rows.start) {
            let own =
                changes.partition_point(|change| change.row as usize - first < segment.rows.end - home_rows.start);
            for &change in changes.split_off(..own).unwrap_or_default() {
                home[change.row as usize - first].apply(change, &segment.trained);
            }
        }
    }
}

/// Each process gets from each home the rows that any of its shards reaches.
fn fetch<H: Held>(residency: &Residency, peers: &Peers, home: &[H]) -> Result<Vec<H::Sent>> {
    if residency.is_replicated || peers.count() == 1 {
        return Ok(home.iter().map(H::read).collect());
    }
    let first = residency.homes[peers.rank()].start;
    let whole = LazyCell::new(|| into_bytes(Vec::from_iter(home.iter().map(H::read))));
    let answer = |wanted: &Option<Vec<u32>>| match wanted {
        Some(rows) => vec![into_bytes(Vec::from_iter(rows.iter().map(|row| home[(row - first) as usize].read())))],
        None => vec![whole.clone()],
    };
    let (answers, mut shared) =
        (residency.wanted_by.iter().map(answer).collect(), Vec::with_capacity(residency.shared_rows));
    for ((home, wanted), message) in residency.homes.iter().zip(&residency.wanted_from).zip(peers.exchange(answers)?) {
        let Some(rows) = wanted else {
            shared.extend(raw::items::<H::Sent>(&message[0]));
            continue;
        };
        shared.resize(home.end as usize, H::Sent::zeroed());
        rows.iter().zip(raw::items(&message[0])).for_each(|(&row, value)| shared[row as usize] = value);
    }
    Ok(shared)
}

/// Those of some changes that are to these rows.
fn within<V: Merge>(bytes: &Bytes, rows: &Range<u32>) -> Bytes {
    let changes: &[Change<V>] = bytemuck::cast_slice(bytes);
    let [start, end] =
        [rows.start, rows.end].map(|edge| changes.partition_point(|change| change.row < edge) * size_of::<Change<V>>());
    bytes.slice(start..end)
}

/// Completes the tree of merges above the nodes that the processes sent.
fn merge_nodes<V: Merge>(node: &Range<u32>, sent: &BTreeMap<(u32, u32), Bytes>) -> Result<Bytes> {
    match sent.get(&(node.start, node.end)) {
        Some(changes) => Ok(changes.clone()),
        None if node.len() == 1 => Err(Error::Fault(format!("no worker sent the changes of shard {}", node.start))),
        None => {
            let [left, right] = children(node).map(|child| merge_nodes::<V>(&child, sent));
            Ok(into_bytes(V::merge(bytemuck::cast_slice(&left?), bytemuck::cast_slice(&right?))))
        }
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
                Ok(self.merge(shards.map(|shard| self.visit(own(shard), round)).collect::<Result<_>>()?))
            }
            _ if node.len() == 1 => (0..self.shards.fit.plan.rounds as usize).try_fold(Vec::new(), |all, round| {
                let more = self.merge(vec![self.visit(own(node.start), round)?]);
                Ok(if all.is_empty() { more } else { Merge::merge(&all, &more) })
            }),
            _ => {
                let [left, right] = children(node);
                let (left, right) = rayon::join(|| self.node(&left), || self.node(&right));
                Ok(Merge::merge(&left?, &right?))
            }
        }
    }

    /// Each task has a visit for each trained parameter, or none.
    fn merge(&self, tasks: Vec<Vec<Visit<H::Sent>>>) -> Changes<H> {
        let (mut tasks, mut changes) = (Vec::from_iter(tasks.into_iter().map(Vec::into_iter)), Vec::new());
        for _ in &self.shards.fit.objective.trained {
            let visits = Vec::from_iter(tasks.iter_mut().map(|visits| visits.next().unwrap_or_default()));
            Merge::merge_visits(&visits, &self.shared, &mut changes);
        }
        changes
    }

    /// Runs the task on one round of a shard, and gives what it made of the shared rows.
    fn visit(&self, own: usize, round: usize) -> Result<Vec<Visit<H::Sent>>> {
        let Shards { fit, own: shards, residency, .. } = self.shards;
        let Some(Round { batches, transfers }) = &shards[own].rounds[round] else { return Ok(Vec::new()) };
        fit.bound.dataset.peers.proceed()?;
        // A round takes a thread's shards in order, and a pass a shard's rounds.
        let later = match self.task {
            Task::Round(_) => shards.get(own + 1).map(|shard| &shard.rounds[round]),
            _ => shards[own].rounds.get(round + 1).or(shards.get(own + 1).map(|shard| &shard.rounds[0])),
        };
        if let Some(Some(Round { batches, transfers })) = later {
            batches.read_ahead();
            transfers.read_ahead();
        }
        let (started, first) = (Instant::now(), residency.shard_rows[own].start);
        let (batches, transfers) = (batches.get()?, transfers.get()?);
        let (owned, fared) = &mut *self.owned[own].lock().unwrap_or_else(PoisonError::into_inner);
        let start = || transfers.0.iter().map(|it| it.read(&self.shared, |row| owned[row - first].read())).collect();
        let mut visits = Vec::new();
        match H::run(&ShardTask::new(&batches, &fit.objective, &fit.plan, self.task), &start) {
            Ok(Delta { loss, rows }) => {
                fared.loss += loss;
                for (transfer, results) in transfers.0.iter().zip(rows) {
                    visits.push(transfer.write(results, |row, result, reach| owned[row - first].write(result, reach)));
                }
            }
            Err(failure) => _ = fared.failure.get_or_insert(failure),
        }
        fared.seconds += started.elapsed().as_secs_f64();
        Ok(visits)
    }
}
