//! Runs a task on all shards of all processes: fetches the shared rows, visits the shards, and merges their changes.

use std::ops::Range;

use adsl_core::raw::into_bytes;
use adsl_core::train::{Branch, Change, Merge, NotFinite, Task, cover};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use adsl_planner::peers::Message;
use adsl_planner::staging::explain_failure;
use bytes::Bytes;
use rayon::prelude::*;

use super::held::Held;
use super::shards::Shards;
use super::visits::{Fared, Visits};

/// The shard that took longest, and its seconds.
pub(crate) type Slowest = Option<(u32, f64)>;

/// The sum of the losses, or a shard in which they were not finite.
pub(super) type Ran = Result<(f64, Slowest), (u32, NotFinite)>;

impl Shards {
    /// `rows` are this process's.
    pub(super) fn run<'a, H: Held>(&'a self, task: Task, order: H::Order<'a>, rows: &'a mut [H]) -> Result<Ran> {
        let (fit, residency, peers) = (&self.fit, &self.residency, &*self.fit.bound.dataset.peers);
        let (owned, home) = rows.split_at_mut(residency.home_rows.start);
        let visits = Visits::new(self, task, order, self.wanted.fetch(task, residency, peers, home, H::read)?, owned);
        let root = 0..fit.plan.shards;
        let nodes = cover(root.clone(), &fit.shards_of(peers.rank()));
        let changes = nodes.par_iter().map(|node| visits.node(node).map(into_bytes)).collect::<Result<Vec<Bytes>>>()?;

        let header = encode(&(nodes, visits.into_fared()))?;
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
