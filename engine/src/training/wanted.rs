//! The shared rows that each process needs for a task, and their way to it from their homes.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use adsl_core::raw::{self, into_bytes};
use adsl_core::train::{Merge, Task};
use adsl_planner::error::Result;
use adsl_planner::peers::Peers;
use fixedbitset::{Block, FixedBitSet};

use super::residency::Residency;
use super::transfers::Transfers;

/// Further rounds of an epoch share a set of rows with an earlier one, which bounds the memory.
const MOST_SETS: usize = 8;

/// For each round of an epoch, the shared rows that this process reaches. It has no set if it need never ask.
pub(super) struct ReachedByRound(Vec<Mutex<FixedBitSet>>);

/// Some of a home's rows of one parameter. `None` stands for all.
type Selection = Option<FixedBitSet>;

/// By rank and parameter: what this process asks of that one, and what that one asks of this.
struct Requests {
    made: Vec<Vec<Selection>>,
    taken: Vec<Vec<Selection>>,
}

pub(super) struct Wanted {
    rounds: u64,
    /// Those of the rounds, and then of a pass.
    requests: Vec<Requests>,
}

impl ReachedByRound {
    pub fn new(rounds: u32, residency: &Residency, peers: &Peers) -> Self {
        let sets = if residency.is_replicated || peers.count() == 1 { 0 } else { MOST_SETS.min(rounds as usize) };
        Self((0..sets).map(|_| FixedBitSet::with_capacity(residency.shared_rows).into()).collect())
    }

    pub fn add(&self, round: usize, transfers: &Transfers) {
        if let Some(rows) = self.0.get(round % MOST_SETS) {
            transfers.mark_shared(&mut rows.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }
}

impl Wanted {
    /// All processes must ask at once.
    pub fn new(reached: ReachedByRound, rounds: u32, residency: &Residency, peers: &Peers) -> Result<Self> {
        let mut sets =
            Vec::from_iter(reached.0.into_iter().map(|it| it.into_inner().unwrap_or_else(PoisonError::into_inner)));
        sets.extend(sets.iter().cloned().reduce(|all, more| &all | &more));
        let requests = sets.iter().map(|rows| Requests::exchange(rows, residency, peers)).collect::<Result<_>>()?;
        Ok(Self { rounds: rounds.into(), requests })
    }

    /// All shared rows, of which those that the task reaches here are up to date. All processes must ask at once.
    pub fn fetch<H, V: Merge>(
        &self,
        task: Task,
        residency: &Residency,
        peers: &Peers,
        home: &[H],
        read: impl Fn(&H) -> V,
    ) -> Result<Vec<V>> {
        let requests = match task {
            Task::Round(round) => self.requests.get((round % self.rounds) as usize % MOST_SETS),
            Task::Pass => self.requests.last(),
        };
        let Some(Requests { made, taken }) = requests else { return Ok(home.iter().map(read).collect()) };
        let whole = LazyCell::new(|| into_bytes(Vec::from_iter(home.iter().map(&read))));
        let answer = |(place, wanted): (usize, &Selection)| {
            let (first, len) = (residency.home_firsts[place], residency.homes[peers.rank()][place].len());
            let Some(rows) = wanted else { return whole.slice(first * size_of::<V>()..(first + len) * size_of::<V>()) };
            let mut answer = Vec::with_capacity(rows.count_ones(..));
            rows.ones().for_each(|row| answer.push(read(&home[first + row])));
            into_bytes(answer)
        };
        let messages =
            peers.exchange(taken.iter().map(|wanted| wanted.iter().enumerate().map(answer).collect()).collect())?;
        let mut shared = Vec::with_capacity(residency.shared_rows);
        for place in 0..residency.home_firsts.len() {
            for ((homes, wanted), message) in residency.homes.iter().zip(made).zip(&messages) {
                let (first, given) = (shared.len(), raw::items::<V>(&message[place]));
                let Some(rows) = &wanted[place] else {
                    shared.extend(given);
                    continue;
                };
                shared.resize(homes[place].end as usize, V::zeroed());
                rows.ones().zip(given).for_each(|(row, value)| shared[first + row] = value);
            }
        }
        Ok(shared)
    }
}

impl Requests {
    fn exchange(rows: &FixedBitSet, residency: &Residency, peers: &Peers) -> Result<Self> {
        let within = |home: &Range<u32>| {
            let home = home.start as usize..home.end as usize;
            // Nearly all are quicker to send whole than to pick out.
            (rows.count_ones(home.clone()) < home.len() - home.len() / 8).then(|| {
                let mut own = FixedBitSet::with_capacity(home.len());
                home.enumerate().for_each(|(at, row)| own.set(at, rows[row]));
                own
            })
        };
        let made: Vec<Vec<Selection>> =
            residency.homes.iter().map(|homes| homes.iter().map(within).collect()).collect();
        let pack = |rows: &Selection| rows.as_ref().map(|rows| rows.as_slice().to_vec());
        let unpack = |words: Option<Vec<Block>>| {
            words.map(|words| FixedBitSet::with_capacity_and_blocks(words.len() * Block::BITS as usize, words))
        };
        let taken = peers.scatter(made.iter().map(|wanted| Vec::from_iter(wanted.iter().map(pack))).collect())?;
        Ok(Self { made, taken: taken.into_iter().map(|wanted| wanted.into_iter().map(unpack).collect()).collect() })
    }
}
