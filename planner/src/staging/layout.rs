//! What each observation brings to its shard, and what the shard looks up in the dimensions.

use adsl_core::ir::{Axis, DataId, Input, Node};
use adsl_core::kernel::LANES;
use adsl_core::model::{Home, Source, Staged};
use adsl_core::settings::Estimator;
use adsl_core::star::TableId;
use adsl_core::train::is_wide;

use super::strata;
use crate::bound::BoundModel;
use crate::planning::PlannedFit;
use crate::star_scan::{SharedMaps, StarScan};

/// What a lookup numbers.
#[derive(Clone, PartialEq)]
pub(super) enum Blocks {
    /// Combinations of rows of upstream tables, of which an observation loads one.
    Upstream(Vec<TableId>),
    /// Rows of a table on a ragged axis.
    Ragged(TableId),
}

pub(super) enum Place {
    /// With each observation, as this one of its columns.
    Tile(usize),
    /// With each observation, but worked out in the shard, as this one of its [`ShardLayout::spread_columns`].
    Spread(usize),
    /// Once for each block of this lookup.
    Blocks(usize, Node),
}

/// The same for all shards of a fit.
pub(super) struct ShardLayout<'a> {
    pub fit: &'a PlannedFit,
    /// Of the whole tables.
    pub scan: StarScan<'a>,
    pub lookups: Vec<Blocks>,
    /// The table and the lookup of each trained parameter.
    pub parameters: Vec<(Option<TableId>, usize)>,
    pub columns: Vec<(DataId, Place)>,
    pub tile_columns: Vec<Node>,
    /// Each is a number for each block of a lookup, so records need not carry it.
    pub spread_columns: Vec<(usize, Node)>,
    pub shared_maps: SharedMaps,
    pub tile_maps: Vec<(Axis, Axis)>,
    /// The axes whose lengths a tile gives, and those of them that differ by observation.
    pub axes: Vec<Axis>,
    pub ragged: Vec<Axis>,
    /// That of each array of a record: the lengths, the blocks, the maps and the columns.
    pub record_axes: Vec<Axis>,
}

impl<'a> ShardLayout<'a> {
    pub fn new(fit: &'a PlannedFit) -> Self {
        let (scan, objective) = (fit.bound.star_scan(fit.bound.observations()), &fit.objective);
        // No kernel goes past a role in one step.
        let (shared_maps, tile_maps) = scan
            .maps(&Vec::from_iter(objective.maps().into_iter().filter(|&(coarse, fine)| scan.has_map(coarse, fine))));
        let (lookups, parameters, columns, tile_columns, spread_columns, ragged, record_axes) = Default::default();
        let axes = objective.kernel().axes();
        let mut layout = Self {
            fit,
            scan,
            lookups,
            parameters,
            columns,
            tile_columns,
            spread_columns,
            shared_maps,
            tile_maps,
            axes,
            ragged,
            record_axes,
        };
        for trained in &objective.trained {
            let (table, star) = (fit.bound.model.parameters[trained.id.index()].table, layout.scan.star);
            let lookup = layout.lookup(match table {
                Some(table) if layout.scan.is_ragged(star.axis(table)) => Blocks::Ragged(table),
                _ => Blocks::Upstream(table.map(|table| star.owners(table)).unwrap_or_default()),
            });
            layout.parameters.push((table, lookup));
        }
        for staged in &objective.staged {
            let place = match &staged.home {
                Home::Upstream(owners) if layout.is_worth_sharing(staged, owners) => {
                    Place::Blocks(layout.lookup(Blocks::Upstream(owners.clone())), staged.value)
                }
                Home::Upstream(owners) if layout.can_spread(staged, owners) => {
                    let lookup = layout.lookup(Blocks::Upstream(owners.clone()));
                    layout.spread_columns.push((lookup, staged.value));
                    Place::Spread(layout.spread_columns.len() - 1)
                }
                _ => {
                    layout.tile_columns.push(staged.value);
                    Place::Tile(layout.tile_columns.len() - 1)
                }
            };
            layout.columns.push((staged.id, place));
        }
        let blocks = layout.lookups.iter().map(|blocks| layout.axis_of(blocks));
        let loaded =
            Vec::from_iter(blocks.chain(layout.tile_maps.iter().map(|&(_, fine)| fine)).chain(layout.column_axes()));
        layout.axes.extend(&loaded);
        layout.axes.sort_unstable();
        layout.axes.dedup();
        layout.ragged = layout.axes.iter().copied().filter(|&axis| layout.scan.is_ragged(axis)).collect();
        layout.record_axes = [vec![Axis::SCALAR; layout.ragged.len()], loaded].concat();
        layout
    }

    /// The lookup that numbers `blocks`, which parameters and data of one table share.
    fn lookup(&mut self, blocks: Blocks) -> usize {
        self.lookups.iter().position(|known| *known == blocks).unwrap_or_else(|| {
            self.lookups.push(blocks);
            self.lookups.len() - 1
        })
    }

