//! Where each row of the trained parameters lives.
//!
//! A row that one shard reaches is *owned*: it stays with that shard. A row that several reach is *shared*: it has a
//! home in one process, which merges the shards' changes to it. Where all rows together are few, all are shared, and
//! every process is a home of each, which saves it asking for them. Parameters of one table have each row at one home.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use adsl_core::train::{ReachedRows, Segment};
use adsl_planner::error::Result;
use adsl_planner::planning::PlannedFit;

/// Up to this many rows, every process has them all.
const REPLICATED_ROWS: usize = 1 << 14;
/// The most blocks of shared rows that are summed and saved together.
const SEGMENT_BLOCKS: usize = 1 << 12;

/// In [`Census`]: no shard has reached the block, or several have.
const UNREACHED: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;

/// For each trained parameter, and each row that begins a block: the shard that reaches it.
pub(super) struct Census(Vec<Vec<AtomicU32>>);

/// Where the first row of a block is: among this process's own rows, or among all shared rows.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Place(u32);

pub(super) struct Residency {
    /// For each trained parameter: the place of each row that begins a block, and the offsets of a block's rows.
    pub places: Vec<Vec<Place>>,
    pub offsets: Vec<Vec<u32>>,
    /// This process's rows are those of each of its shards, and then the shared ones of which it is the home.
    pub shard_rows: Vec<Range<usize>>,
    pub home_rows: Range<usize>,
    /// For each parameter, where its rows begin among the `home_rows`.
    pub home_firsts: Vec<usize>,
    pub segments: Vec<Segment>,
    /// By rank and parameter: the shared rows of which it is the home.
    pub homes: Vec<Vec<Range<u32>>>,
    pub is_replicated: bool,
    /// In all processes.
    pub owned_rows: usize,
    pub shared_rows: usize,
}

impl Place {
    const SHARED: u32 = 1 << 31;
    const ELSEWHERE: Self = Self(u32::MAX);
    /// How many rows all trained parameters may have together.
    pub const MOST_ROWS: usize = Self::SHARED as usize - 1;

    #[inline]
    pub fn is_shared(self) -> bool {
        self.0 >= Self::SHARED
    }

    #[inline]
    pub fn row(self) -> usize {
        (self.0 & !Self::SHARED) as usize
    }
}

fn merged(a: u32, b: u32) -> u32 {
    if a == b || a == UNREACHED || b == UNREACHED { a.min(b) } else { SEVERAL }
}

impl Census {
    pub fn new(rows: impl Iterator<Item = usize>) -> Self {
        Self(rows.map(|rows| (0..rows).map(|_| AtomicU32::new(UNREACHED)).collect()).collect())
    }

    pub fn add(&self, shard: u32, reached: &[ReachedRows]) {
        for (blocks, reached) in self.0.iter().zip(reached) {
            for block in reached.starts.iter().map(|&start| &blocks[start as usize]) {
                let changed = |old| Some(merged(old, shard)).filter(|&new| new != old);
                let _ = block.fetch_update(Ordering::Relaxed, Ordering::Relaxed, changed);
            }
        }
    }
}

