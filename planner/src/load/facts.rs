//! Holds the facts that this process reads until the partitions are known, and then routes each row to its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::star::TableId;

use super::Loader;
use super::boundaries::{Sample, piece_count};
use super::chunk::{Chunk, Referring};
use super::findings::Findings;
use super::layout::Layout;
use crate::error::Result;
use crate::kept::{Keeper, Kept};
use crate::keys::{KeyCodec, SortKeys};
use crate::shuffle::{Block, Bucket, Shuffle, by_bucket};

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
    /// Its least and its greatest key of the anchor.
    span: [Vec<u8>; 2],
    /// Whether all its other keys have been turned into rows.
    is_resolved: bool,
}

impl HeldChunk {
    fn into_chunk(self) -> Result<Chunk> {
        self.chunk.into_inner().map(Chunk::unpack)
    }

    /// Those of its least and of its greatest key.
    fn partitions(&self, edges: &[Vec<u8>]) -> [usize; 2] {
        self.span.each_ref().map(|key| edges.partition_point(|edge| edge <= key))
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

/// A table's chunks, or its own keys alone, which are routed by their hash so that a duplicate meets its like.
pub(super) fn tag(table: TableId, is_keys: bool) -> usize {
    2 * table.index() + usize::from(is_keys)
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

    fn route_of(&self, layout: &Layout) -> usize {
        layout.reference_to(Some(self.anchor)).expect("a table of facts refers to the anchor")
    }

    pub fn hold(&self, loader: &Loader, layout: &Layout, chunk: Chunk) -> Result<()> {
        let (keys, described) = (chunk.keys(self.route_of(layout)), &loader.catalog()[layout.table]);
        if chunk.rows == 0 {
            return Ok(());
        }
        let sort_keys = self.codec.encode(&keys.columns)?;
        // A cross weighs by its sides. A `by` table may have a key in any number of chunks.
        if described.cross.is_none() {
            let lengths = keys.lengths();
            let rows =
                |key: usize| if described.by.is_some() { 0 } else { lengths.as_ref().map_or(1, |all| all[key].into()) };
            self.sample.add(&sort_keys, rows);
        }
        let is_resolved = chunk.references.iter().filter_map(Referring::keys).count() == 1;
        let held =
            HeldChunk { rows: chunk.rows, span: sort_keys.span(), is_resolved, chunk: self.keeper.keep(chunk.pack())? };
        self.chunks.lock().unwrap_or_else(PoisonError::into_inner).entry(layout.table).or_default().push(held);
        Ok(())
    }

    /// Every dimension must be indexed, here or in its homes.
    pub fn route(mut self, loader: &Loader) -> Result<Routed> {
        let chunks = std::mem::take(self.chunks.get_mut().unwrap_or_else(PoisonError::into_inner));
        let sample = std::mem::replace(&mut self.sample, Sample::new());
        let edges = sample.boundaries(self.cells_per_key(loader), piece_count, loader.peers)?;
        let owners = assign(loader, &edges, chunks.values().flatten())?;
        let (mut groups, mut in_place) = (Vec::new(), BTreeMap::<usize, Vec<_>>::new());
        for (table, mut chunks) in chunks {
            // Most chunks of files in key order are where they belong, and need not even come back from disk.
            let may_stay = !loader.routes_own_key(&loader.layout(table));
            let stays = |held: &mut HeldChunk| {
                let [first, last] = held.partitions(&edges);
                may_stay && held.is_resolved && first == last && owners[first] == loader.peers.rank()
            };
            for held in chunks.extract_if(.., stays) {
                in_place.entry(held.partitions(&edges)[0]).or_default().push((tag(table, false), held.chunk));
            }
            let mut chunks = chunks.into_iter().peekable();
            while chunks.peek().is_some() {
                groups.push(Group { table, held: take_rows(&mut chunks), looked_up: Vec::new() });
            }
        }
        tracing::debug!("routing the facts to {} partitions", owners.len());
        let findings = Findings::default();
        let keeper = Keeper::of_fragments(loader.budget, "the routed rows");
        let shuffle = Shuffle { peers: loader.peers, budget: loader.budget, owners: &owners, keeper };
        let look_up = |groups: &mut [Group]| {
            for group in groups.iter_mut().filter(|_| !loader.homes.is_empty()) {
                group.looked_up = group.held.drain(..).map(HeldChunk::into_chunk).collect::<Result<_>>()?;
            }
            loader.look_up(groups.iter_mut().map(|group| (group.table, &mut group.looked_up[..])), &findings)
        };
        let mut buckets =
            shuffle.run_prepared(groups, look_up, |group| self.split(loader, group, &edges, &findings))?;
        for (partition, bucket) in &mut buckets {
            in_place.remove(partition).into_iter().flatten().for_each(|(tag, chunk)| bucket.push(tag, chunk));
        }
        loader.check_together(&findings).map(|()| Routed { owners, buckets })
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
        /// A chunk that spans more partitions than this waits for the others.
        const FEW: u32 = 4;
        let layout = &loader.layout(table);
        let (route, mut blocks) = (self.route_of(layout), Vec::new());
        let mut cut = |chunk: Chunk, reference: usize, partitions: &[u32], is_keys: bool| {
            let mut add = |bucket, rows| blocks.push(Block { bucket, tag: tag(table, is_keys), rows });
            if partitions.iter().fold(true, |all, &partition| all & (partition == partitions[0])) {
                add(partitions[0] as usize, chunk);
                return Ok(());
            }
            let mut buckets = by_bucket(partitions).into_iter();
            buckets.try_for_each(|(bucket, keys)| chunk.select(reference, &keys).map(|rows| add(bucket, rows)))
        };
        let (mut scattered, mut destinations, mut own_keys) = (Vec::new(), Vec::new(), Vec::new());
        for chunk in held.into_iter().map(HeldChunk::into_chunk).chain(looked_up.into_iter().map(Ok)) {
            let chunk = loader.resolve(layout, chunk?, findings);
            if loader.routes_own_key(layout) {
                own_keys.push(Chunk {
                    rows: chunk.rows,
                    references: vec![Referring::Keys(chunk.keys(0).clone())],
                    values: Vec::new(),
                });
            }
            let partitions = self.codec.encode(&chunk.keys(route).columns)?.ranges(edges);
            let (low, high) = super::ranges::span(&partitions);
            if high - low < FEW {
                cut(chunk, route, &partitions, false)?;
            } else {
                destinations.extend(partitions);
                scattered.push(chunk);
            }
        }
        if !scattered.is_empty() {
            cut(Chunk::concat(&std::mem::take(&mut scattered))?, route, &destinations, false)?;
        }
        if !own_keys.is_empty() {
            let keys = Chunk::concat(&std::mem::take(&mut own_keys))?;
            let hashes = loader.own_keys(layout.table, &keys)?.hashes();
            cut(
                keys,
                0,
                &Vec::from_iter(hashes.iter().map(|hash| (((hash >> 32) * (edges.len() as u64 + 1)) >> 32) as u32)),
                true,
            )?;
        }
        Ok(blocks)
    }
}

impl Loader<'_> {
    /// Whether two rows of a table of facts can have one key, and yet belong to different partitions.
    pub(super) fn routes_own_key(&self, layout: &Layout) -> bool {
        let (described, route) = (&self.catalog()[layout.table], layout.reference_to(self.division.anchor));
        let is_in_key =
            |route: usize| layout.references[route].columns.iter().all(|column| described.key.contains(column));
        self.division.facts.contains(&layout.table) && !described.key.is_empty() && !route.is_none_or(is_in_key)
    }

    pub(super) fn own_keys(&self, table: TableId, chunk: &Chunk) -> Result<SortKeys> {
        KeyCodec::of_key(&self.kinds(table, &self.catalog()[table].key)?)?.encode(&chunk.keys(0).columns)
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
    chunks.for_each(|held| rows[held.partitions(edges)[0]] += held.rows);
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