    /// Not if a round's blocks would be too many to stay in cache, and each too little shared to save much memory.
    fn is_worth_sharing(&self, staged: &Staged, owners: &[TableId]) -> bool {
        const CACHE_BYTES: usize = 1 << 16;
        const WORTH_SHARING: usize = 8;
        let PlannedFit { bound, plan, observations, placement, .. } = self.fit;
        let observations = observations / (plan.shards * plan.rounds) as usize;
        let spread = if placement.key == owners { plan.shards as usize } else { 1 };
        let blocks = self.scan.tables.combinations(owners).div_ceil(spread).min(observations);
        let width = self.scan.mean_rows(bound.model.graph.axis(staged.value));
        let is_small = blocks * width * size_of::<f64>() <= CACHE_BYTES;
        !self.may_lack(owners) && (owners.is_empty() || is_small || observations >= WORTH_SHARING * blocks)
    }

    /// Only where records name the block anyway. Every process has all of an aggregate, such as a penalty's counts.
    fn can_spread(&self, staged: &Staged, owners: &[TableId]) -> bool {
        let BoundModel { model, dataset, .. } = &self.fit.bound;
        let is_aggregate = |(input, _): &(Input, Node)| {
            let Input::Data(id) = *input else { return false };
            matches!(model.source(id), Source::Group { table, .. } if table.as_slice() == owners)
        };
        model.graph.axis(staged.value) == Axis::SCALAR
            && self.lookups.contains(&Blocks::Upstream(owners.to_vec()))
            && !dataset.division.divides(owners)
            && (!self.may_lack(owners) || model.graph.inputs(&[staged.value]).iter().all(is_aggregate))
    }

    /// Whether a shard's process may not have the rows of some tables.
    fn may_lack(&self, tables: &[TableId]) -> bool {
        let (bound, division) = (&self.fit.bound, &self.fit.bound.dataset.division);
        division.divides(tables) || tables.iter().any(|&table| division.may_separate(table, bound.rows(Some(table))))
    }

    /// Whether steps that reach `few` of a lookup's so many `blocks` had better move those to and from their places,
    /// than take them all.
    pub fn is_sparse(&self, lookup: usize, few: usize, blocks: usize) -> bool {
        const DENSE_FROM_ONE_IN: usize = 4;
        /// A dense step also visits only the wide blocks that are reached, and is quicker while all stay in the cache.
        const WIDE_ROWS_IN_CACHE: usize = 1 << 16;
        let mut parameters = self.parameters.iter().filter(|(_, own)| *own == lookup).peekable();
        let gains = |width: usize| !is_wide(width) || blocks * width > WIDE_ROWS_IN_CACHE;
        blocks > (few * DENSE_FROM_ONE_IN).max(LANES)
            && self.fit.plan.estimator != Estimator::Plain
            && parameters.peek().is_some()
            && parameters.all(|&(table, _)| gains(self.offsets(table, lookup).len()))
    }

    /// The lookup of the largest upstream table that has parameters.
    pub fn placement_lookup(&self) -> Option<usize> {
        let is_key = |blocks: &Blocks| matches!(blocks, Blocks::Upstream(tables) if *tables == self.fit.placement.key);
        self.lookups.iter().position(|blocks| is_key(blocks) && !blocks.is_uniform())
    }

    /// The next largest table with parameters, and its lookup, if rounds may be [stratified](super::strata) by it.
    pub fn stratified(&self) -> Option<(TableId, usize)> {
        /// With fewer, a stratum would be no fair sample, and the rows cost little anyway.
        const LEAST_BLOCKS: usize = 1 << 12;
        let (plan, placed) = (&self.fit.plan, self.placement_lookup()?);
        if !plan.shuffle || plan.epochs == 0 || plan.estimator == Estimator::Plain || strata::count(plan) == 1 {
            return None;
        }
        let rows = |&(table, lookup): &(Option<TableId>, usize)| {
            let (table, Blocks::Upstream(owners)) = (table?, &self.lookups[lookup]) else { return None };
            let is_shared = lookup != placed && !self.scan.star.is_per_observation(table);
            (is_shared && self.scan.tables.combinations(owners) >= LEAST_BLOCKS)
                .then(|| (self.fit.bound.rows(Some(table)), table, lookup))
        };
        self.parameters.iter().filter_map(rows).max().map(|(_, table, lookup)| (table, lookup))
    }

    /// How far the rows of a parameter's block lie from its first.
    pub fn offsets(&self, table: Option<TableId>, lookup: usize) -> Vec<u32> {
        match (table, &self.lookups[lookup]) {
            (Some(table), Blocks::Upstream(_)) => self.scan.offsets(table),
            _ => vec![0],
        }
    }

    /// Each lookup that steps load onto a finer axis, and the place of that map among the tile maps.
    pub fn inlined(&self) -> impl Iterator<Item = (usize, usize)> {
        self.lookups.iter().enumerate().filter_map(|(lookup, blocks)| {
            let map = self.fit.objective.inlined_maps().iter().find(|(coarse, _)| *coarse == self.axis_of(blocks))?;
            Some((lookup, self.tile_maps.iter().position(|own| own == map).expect("the loss has this broadcast")))
        })
    }

    /// The axis on which an observation names a lookup's blocks.
    pub fn axis_of(&self, blocks: &Blocks) -> Axis {
        if let Blocks::Ragged(table) = blocks { self.scan.star.axis(*table) } else { Axis::SCALAR }
    }

    pub fn column_axes(&self) -> impl Iterator<Item = Axis> {
        self.tile_columns.iter().map(|&node| self.fit.bound.model.graph.axis(node))
    }
}

impl Blocks {
    /// Whether every observation loads the one block, so that none need say so.
    pub fn is_uniform(&self) -> bool {
        *self == Self::Upstream(Vec::new())
    }
}
