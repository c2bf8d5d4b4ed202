//! Holds the facts that this process reads until the partitions are known, and then routes each row to its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::star::TableId;

use super::Loader;
use super::blocks::{Blocks, Contents, tag};
use super::boundaries::{Sample, piece_count};
use super::chunk::{Chunk, Referring};
use super::findings::Findings;
use super::layout::Layout;
use crate::error::Result;
use crate::kept::{Keeper, Kept};
use crate::keys::KeyCodec;
use crate::shuffle::{Block, Bucket, Shuffle};

/// Rows that come in no order are routed this many at a time, so that each partition's block is worth its overhead.
const ROUTED_ROWS: usize = 1 << 19;

pub(super) struct HeldFacts {
    anchor: TableId,
    codec: KeyCodec,
    sample: Sample,
    keeper: Arc<Keeper>,
    chunks: Mutex<BTreeMap<TableId, Vec<HeldChunk>>>,
}

struct HeldChunk {
    chunk: Kept<Chunk>,
    rows: usize,
    /// Its least and its greatest key of the anchor, if it has those.
    span: Option<[Vec<u8>; 2]>,
    /// Whether all its other keys have been turned into rows.
    is_resolved: bool,
}

impl HeldChunk {
    fn into_chunk(self) -> Result<Chunk> {
        self.chunk.into_inner().map(Chunk::unpack)
    }

    /// Those of its least and of its greatest key.
    fn partitions(&self, edges: &[Vec<u8>]) -> Option<[usize; 2]> {
        Some(self.span.as_ref()?.each_ref().map(|key| edges.partition_point(|edge| edge <= key)))
    }
}

/// Chunks that are routed together: as they were held, or once their keys have been looked up in other processes.
struct Group {
    table: TableId,
    held: Vec<HeldChunk>,
    looked_up: Vec<Chunk>,
}

/// This process's partitions as they arrive. A block's tag is [`tag`].
pub(super) struct Routed {
    /// The rank that has each partition.
    pub owners: Vec<usize>,
    pub buckets: Vec<(usize, Bucket<Chunk>)>,
}

impl HeldFacts {
    pub fn new(loader: &Loader, anchor: TableId) -> Result<Self> {
        let kinds = loader.kinds(loader.origin(anchor), &loader.tables.key_names(anchor))?;
        let codec = match loader.catalog()[anchor].key[..] {
            [] => KeyCodec::of_columns(&kinds).map_err(|_| loader.needs_key(anchor))?,
            _ => KeyCodec::of_key(&kinds)?,
        };
        let keeper = Keeper::new(loader.budget, "the rows that were read");
        Ok(Self { anchor, codec, sample: Sample::new(), keeper, chunks: Mutex::default() })
    }

    pub fn hold(&self, loader: &Loader, layout: &Layout, chunk: Chunk) -> Result<()> {
        if chunk.rows == 0 {
            return Ok(());
        }
        let is_resolved = chunk.references.iter().filter_map(Referring::keys).count() == 1;
        let is_child = loader.division.parents.contains_key(&layout.table);
        let span = (!is_child).then(|| self.sample(loader, layout, &chunk)).transpose()?;
        let held = HeldChunk { rows: chunk.rows, span, is_resolved, chunk: self.keeper.keep(chunk.pack())? };
        self.chunks.lock().unwrap_or_else(PoisonError::into_inner).entry(layout.table).or_default().push(held);
        Ok(())
    }

    /// Returns the chunk's least key of the anchor, and its greatest.
    fn sample(&self, loader: &Loader, layout: &Layout, chunk: &Chunk) -> Result<[Vec<u8>; 2]> {
        let (keys, described) = (chunk.keys(loader.route_of(layout)), &loader.catalog()[layout.table]);
        let sort_keys = self.codec.encode(&keys.columns)?;
        // A cross weighs by its sides. A `by` table may have a key in any number of chunks.
        if described.cross.is_none() {
            let lengths = keys.lengths();
            let rows =
                |key: usize| if described.by.is_some() { 0 } else { lengths.as_ref().map_or(1, |all| all[key].into()) };
            self.sample.add(&sort_keys, rows);
        }
        Ok(sort_keys.span())
    }

