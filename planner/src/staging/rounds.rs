//! Builds a shard from its records: shuffled, cut into rounds and batches, with the rows that they reach renumbered.

use std::cmp::Reverse;
use std::ops::Range;

use adsl_core::ir::{Axis, Node};
use adsl_core::kernel::LANES;
use adsl_core::numbers::{Number, Numbers};
use adsl_core::star::TableId;
use adsl_core::train::{
    Batch, BlockLayout, Lookup, Plan, Reached, ReachedRows, ShardRound, StagedColumn, TileData, block_stride,
};
use adsl_core::with_numbers;
use fixedbitset::FixedBitSet;

use super::lanes::{Extents, broadcast};
use super::layout::{Blocks, Place, ShardLayout};
use super::reach::{defer_repeats, reach, renumber};
use super::records::Records;
use super::strata;
use crate::keys::{IntegerIndex, MISSING};
use crate::star_scan::{Evaluator, cut_into_tiles};

pub struct StagedRound {
    pub round: ShardRound,
    /// For each trained parameter.
    pub rows: Vec<ReachedRows>,
    /// In the order of the batches, each observation's place among the shard's, which are in key order.
    pub order: Vec<u32>,
}

pub(super) struct ShardBuilder<'a> {
    layout: &'a ShardLayout<'a>,
    shard: u32,
    records: Records,
    /// The records' blocks, widened.
    blocks: Vec<Vec<u32>>,
    extents: Extents,
    /// For each record, which are grouped by batch, its place among the shard's observations.
    order: Vec<u32>,
    pub is_stratified: bool,
    /// For each lookup, the blocks that the rounds so far have reached.
    reached: Vec<FixedBitSet>,
    kernel_bytes: usize,
}

/// The blocks that a round reaches.
struct Numbering {
    /// In the numbers of the whole tables.
    reached: Vec<u32>,
    /// For each tile, the block of each element, as a place among those.
    slots: Vec<Vec<u32>>,
    /// How many observations load each block, once the batches are packed.
    reach: Vec<u32>,
}

impl<'a> ShardBuilder<'a> {
    pub fn new(layout: &'a ShardLayout, shard: u32, records: Records) -> Self {
        let (plan, stratified) = (&layout.fit.plan, stratify(layout, shard, &records));
        let is_stratified = stratified.is_some();
        let mut order = stratified.unwrap_or_else(|| {
            let mut order = Vec::from_iter(0..records.observations as u32);
            plan.shuffle(&mut order, shard, None);
            order
        });
        if !layout.ragged.is_empty() {
            // Within a batch the order matters only to the padding, so the longest observations share their tiles.
            let extents = Extents::new(layout, &records.lengths);
            for batch in order.chunks_mut(plan.batch as usize) {
                batch.sort_by_cached_key(|&observation| Reverse(extents.ragged_length(layout, observation)));
            }
        }
        let mut records = records.select(layout, &order);
        let blocks = std::mem::take(&mut records.blocks).into_iter().map(|blocks| blocks.to_rows()).collect();
        let reached = vec![FixedBitSet::new(); layout.lookups.len()];
        let (extents, kernel_bytes) =
            (Extents::new(layout, &records.lengths), layout.fit.bound.dataset.budget.kernel_bytes());
        Self { layout, shard, extents, records, blocks, order, is_stratified, reached, kernel_bytes }
    }

    /// How many the rounds so far have reached, a cross's vector counting as one.
    pub fn upstream_rows(&self) -> usize {
        let lookups = self.reached.iter().zip(&self.layout.lookups).filter(|(_, blocks)| !blocks.is_uniform());
        lookups.map(|(reached, _)| reached.count_ones(..)).sum()
    }

