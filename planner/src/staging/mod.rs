//! Builds a shard: its observations in batches, and the upstream rows that they reach, renumbered.

#[cfg(test)]
mod tests;

use adsl_core::ir::{Axis, Node};
use adsl_core::kernel::LANES;
use adsl_core::model::{Home, Staged};
use adsl_core::star::TableId;
use adsl_core::train::{Batch, Lookup, Reached, RowLayout, Shard, StagedColumn, TileData, block_stride};
use serde::{Deserialize, Serialize};

use crate::planning::PlannedFit;
use crate::star_scan::{Evaluator, StarScan};
use crate::tables::{IntegerIndex, MISSING};

/// How much one shard holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardSize {
    pub observations: usize,
    /// Rows of upstream tables, a cross's vector counting as one.
    pub upstream_rows: usize,
    pub bytes: usize,
}

impl ShardSize {
    pub fn of(shard: &Shard) -> Self {
        Self {
            observations: shard.observations.len(),
            upstream_rows: shard.lookups.iter().filter(|lookup| !lookup.is_uniform).map(|lookup| lookup.blocks).sum(),
            bytes: shard.batches.iter().map(|batch| batch.bytes()).sum(),
        }
    }
}

/// What a lookup numbers.
#[derive(Clone, PartialEq)]
enum Blocks {
    /// Combinations of rows of upstream tables, of which an observation loads one.
    Upstream(Vec<TableId>),
    /// Rows of a table on a ragged axis.
    Ragged(TableId),
}

/// The blocks that a shard reaches.
struct Numbering {
    blocks: Blocks,
    index: IntegerIndex,
    /// For each tile, the block of each element, in the shard's own numbers.
    slots: Vec<Vec<u32>>,
}

struct Stager<'a> {
    fit: &'a PlannedFit,
    scan: &'a StarScan<'a>,
    tiles: Vec<&'a [u32]>,
    numberings: Vec<Numbering>,
}

/// The shard with this index. It is the same on every worker, and whenever it is staged again.
pub fn stage(fit: &PlannedFit, index: u32) -> Shard {
    let mut observations = fit.members[index as usize].clone();
    fit.plan.shuffle(&mut observations, index, None);
    let (scan, kernel) = (fit.bound.observations(), &fit.objective.kernel);
    let (batch_size, tile_size) = (fit.plan.batch as usize, kernel.tile_size(|axis| scan.mean_rows(axis)));
    let tiles = observations.chunks(batch_size).flat_map(|batch| batch.chunks(tile_size)).collect();
    let mut stager = Stager { fit, scan: &scan, tiles, numberings: Vec::new() };

    let parameters = &fit.bound.model.parameters;
    let layouts =
        fit.objective.trained.iter().map(|trained| stager.layout(parameters[trained.id.index()].table)).collect();
    let mut tile_columns = Vec::new();
    let columns =
        fit.objective.staged.iter().map(|staged| (staged.id, stager.column(staged, &mut tile_columns))).collect();
    let (shared_maps, tile_maps) = scan.maps(fit.objective.maps());
    let batches = stager.batches(&tile_columns, &tile_maps, batch_size.div_ceil(tile_size));
    let lookups = stager.numberings.iter().map(Numbering::lookup).collect();
    Shard { index, lookups, layouts, columns, shared_maps, tile_maps, batches, observations, ..Shard::default() }
        .divided(fit.plan.rounds as usize)
}

