//! Routes the facts that lack the anchor's key. Each row meets its parent's key by hash, and follows the parent.

use adsl_core::star::TableId;

use super::Loader;
use super::blocks::{Blocks, Contents, tag};
use super::chunk::Chunk;
use super::findings::Findings;
use crate::error::Result;
use crate::keys::KeyIndex;
use crate::shuffle::{Block, Bucket, Shuffle};

impl Loader<'_> {
    /// Moves them on from this process's `buckets`. All processes must ask at once.
    pub(super) fn route_children(&self, shuffle: &Shuffle, buckets: &mut [(usize, Bucket<Chunk>)]) -> Result<()> {
        for table in self.division.children() {
            let findings = Findings::default();
            let inputs = buckets.iter_mut().map(|(_, bucket)| (bucket.take(tag(table, Contents::Children)), &*bucket));
            let follow =
                |(children, bucket)| self.follow_parents(table, children, bucket, shuffle.owners.len(), &findings);
            let routed = shuffle.run(inputs.collect(), follow)?;
            self.check_together(&findings)?;
            for ((_, bucket), (_, more)) in buckets.iter_mut().zip(routed) {
                more.into_blocks().into_iter().for_each(|(tag, block)| bucket.push(tag, block));
            }
        }
        Ok(())
    }

    /// `bucket` has the keys of the parents.
    fn follow_parents(
        &self,
        table: TableId,
        children: Bucket<Chunk>,
        bucket: &Bucket<Chunk>,
        partitions: usize,
        findings: &Findings,
    ) -> Result<Vec<Block<Chunk>>> {
        children.read_ahead();
        let (layout, parent) = (self.layout(table), self.division.parents[&table]);
        let parents = bucket.read(tag(parent, Contents::Keys)).collect::<Result<Vec<_>>>()?;
        let none = self.empty_chunk(&self.layout(parent))?;
        let keys = parents.iter().map(|chunk| &**chunk).chain([&none]).map(|chunk| &chunk.keys(0).columns[..]);
        let index = KeyIndex::new(&Vec::from_iter(keys))?;
        let mut partition_of = vec![0; index.len()];
        for chunk in &parents {
            let rows = index.find(&chunk.keys(0).columns).into_iter().zip(chunk.values[0].numbers.to_rows());
            rows.for_each(|(row, partition)| partition_of[row as usize] = partition);
        }

        let (route, mut blocks) = (self.route_of(&layout), Blocks::new(self, &layout, partitions));
        for block in children.drain() {
            let (_, chunk) = block?;
            if let (rows, true) = layout.find(chunk.keys(route), route, &index, findings) {
                blocks.add(chunk, rows.into_iter().map(|row| partition_of[row as usize]).collect())?;
            }
        }
        blocks.finish()
    }
}