    /// `None` if it gets no batch.
    pub fn round(&mut self, round: usize) -> Option<StagedRound> {
        let ShardLayout { fit, scan, ragged, .. } = self.layout;
        let (batch_size, places) = (fit.plan.batch as usize, places(&fit.plan, self.order.len(), round));
        let (first_batch, shard_batches) = (places.start / batch_size, self.order.len().div_ceil(batch_size));
        if places.is_empty() {
            return None;
        }
        let mut records = Vec::from_iter(places.start as u32..places.end as u32);
        if let Some(key) = self.layout.placement_lookup().filter(|_| ragged.is_empty() && fit.plan.epochs > 0) {
            records.chunks_mut(batch_size).for_each(|batch| defer_repeats(batch, &self.blocks[key]));
        }

        let tile_size = fit.objective.tile_size(&fit.plan, |axis| scan.mean_rows(axis), !ragged.is_empty());
        let usual = ragged.iter().map(|&axis| scan.mean_rows(axis)).sum();
        let cut =
            |batch| cut_into_tiles(batch, tile_size, usual, |record| self.extents.ragged_length(self.layout, record));
        let batches = Vec::from_iter(records.chunks(batch_size).map(cut));
        let mut numberings =
            Vec::from_iter((0..self.layout.lookups.len()).map(|lookup| self.number(lookup, &batches.concat())));
        for (all, Numbering { reached, .. }) in self.reached.iter_mut().zip(&numberings) {
            all.grow(reached.last().map_or(0, |&last| last as usize + 1));
            reached.iter().for_each(|&block| all.insert(block as usize));
        }
        let (batches, lookups) = self.pack(&batches, &mut numberings);
        let parameters = self.layout.parameters.iter();
        let rows =
            Vec::from_iter(parameters.clone().map(|&(table, lookup)| self.rows(table, lookup, &numberings[lookup])));
        let layout =
            |(&(_, lookup), rows): (&(_, usize), &ReachedRows)| BlockLayout { lookup, width: rows.offsets.len() };
        let column = |place: &Place| match *place {
            Place::Tile(column) => StagedColumn::Tile(column),
            Place::Spread(column) => StagedColumn::Tile(self.layout.tile_columns.len() + column),
            Place::Blocks(lookup, value) => {
                let width = scan.mean_rows(fit.bound.model.graph.axis(value));
                StagedColumn::Blocks {
                    lookup,
                    width,
                    values: self.block_values(lookup, value, &numberings[lookup].reached),
                }
            }
        };
        let round = ShardRound {
            shard: self.shard,
            first_batch,
            shard_batches,
            observations: records.len(),
            lookups,
            layouts: parameters.zip(&rows).map(layout).collect(),
            columns: self.layout.columns.iter().map(|(id, place)| (*id, column(place))).collect(),
            shared_maps: self.layout.shared_maps.clone(),
            tile_maps: self.layout.tile_maps.clone(),
            checkpoint_bytes: self.kernel_bytes,
            batches,
            dictionaries: Vec::new(),
        };
        Some(StagedRound { round, rows, order: records.iter().map(|&record| self.order[record as usize]).collect() })
    }

    fn number(&self, lookup: usize, tiles: &[&[u32]]) -> Numbering {
        let blocks = &self.layout.lookups[lookup];
        if blocks.is_uniform() {
            return Numbering { reached: vec![0], slots: vec![Vec::new(); tiles.len()], reach: vec![0] };
        }
        let whole = |tile: &&[u32]| {
            self.extents.lay_out(self.layout.axis_of(blocks), &self.blocks[lookup], tile, MISSING, false)
        };
        let mut slots = Vec::from_iter(tiles.iter().map(whole));
        let index =
            IntegerIndex::new(slots.iter().map(|tile| tile.iter().filter(|&&b| b != MISSING).map(|&b| i64::from(b))));
        let spare = index.len() as u32;
        for tile in &mut slots {
            *tile = index.ranks(tile.iter().map(|&block| block.into()));
            tile.iter_mut().for_each(|slot| *slot = spare.min(*slot));
        }
        Numbering { reached: index.values().map(|block| block as u32).collect(), slots, reach: vec![0; index.len()] }
    }