impl Stager<'_> {
    /// The lookup that numbers `blocks`, which parameters and data of one table share.
    fn lookup(&mut self, blocks: Blocks) -> usize {
        self.numberings.iter().position(|numbering| numbering.blocks == blocks).unwrap_or_else(|| {
            let whole_table = |tile: &&[u32]| match &blocks {
                Blocks::Upstream(tables) => self.scan.combinations(tables, tile),
                Blocks::Ragged(table) => self.scan.window(tile).rows_at(*table, self.scan.star.axis(*table)),
            };
            let mut slots: Vec<Vec<u32>> = self.tiles.iter().map(whole_table).collect();
            let index = IntegerIndex::new(
                slots.iter().map(|tile| tile.iter().filter(|&&b| b != MISSING).map(|&b| i64::from(b))),
            );
            let spare = index.len() as u32;
            for tile in &mut slots {
                *tile = index.ranks(tile.iter().map(|&block| block.into()));
                tile.iter_mut().for_each(|slot| *slot = spare.min(*slot));
                tile.resize(tile.len().next_multiple_of(LANES), spare);
            }
            self.numberings.push(Numbering { blocks, index, slots });
            self.numberings.len() - 1
        })
    }

    fn layout(&mut self, table: Option<TableId>) -> RowLayout {
        let (scan, owners) = (self.scan, table.map(|table| self.scan.star.owners(table)).unwrap_or_default());
        let ragged = table.filter(|&table| scan.is_ragged(scan.star.axis(table)));
        let lookup = self.lookup(ragged.map_or_else(|| Blocks::Upstream(owners.clone()), Blocks::Ragged));
        let blocks = self.numberings[lookup].reached();
        let Some(table) = table.filter(|_| ragged.is_none()) else {
            return RowLayout { lookup, starts: blocks, offsets: vec![0] };
        };
        let fixed = scan.tables.split(&owners, &blocks);
        let rows_of =
            |leaf| fixed.iter().find(|(owner, _)| *owner == leaf).map(|(_, rows)| rows.clone()).unwrap_or_default();
        RowLayout { lookup, starts: scan.starts(table, blocks.len(), rows_of), offsets: scan.offsets(table) }
    }

    fn column(&mut self, staged: &Staged, tile_columns: &mut Vec<Node>) -> StagedColumn {
        let upstream = if let Home::Upstream(owners) = &staged.home { self.blocks(staged, owners) } else { None };
        upstream.unwrap_or_else(|| {
            tile_columns.push(staged.value);
            StagedColumn::Tile(tile_columns.len() - 1)
        })
    }

    /// `None` if the blocks would be too many to stay in cache, and each too little shared to save much memory.
    fn blocks(&mut self, staged: &Staged, owners: &[TableId]) -> Option<StagedColumn> {
        const CACHE_BYTES: usize = 1 << 18;
        const WORTH_SHARING: usize = 4;
        let (bound, lookups) = (&self.fit.bound, self.numberings.len());
        let lookup = self.lookup(Blocks::Upstream(owners.to_vec()));
        let (scan, blocks) = (bound.star_scan(owners.to_vec()), self.numberings[lookup].reached());
        let width = scan.mean_rows(bound.model.graph.axis(staged.value));
        let observations: usize = self.tiles.iter().map(|tile| tile.len()).sum();
        if blocks.len() * width * size_of::<f64>() > CACHE_BYTES && observations < WORTH_SHARING * blocks.len() {
            self.numberings.truncate(lookups);
            return None;
        }
        let evaluated = Evaluator::new(&scan, bound.inputs(&self.fit.start), &[staged.value]).evaluate(None, &blocks);
        let mut values = vec![0.0; (blocks.len() + 1) * block_stride(width)];
        for (block, rows) in values.chunks_mut(block_stride(width)).zip(evaluated.columns[0].chunks(width)) {
            block[..width].copy_from_slice(rows);
        }
        Some(StagedColumn::Blocks { lookup, width, values })
    }

    fn batches(&mut self, columns: &[Node], maps: &[(Axis, Axis)], tiles_per_batch: usize) -> Vec<Batch> {
        let (bound, axes) = (&self.fit.bound, self.fit.objective.kernel.axes());
        let evaluator = Evaluator::new(self.scan, bound.inputs(&self.fit.start), columns);
        let mut frame = evaluator.frame();
        let mut counts: Vec<Vec<u32>> =
            self.numberings.iter().map(|numbering| vec![0; numbering.index.len() + 1]).collect();
        let mut batches = Vec::new();
        for first in (0..self.tiles.len()).step_by(tiles_per_batch) {
            let lay_out = |tile: usize| {
                let window = self.scan.window(self.tiles[tile]);
                evaluator.run(&mut frame, &window);
                let mut rows = vec![0; self.scan.star.axis_count()];
                axes.iter().for_each(|&axis| rows[axis.index()] = window.rows(axis) as u32);
                TileData {
                    observations: window.len,
                    rows,
                    slots: self
                        .numberings
                        .iter_mut()
                        .map(|numbering| std::mem::take(&mut numbering.slots[tile]))
                        .collect(),
                    maps: maps.iter().map(|&(coarse, fine)| window.map(coarse, fine)).collect(),
                    columns: (0..columns.len()).map(|column| frame.result(column).as_flattened().to_vec()).collect(),
                }
            };
            let mut tiles: Vec<TileData> =
                (first..(first + tiles_per_batch).min(self.tiles.len())).map(lay_out).collect();
            let reached: Vec<Reached> =
                counts.iter_mut().enumerate().map(|(lookup, counts)| reach(&tiles, lookup, counts)).collect();
            for (lookup, _) in self.numberings.iter().enumerate().filter(|(_, numbering)| numbering.lookup().is_uniform)
            {
                tiles.iter_mut().for_each(|tile| tile.slots[lookup].clear());
            }
            batches.push(Batch::pack(&reached, &tiles, self.fit.plan.precision));
        }
        batches
    }
}

impl Numbering {
    fn lookup(&self) -> Lookup {
        Lookup { blocks: self.index.len(), is_uniform: self.blocks == Blocks::Upstream(Vec::new()) }
    }

    /// The blocks, in the numbers of the whole table.
    fn reached(&self) -> Vec<u32> {
        (0..self.index.len() as u32).map(|block| self.index.value(block) as u32).collect()
    }
}

/// An observation names a block at most once, so its count is that of its slots. `counts` is zero before and after.
fn reach(tiles: &[TileData], lookup: usize, counts: &mut [u32]) -> Reached {
    let slots = tiles.iter().map(|tile| &tile.slots[lookup]);
    let (mut blocks, mut found) = (vec![0; slots.clone().map(Vec::len).sum()], 0);
    let spare = counts.len() - 1;
    counts[spare] = 1;
    for &slot in slots.flatten() {
        // Written without a branch, which would be a coin toss.
        blocks[found] = slot;
        found += usize::from(counts[slot as usize] == 0);
        counts[slot as usize] += 1;
    }
    blocks.truncate(found);
    Reached { counts: blocks.iter().map(|&block| std::mem::take(&mut counts[block as usize])).collect(), blocks }
}