    /// Every dimension must be indexed, here or in its homes.
    pub fn route(mut self, loader: &Loader) -> Result<Routed> {
        let chunks = std::mem::take(self.chunks.get_mut().unwrap_or_else(PoisonError::into_inner));
        let sample = std::mem::replace(&mut self.sample, Sample::new());
        let is_unsampled = |table| loader.division.parents.contains_key(&table) && loader.catalog()[table].by.is_none();
        let unsampled = chunks.iter().filter(|(table, _)| is_unsampled(**table)).flat_map(|(_, chunks)| chunks);
        let unsampled: usize = loader.peers.gather(unsampled.map(|held| held.rows).sum::<usize>())?.into_iter().sum();
        let edges =
            sample.boundaries(self.cells_per_key(loader), |rows| piece_count(rows + unsampled), loader.peers)?;
        let owners = assign(loader, &edges, chunks.values().flatten())?;
        let (mut groups, mut in_place) = (Vec::new(), BTreeMap::<usize, Vec<_>>::new());
        for (table, chunks) in chunks {
            // Most chunks of files in key order are where they belong, and need not even come back from disk.
            let (may_stay, mut moving) = (!loader.has_key_blocks(&loader.layout(table)), Vec::new());
            for held in chunks {
                match held.partitions(&edges).filter(|_| may_stay && held.is_resolved) {
                    Some([first, last]) if first == last && owners[first] == loader.peers.rank() => {
                        in_place.entry(first).or_default().push((tag(table, Contents::Rows), held.chunk));
                    }
                    _ => moving.push(held),
                }
            }
            let mut chunks = moving.into_iter().peekable();
            while chunks.peek().is_some() {
                groups.push(Group { table, held: take_rows(&mut chunks), looked_up: Vec::new() });
            }
        }
        tracing::debug!("routing the facts to {} partitions", owners.len());
        let findings = Findings::default();
        let keeper = Keeper::of_fragments(loader.budget, "the routed rows");
        let shuffle = Shuffle { peers: loader.peers, budget: loader.budget, owners: &owners, keeper };
        let look_up = |groups: &mut [Group]| {
            for group in groups.iter_mut().filter(|_| loader.must_ask_homes()) {
                group.looked_up = group.held.drain(..).map(HeldChunk::into_chunk).collect::<Result<_>>()?;
            }
            let chunks = groups.iter_mut().flat_map(|group| std::iter::repeat(group.table).zip(&mut group.looked_up));
            loader.look_up(chunks, &findings)
        };
        let mut buckets =
            shuffle.run_prepared(groups, look_up, |group| self.split(loader, group, &edges, &findings))?;
        for (partition, bucket) in &mut buckets {
            in_place.remove(partition).into_iter().flatten().for_each(|(tag, chunk)| bucket.push(tag, chunk));
        }
        loader.check_together(&findings)?;
        loader.route_children(&shuffle, &mut buckets)?;
        Ok(Routed { owners, buckets })
    }

    /// What the crosses add to each of the anchor's rows. A cell takes less than a row, unless it is an observation.
    fn cells_per_key(&self, loader: &Loader) -> f64 {
        let cells = |&cross: &TableId| {
            let (own, others): (Vec<_>, Vec<_>) =
                loader.catalog().leaves(cross).into_iter().partition(|leaf| loader.division.facts.contains(leaf));
            let cells = others.iter().map(|leaf| loader.indexes[leaf].len() as f64).product::<f64>();
            f64::from(own == [self.anchor]) * if cross == loader.model.star.observed { cells } else { cells / 4.0 }
        };
        loader.division.facts.iter().filter(|&&table| loader.catalog()[table].cross.is_some()).map(cells).sum()
    }

    fn split(
        &self,
        loader: &Loader,
        Group { table, held, looked_up }: Group,
        edges: &[Vec<u8>],
        findings: &Findings,
    ) -> Result<Vec<Block<Chunk>>> {
        let layout = &loader.layout(table);
        let (route, mut blocks) = (loader.route_of(layout), Blocks::new(loader, layout, edges.len() + 1));
        for chunk in held.into_iter().map(HeldChunk::into_chunk).chain(looked_up.into_iter().map(Ok)) {
            let chunk = loader.resolve(layout, chunk?, findings);
            if loader.division.parents.contains_key(&table) {
                blocks.add_children(chunk);
            } else {
                let partitions = self.codec.encode(&chunk.keys(route).columns)?.ranges(edges);
                blocks.add(chunk, partitions)?;
            }
        }
        blocks.finish()
    }
}

/// The next chunks, up to [`ROUTED_ROWS`].
fn take_rows(chunks: &mut impl Iterator<Item = HeldChunk>) -> Vec<HeldChunk> {
    let mut rows = 0;
    std::iter::from_fn(|| (rows < ROUTED_ROWS).then(|| chunks.next()).flatten().inspect(|held| rows += held.rows))
        .collect()
}

/// Gives each partition to the process that has read most of it, as far as that keeps them level. Files that are in key
/// order then hardly move. Neighbouring partitions belong to different processes, which can so work on them at once.
fn assign<'a>(loader: &Loader, edges: &[Vec<u8>], chunks: impl Iterator<Item = &'a HeldChunk>) -> Result<Vec<usize>> {
    /// How many partitions a process may be ahead of its share.
    const LEAD: usize = 3;
    let (peers, mut rows) = (loader.peers, vec![0; edges.len() + 1]);
    chunks.for_each(|held| held.partitions(edges).into_iter().for_each(|[first, _]| rows[first] += held.rows));
    let (partitions, rows, mut taken) = (rows.len(), peers.gather(rows)?, vec![0; peers.count()]);
    let assign = |partition: usize| {
        let quota = |rank: usize| peers.share(rank, partitions).len();
        let has_room = |&rank: &usize| taken[rank] < quota(rank).min(quota(rank) * partition / partitions + LEAD);
        let preference = |&rank: &usize| (rows[rank][partition], quota(rank) - taken[rank]);
        let rank = (0..peers.count()).filter(has_room).max_by_key(preference).unwrap_or(0);
        taken[rank] += 1;
        rank
    };
    Ok((0..partitions).map(assign).collect())
}