    fn pack(&self, batches: &[Vec<&[u32]>], numberings: &mut [Numbering]) -> (Vec<Batch>, Vec<Lookup>) {
        let lookup = |(blocks, numbering): (&Blocks, &Numbering)| Lookup {
            blocks: numbering.reached.len(),
            is_sparse: false,
            is_uniform: blocks.is_uniform(),
            is_ragged: matches!(blocks, Blocks::Ragged(_)),
            inlined: None,
        };
        let mut lookups = Vec::from_iter(self.layout.lookups.iter().zip(&*numberings).map(lookup));
        let inlined = Vec::from_iter(self.layout.inlined());
        inlined.iter().zip(lookups.len()..).for_each(|(&(lookup, _), place)| lookups[lookup].inlined = Some(place));
        let spread = Vec::from_iter(self.layout.spread_columns.iter().map(|&(lookup, value)| {
            let values = self.block_values(lookup, value, &numberings[lookup].reached);
            (lookup, Numbers::of_floats(&values, self.layout.fit.plan.precision))
        }));
        let mut counts = Vec::from_iter(lookups.iter().map(|lookup| vec![0; lookup.blocks + 1]));
        let (mut slots, mut all_reach): (Vec<_>, Vec<_>) =
            numberings.iter_mut().map(|it| (it.slots.drain(..), &mut it.reach[..])).unzip();
        let pack = |(batch, records): (usize, &Vec<&[u32]>)| {
            let mut tiles = Vec::from_iter(
                records
                    .iter()
                    .map(|tile| self.tile(tile, slots.iter_mut().flat_map(Iterator::next).collect(), &spread)),
            );
            let observations = tiles.iter().map(|tile| tile.observations as u32).sum();
            let reach = |(place, (lookup, counts)): (usize, (&mut Lookup, &mut Vec<u32>))| {
                let reached = match lookup.is_uniform {
                    true => Reached { blocks: vec![0], counts: vec![observations] },
                    false => reach(&tiles, place, counts),
                };
                let all_reach = &mut *all_reach[place];
                for (&block, count) in reached.blocks.iter().zip(&reached.counts) {
                    all_reach[block as usize] += count;
                }
                lookup.is_sparse |= batch == 0 && self.layout.is_sparse(place, reached.blocks.len(), lookup.blocks);
                if lookup.is_sparse {
                    renumber(&mut tiles, place, &reached.blocks, counts);
                }
                reached
            };
            let reached = Vec::from_iter(lookups.iter_mut().zip(&mut counts).enumerate().map(reach));
            for (tile, records) in tiles.iter_mut().zip(records) {
                for &(lookup, map) in &inlined {
                    let axes = <[Axis; 2]>::from(self.layout.tile_maps[map]);
                    let lengths =
                        Vec::from_iter(records.iter().map(|&it| axes.map(|axis| self.extents.length(axis, it))));
                    tile.slots.push(broadcast(&tile.slots[lookup], &tile.maps[map], &lengths));
                }
            }
            Batch::pack(&reached, &tiles)
        };
        (batches.iter().enumerate().map(pack).collect(), lookups)
    }

    /// Each of `spread` is a lookup, and a number for each of its blocks.
    fn tile(&self, tile: &[u32], slots: Vec<Vec<u32>>, spread: &[(usize, Numbers)]) -> TileData {
        let (Self { layout, records, extents, .. }, mut rows) = (self, vec![0; self.layout.scan.star.axis_count()]);
        layout.axes.iter().for_each(|&axis| rows[axis.index()] = extents.rows(axis, tile) as u32);
        let groups = tile.len().div_ceil(LANES);
        let long = layout.fit.objective.long_axis(self.kernel_bytes, groups, |axis| rows[axis.index()] as usize);
        if let Some(axis) = long {
            tracing::debug!(
                "shard {} takes {} rows of {} in segments",
                self.shard,
                rows[axis.index()],
                layout.scan.star.axis_name(axis)
            );
        }
        let lay_out = |array: &Numbers, axis: Axis, padding: f64, repeat: bool| {
            with_numbers!(array, |array| Number::wrap(match long == Some(axis) {
                true => extents.lay_out_long(axis, array, tile, Number::of_float(padding)),
                false => extents.lay_out(axis, array, tile, Number::of_float(padding), repeat),
            }))
        };
        let maps = records.maps.iter().zip(&layout.tile_maps);
        let maps = maps.map(|(map, &(_, fine))| lay_out(map, fine, 0.0, false).to_rows());
        let columns = records.columns.iter().zip(layout.column_axes()).zip(&records.padding);
        let columns = columns.map(|((column, axis), &padding)| lay_out(column, axis, padding, true));
        let columns = columns.chain(spread.iter().map(|(lookup, values)| values.select(&slots[*lookup]))).collect();
        let long = long.map(|axis| (axis, tile.iter().map(|&it| extents.length(axis, it) as u32).collect()));
        TileData { observations: tile.len(), rows, long, slots, maps: maps.collect(), columns }
    }

