//! Cuts chunks of facts into the blocks that a shuffle routes.

use adsl_core::numbers::Numbers;
use adsl_core::star::TableId;

use super::Loader;
use super::chunk::{Chunk, Referring};
use super::layout::Layout;
use crate::error::Result;
use crate::keys::{KeyCodec, SortKeys};
use crate::shuffle::{Block, by_bucket};

/// What a block has of its table.
#[derive(Clone, Copy)]
pub(super) enum Contents {
    /// Rows, for their partition.
    Rows,
    /// Their own keys, by hash, so that a duplicate meets its like. A parent's come with their rows' partitions.
    Keys,
    /// Rows, by the hash of their parent's key, where they learn their partition.
    Children,
}

pub(super) fn tag(table: TableId, contents: Contents) -> usize {
    3 * table.index() + contents as usize
}

/// The blocks of some rows of one table.
pub(super) struct Blocks<'a> {
    loader: &'a Loader<'a>,
    layout: &'a Layout,
    partitions: usize,
    blocks: Vec<Block<Chunk>>,
    /// These wait for each other, so that each partition's block is worth its overhead.
    scattered: (Vec<Chunk>, Vec<u32>),
    own_keys: Vec<Chunk>,
    children: Vec<Chunk>,
}

impl<'a> Blocks<'a> {
    pub fn new(loader: &'a Loader, layout: &'a Layout, partitions: usize) -> Self {
        let (blocks, scattered, own_keys, children) = Default::default();
        Self { loader, layout, partitions, blocks, scattered, own_keys, children }
    }

    /// `partitions` has one for each key by which the chunk is routed.
    pub fn add(&mut self, chunk: Chunk, partitions: Vec<u32>) -> Result<()> {
        /// A chunk that spans more partitions than this waits for the others.
        const FEW: u32 = 4;
        let (loader, route) = (self.loader, self.loader.route_of(self.layout));
        if loader.has_key_blocks(self.layout) {
            let is_parent = loader.is_parent(self.layout.table);
            let partitions =
                is_parent.then(|| Numbers::narrowest(&chunk.keys(route).spread(partitions.clone())).into());
            let references = vec![Referring::Keys(chunk.keys(0).clone())];
            self.own_keys.push(Chunk { rows: chunk.rows, references, values: Vec::from_iter(partitions) });
        }
        let (low, high) = super::ranges::span(&partitions);
        if high - low < FEW {
            return self.cut(chunk, route, &partitions, Contents::Rows);
        }
        self.scattered.0.push(chunk);
        self.scattered.1.extend(partitions);
        Ok(())
    }

    /// For a chunk whose partitions only its parents know.
    pub fn add_children(&mut self, chunk: Chunk) {
        self.children.push(chunk);
    }

    pub fn finish(mut self) -> Result<Vec<Block<Chunk>>> {
        let (route, (scattered, partitions)) = (self.loader.route_of(self.layout), std::mem::take(&mut self.scattered));
        if !scattered.is_empty() {
            self.cut(Chunk::concat(&{ scattered })?, route, &partitions, Contents::Rows)?;
        }
        let (own_keys, children) = (std::mem::take(&mut self.own_keys), std::mem::take(&mut self.children));
        for (chunks, reference, contents) in [(own_keys, 0, Contents::Keys), (children, route, Contents::Children)] {
            if !chunks.is_empty() {
                let chunk = Chunk::concat(&{ chunks })?;
                let hashes = self.loader.sort_keys(self.layout.references[reference].to, &chunk, reference)?.hashes();
                let buckets = hashes.into_iter().map(|hash| (((hash >> 32) * self.partitions as u64) >> 32) as u32);
                self.cut(chunk, reference, &Vec::from_iter(buckets), contents)?;
            }
        }
        Ok(self.blocks)
    }

    fn cut(&mut self, chunk: Chunk, reference: usize, buckets: &[u32], contents: Contents) -> Result<()> {
        let mut add = |bucket, rows| self.blocks.push(Block { bucket, tag: tag(self.layout.table, contents), rows });
        if buckets.iter().fold(true, |all, &bucket| all & (bucket == buckets[0])) {
            add(buckets[0] as usize, chunk);
            return Ok(());
        }
        let mut buckets = by_bucket(buckets).into_iter();
        buckets.try_for_each(|(bucket, keys)| chunk.select(reference, &keys).map(|rows| add(bucket, rows)))
    }
}

impl Loader<'_> {
    /// The place of the reference by which a table of facts is routed: that to its parent, or to the anchor.
    pub(super) fn route_of(&self, layout: &Layout) -> usize {
        let to = self.division.parents.get(&layout.table).copied().or(self.division.anchor);
        layout.reference_to(to).expect("a table of facts refers to its parent or to the anchor")
    }

    /// Whether a table has blocks of [`Contents::Keys`].
    pub(super) fn has_key_blocks(&self, layout: &Layout) -> bool {
        self.is_parent(layout.table) || self.routes_own_key(layout)
    }

    fn is_parent(&self, table: TableId) -> bool {
        self.division.parents.values().any(|&parent| parent == table)
    }

    /// Whether two rows of a table of facts can have one key, and yet belong to different partitions.
    pub(super) fn routes_own_key(&self, layout: &Layout) -> bool {
        let key = &self.catalog()[layout.table].key;
        self.division.facts.contains(&layout.table)
            && !key.is_empty()
            && !layout.references[self.route_of(layout)].columns.iter().all(|column| key.contains(column))
    }

    /// The keys in a chunk's reference to `table`.
    pub(super) fn sort_keys(&self, table: TableId, chunk: &Chunk, reference: usize) -> Result<SortKeys> {
        let codec = KeyCodec::of_key(&self.kinds(self.origin(table), &self.catalog()[table].key)?)?;
        codec.encode(&chunk.keys(reference).columns)
    }
}
