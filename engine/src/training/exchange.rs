//! Runs a task on all shards of all processes: fetches the shared rows, visits the shards, and merges their changes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use adsl_core::kernel::Simd;
use adsl_core::raw;
use adsl_core::train::{
    Change, Delta, Merge, NotFinite, Row, ShardRound, ShardTask, Start, Steps, Task, Trained, children, cover,
};
use adsl_planner::codec::{decode, encode, into_bytes};
use adsl_planner::error::{Error, Result};
use adsl_planner::peers::{Message, Peers};
use adsl_planner::planning::explain_failure;
use bytemuck::Zeroable;
use bytes::Bytes;
use rayon::prelude::*;

use super::residency::{Place, Residency};
use super::shards::Shards;

/// The shard that took longest, and its seconds.
pub(crate) type Slowest = Option<(u32, f64)>;

/// A parameter row as a kind of task has it at home.
pub(super) trait Held: Send + Sync {
    /// What goes to a shard, and what comes back.
    type Sent: Merge;

    fn read(&self) -> Self::Sent;
    fn run(task: &ShardTask, start: Start<Self::Sent>) -> Result<Delta<Self::Sent>, NotFinite>;
    fn write(&mut self, result: Self::Sent, reach: f32, trained: &Trained);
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

    fn write(&mut self, result: Self, _: f32, trained: &Trained) {
        *self = trained.settle(result);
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

    fn write(&mut self, result: f64, reach: f32, _: &Trained) {
        self.total += result;
        self.reach += f64::from(reach);
    }
}

/// To shared rows, in rising order.
type Changes<H> = Vec<Change<<H as Held>::Sent>>;

/// One process's part in a task.
struct Visit<'a, H: Held> {
    shards: &'a Shards,
    task: Task,
    first_shard: u32,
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
        let visit = Visit {
            shards: self,
            task,
            first_shard: own_shards.start,
            shared,
            owned: residency.shard_rows.iter().map(split).collect(),
        };
        let nodes = cover(root.clone(), &own_shards);
        let changes = nodes.par_iter().map(|node| visit.node(node).map(into_bytes)).collect::<Result<Vec<Bytes>>>()?;
        let fared = Vec::from_iter(
            visit.owned.into_iter().map(|shard| shard.into_inner().unwrap_or_else(PoisonError::into_inner).1),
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
            for change in changes.split_off(..own).unwrap_or_default() {
                home[change.row as usize - first].write(change.value, change.reach, &segment.trained);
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
    let answer = |wanted: &Vec<u32>| {
        vec![into_bytes(Vec::from_iter(wanted.iter().map(|row| home[(row - first) as usize].read())))]
    };
    let mut shared = vec![H::Sent::zeroed(); residency.shared_rows];
    for (rows, message) in
        residency.wanted_from.iter().zip(peers.exchange(residency.wanted_by.iter().map(answer).collect())?)
    {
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

impl<H: Held> Visit<'_, H> {
    /// The merged changes of some shards to the shared rows.
    fn node(&self, node: &Range<u32>) -> Result<Changes<H>> {
        if node.len() == 1 {
            return self.shard((node.start - self.first_shard) as usize);
        }
        let [left, right] = children(node);
        let (left, right) = rayon::join(|| self.node(&left), || self.node(&right));
        Ok(Merge::merge(&left?, &right?))
    }

    fn shard(&self, own: usize) -> Result<Changes<H>> {
        let (started, rounds, mut changes) = (Instant::now(), &self.shards.own[own].rounds[..], Vec::new());
        let rounds = match self.task {
            Task::Round(round) => std::slice::from_ref(&rounds[(round % rounds.len() as u64) as usize]),
            Task::Gradient { .. } | Task::Curvature => rounds,
        };
        let (owned, fared) = &mut *self.owned[own].lock().unwrap_or_else(PoisonError::into_inner);
        for round in rounds.iter().flatten() {
            self.shards.fit.bound.dataset.peers.proceed()?;
            match self.round(&*round.get()?, owned, self.shards.residency.shard_rows[own].start) {
                Ok((loss, more)) => {
                    fared.loss += loss;
                    changes = if changes.is_empty() { more } else { Merge::merge(&changes, &more) };
                }
                Err(failure) => _ = fared.failure.get_or_insert(failure),
            }
        }
        fared.seconds = started.elapsed().as_secs_f64();
        Ok(changes)
    }

    /// `first` is the place of the shard's first owned row among the process's.
    fn round(&self, round: &ShardRound, owned: &mut [H], first: usize) -> Result<(f64, Changes<H>), NotFinite> {
        let (fit, layouts) = (&self.shards.fit, round.layouts.iter().zip(&self.shards.residency.places));
        let places = Vec::from_iter(layouts.map(|(layout, all)| {
            by_row(layout.starts.iter().map(|&start| all[start as usize]), layout.offsets.len(), Place::after)
        }));
        let shared_counts = Vec::from_iter(places.iter().map(|places| Place::count_shared(places)));
        let (shared, own) = (&self.shared[..], &*owned);
        let read = |(places, &count): (&Vec<Place>, &usize)| {
            // A sparse step adds a spare row.
            let mut rows = Vec::with_capacity(places.len() + 1);
            if count == places.len() {
                rows.extend(places.iter().map(|place| shared[place.row()]));
            } else {
                let read = |at: &Place| if at.is_shared() { shared[at.row()] } else { own[at.row() - first].read() };
                rows.extend(places.iter().map(read));
            }
            rows
        };
        let start = || places.iter().zip(&shared_counts).map(read).collect();
        let Delta { loss, rows } = H::run(&ShardTask::new(round, &fit.objective, &fit.plan, self.task), &start)?;

        let mut changes = Vec::with_capacity(shared_counts.iter().sum());
        for (parameter, (layout, rows)) in round.layouts.iter().zip(rows).enumerate() {
            let (places, trained) = (&places[parameter], fit.objective.trained[parameter]);
            let reach = match (&round.lookups[layout.lookup].reach, layout.offsets.len()) {
                (reach, 1) => Cow::Borrowed(&reach[..]),
                (reach, width) => Cow::Owned(by_row(reach.iter().copied(), width, |reach, _| reach)),
            };
            let results = places.iter().zip(&*reach).zip(&rows);
            let change = |((place, &reach), &value): ((&Place, &u32), _)| Change {
                row: place.row() as u32,
                reach: reach as f32,
                value,
            };
            if shared_counts[parameter] == places.len() {
                changes.extend(results.map(change));
                continue;
            }
            for result @ ((place, &reach), &value) in results {
                match place.is_shared() {
                    true => changes.push(change(result)),
                    false => owned[place.row() - first].write(value, reach as f32, &trained),
                }
            }
        }
        Ok((loss, changes))
    }
}

/// An item for each row, from one for each block of `width` rows.
fn by_row<T: Copy>(blocks: impl Iterator<Item = T>, width: usize, at: impl Fn(T, u32) -> T + Copy) -> Vec<T> {
    match width {
        1 => blocks.collect(),
        _ => blocks.flat_map(|block| (0..width as u32).map(move |offset| at(block, offset))).collect(),
    }
}