impl Residency {
    pub fn new(fit: &PlannedFit, census: Census) -> Result<Self> {
        let (peers, trained, offsets) = (&fit.bound.dataset.peers, &fit.objective.trained, fit.block_offsets());
        let mut blocks =
            Vec::from_iter(census.0.into_iter().map(|all| Vec::from_iter(all.into_iter().map(AtomicU32::into_inner))));
        let is_replicated = blocks.iter().map(Vec::len).sum::<usize>() <= REPLICATED_ROWS;
        let (mut owned, mut shared) = (vec![vec![0; trained.len()]; fit.plan.shards as usize], vec![0]);
        for (place, blocks) in blocks.iter_mut().enumerate() {
            peers.combine(blocks, |shard, other| *shard = merged(*shard, other))?;
            let (width, mut next) = (offsets[place].len(), shared[place]);
            for shard in blocks.iter_mut().filter(|shard| **shard != UNREACHED) {
                match *shard == SEVERAL || is_replicated {
                    true => (*shard, next) = (SEVERAL, next + width),
                    false => owned[*shard as usize][place] += width,
                }
            }
            shared.push(next);
        }

        let (own_shards, mut segments) = (fit.shards_of(peers.rank()), Segments::default());
        let mut shard_rows = Vec::new();
        for shard in own_shards.clone().map(|shard| shard as usize) {
            let first = segments.end;
            for (place, rows) in owned[shard].iter_mut().enumerate() {
                // From here on it is where the next block goes.
                *rows = segments.push(fit, shard * trained.len() + place, place, *rows);
            }
            shard_rows.push(first..segments.end);
        }
        let segment_rows = |place: usize| SEGMENT_BLOCKS * offsets[place].len().max(1);
        let home = |rank: usize, place: usize| {
            let (rows, cuts) = (&shared[place..], (shared[place + 1] - shared[place]).div_ceil(segment_rows(place)));
            let own = if is_replicated { 0..cuts } else { peers.share(rank, cuts) };
            let [start, end] =
                [own.start, own.end].map(|cut| (rows[0] + cut * segment_rows(place)).min(rows[1]) as u32);
            start..end
        };
        let homes: Vec<Vec<_>> =
            (0..peers.count()).map(|rank| (0..trained.len()).map(|place| home(rank, place)).collect()).collect();
        let (home_first, mut home_firsts, mut number) = (segments.end, Vec::new(), owned.len() * trained.len());
        for (place, own) in homes[peers.rank()].iter().enumerate() {
            home_firsts.push(segments.end - home_first);
            for first in (shared[place]..shared[place + 1]).step_by(segment_rows(place)) {
                let rows =
                    if own.contains(&(first as u32)) { segment_rows(place).min(own.end as usize - first) } else { 0 };
                segments.push(fit, number, place, rows);
                number += 1;
            }
        }

        let locate = |(place, blocks): (usize, Vec<u32>)| {
            let (width, mut next_shared) = (offsets[place].len(), shared[place]);
            let take = |next: &mut usize| std::mem::replace(next, *next + width) as u32;
            let locate = |shard: u32| match shard {
                SEVERAL => Place(Place::SHARED | take(&mut next_shared)),
                _ if own_shards.contains(&shard) => Place(take(&mut owned[shard as usize][place])),
                _ => Place::ELSEWHERE,
            };
            blocks.into_iter().map(locate).collect()
        };
        let places = blocks.into_iter().enumerate().map(locate).collect();
        Ok(Self {
            places,
            offsets,
            shard_rows,
            home_rows: home_first..segments.end,
            segments: segments.all,
            home_firsts,
            homes,
            is_replicated,
            owned_rows: peers.gather(home_first)?.into_iter().sum(),
            shared_rows: shared[trained.len()],
        })
    }

    /// Calls `visit` with each row of a parameter that this process holds: its number in the table, and its place here.
    pub fn for_each_row(&self, rank: usize, parameter: usize, mut visit: impl FnMut(usize, usize)) {
        let home = self.homes[rank][parameter].start as usize..self.homes[rank][parameter].end as usize;
        for (start, place) in
            self.places[parameter].iter().enumerate().filter(|(_, place)| place.0 != Place::ELSEWHERE.0)
        {
            for (row, offset) in (place.row()..).zip(&self.offsets[parameter]) {
                if !place.is_shared() {
                    visit(start + *offset as usize, row);
                } else if home.contains(&row) {
                    visit(
                        start + *offset as usize,
                        self.home_rows.start + self.home_firsts[parameter] + row - home.start,
                    );
                }
            }
        }
    }
}

#[derive(Default)]
struct Segments {
    all: Vec<Segment>,
    end: usize,
}

impl Segments {
    /// Returns where its rows begin.
    fn push(&mut self, fit: &PlannedFit, number: usize, place: usize, rows: usize) -> usize {
        if rows > 0 {
            self.all.push(Segment {
                number,
                place,
                trained: fit.objective.trained[place],
                rows: self.end..self.end + rows,
            });
        }
        self.end += rows;
        self.end - rows
    }
}