    fn rows(&self, table: Option<TableId>, lookup: usize, numbering: &Numbering) -> ReachedRows {
        let (blocks, reach) = (&numbering.reached, numbering.reach.clone());
        let (Some(table), Blocks::Upstream(owners)) = (table, &self.layout.lookups[lookup]) else {
            return ReachedRows { starts: blocks.clone(), offsets: vec![0], reach };
        };
        let (scan, fixed) = (&self.layout.scan, self.layout.scan.tables.split(owners, blocks));
        let rows_of =
            |leaf| fixed.iter().find(|(owner, _)| *owner == leaf).map(|(_, rows)| rows.clone()).unwrap_or_default();
        ReachedRows { starts: scan.starts(table, blocks.len(), rows_of), offsets: scan.offsets(table), reach }
    }

    /// [`block_stride`] apart, and then zeros for the spare block.
    fn block_values(&self, lookup: usize, value: Node, blocks: &[u32]) -> Vec<f64> {
        let (fit, Blocks::Upstream(owners)) = (self.layout.fit, &self.layout.lookups[lookup]) else {
            unreachable!("only a column of upstream rows is kept by block")
        };
        let scan = fit.bound.star_scan(owners.clone());
        let width = scan.mean_rows(fit.bound.model.graph.axis(value));
        let mut evaluated = Evaluator::new(&scan, fit.bound.inputs(&fit.start), &[value]).evaluate(None, blocks);
        if width == 1 {
            evaluated.columns[0].push(0.0);
            return evaluated.columns.remove(0);
        }
        let mut values = vec![0.0; (blocks.len() + 1) * block_stride(width)];
        for (block, rows) in values.chunks_mut(block_stride(width)).zip(evaluated.columns[0].chunks(width)) {
            block[..width].copy_from_slice(rows);
        }
        values
    }
}

/// Those of a round among a shard's `observations`. Its batches are split evenly among the rounds of an epoch.
fn places(plan: &Plan, observations: usize, round: usize) -> Range<usize> {
    let (size, rounds) = (plan.batch as usize, plan.rounds as usize);
    let first = |round: usize| observations.min((round * observations.div_ceil(size)).div_ceil(rounds) * size);
    first(round)..first(round + 1)
}

/// The order of a shard's records, if [`strata`] suit them.
fn stratify(layout: &ShardLayout, shard: u32, records: &Records) -> Option<Vec<u32>> {
    let (plan, rows) = (&layout.fit.plan, |lookup: usize| records.blocks.get(lookup).map(Numbers::to_rows));
    let (table, lookup) = layout.stratified()?;
    let (blocks, keys) = (rows(lookup)?, rows(layout.placement_lookup()?)?);
    let in_all = layout.scan.tables.combinations(&layout.scan.star.owners(table));
    let rounds = Vec::from_iter((0..plan.rounds as usize).map(|round| places(plan, records.observations, round)));
    (strata::are_shared(plan, &blocks, in_all) && strata::are_crossed(&keys, &blocks))
        .then(|| strata::order(plan, shard, &blocks, &rounds))
}
