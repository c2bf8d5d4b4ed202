//! Where each row of the trained parameters lives.
//!
//! A row that one shard reaches is *owned*: it stays with that shard. A row that several reach is *shared*: it has a
//! home in one process, which merges the shards' changes to it. Where all rows together are few, all are shared, and
//! every process is a home of each, which saves it asking for them.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use adsl_core::raw::{self, into_bytes};
use adsl_core::train::{ReachedRows, Segment};
use adsl_planner::error::Result;
use adsl_planner::planning::PlannedFit;

/// Up to this many rows, every process has them all.
const REPLICATED_ROWS: usize = 1 << 14;
/// The most shared rows that are summed and saved together.
const SEGMENT_ROWS: usize = 1 << 12;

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
    /// They fall into segments, each with a number that is the same on any cluster.
    pub segments: Vec<Segment>,
    pub segment_numbers: Vec<usize>,
    /// By rank: the shared rows of which it is the home, those of them that this process asks for, and those of this
    /// process's that it asks for. No list stands for all.
    pub homes: Vec<Range<u32>>,
    pub wanted_from: Vec<Option<Vec<u32>>>,
    pub wanted_by: Vec<Option<Vec<u32>>>,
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
    pub fn after(self, rows: u32) -> Self {
        Self(self.0 + rows)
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
        let (mut wanted, mut owned, mut shared) =
            (Vec::new(), vec![vec![0; trained.len()]; fit.plan.shards as usize], vec![0]);
        for (place, blocks) in blocks.iter_mut().enumerate() {
            let is_reached = Vec::from_iter(blocks.iter().map(|&shard| shard != UNREACHED));
            peers.combine(blocks, |shard, other| *shard = merged(*shard, other))?;
            let (width, mut next) = (offsets[place].len(), shared[place]);
            for (shard, is_reached) in blocks.iter_mut().zip(is_reached).filter(|(shard, _)| **shard != UNREACHED) {
                if *shard != SEVERAL && !is_replicated {
                    owned[*shard as usize][place] += width;
                    continue;
                }
                wanted.extend(next as u32..(next + if is_reached { width } else { 0 }) as u32);
                (*shard, next) = (SEVERAL, next + width);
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
        let cuts =
            |place: usize| (shared[place]..shared[place + 1]).step_by(SEGMENT_ROWS).map(move |first| (place, first));
        let cuts = Vec::from_iter((0..trained.len()).flat_map(cuts).chain([(0, shared[trained.len()])]));
        let share = |rank| if is_replicated { 0..cuts.len() - 1 } else { peers.share(rank, cuts.len() - 1) };
        let home_first = segments.end;
        for cut in share(peers.rank()) {
            segments.push(fit, owned.len() * trained.len() + cut, cuts[cut].0, cuts[cut + 1].1 - cuts[cut].1);
        }
        let homes =
            Vec::from_iter((0..peers.count()).map(share).map(|own| cuts[own.start].1 as u32..cuts[own.end].1 as u32));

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
        let within = |home: &Range<u32>| {
            let [start, end] = [home.start, home.end].map(|edge| wanted.partition_point(|&row| row < edge));
            // Nearly all are quicker to send whole than to pick out.
            (end - start < home.len() - home.len() / 16).then(|| wanted[start..end].to_vec())
        };
        let wanted_from = Vec::from_iter(homes.iter().map(within));
        let wanted_by =
            peers.exchange(wanted_from.iter().map(|rows| Vec::from_iter(rows.clone().map(into_bytes))).collect())?;
        Ok(Self {
            places,
            offsets,
            shard_rows,
            home_rows: home_first..segments.end,
            segments: segments.all,
            segment_numbers: segments.numbers,
            homes,
            wanted_from,
            wanted_by: wanted_by.iter().map(|message| Some(raw::items(message.first()?).collect())).collect(),
            is_replicated,
            owned_rows: peers.gather(home_first)?.into_iter().sum(),
            shared_rows: shared[trained.len()],
        })
    }

    /// Calls `visit` with each row of a parameter that this process holds: its number in the table, and its place here.
    pub fn for_each_row(&self, rank: usize, parameter: usize, mut visit: impl FnMut(usize, usize)) {
        let home = self.homes[rank].start as usize..self.homes[rank].end as usize;
        for (start, place) in
            self.places[parameter].iter().enumerate().filter(|(_, place)| place.0 != Place::ELSEWHERE.0)
        {
            for (row, offset) in (place.row()..).zip(&self.offsets[parameter]) {
                if !place.is_shared() {
                    visit(start + *offset as usize, row);
                } else if home.contains(&row) {
                    visit(start + *offset as usize, self.home_rows.start + row - home.start);
                }
            }
        }
    }
}

#[derive(Default)]
struct Segments {
    all: Vec<Segment>,
    numbers: Vec<usize>,
    end: usize,
}

impl Segments {
    /// Returns where its rows begin.
    fn push(&mut self, fit: &PlannedFit, number: usize, place: usize, rows: usize) -> usize {
        if rows > 0 {
            self.all.push(Segment { place, trained: fit.objective.trained[place], rows: self.end..self.end + rows });
            self.numbers.push(number);
        }
        self.end += rows;
        self.end - rows
    }
}
