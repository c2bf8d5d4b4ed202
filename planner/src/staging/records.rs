//! Observations on their way from a partition to their shard: all that the loss reads of them, and no keys.

use adsl_core::ir::Axis;
use adsl_core::kernel::LANES;
use adsl_core::numbers::{Number, Numbers};
use adsl_core::with_numbers;
use serde::{Deserialize, Serialize};

use super::lanes::Extents;
use super::layout::{Blocks, ShardLayout};
use crate::bound::Piece;
use crate::kept::spill_by_serde;
use crate::star_scan::Evaluator;

/// Each array has the elements of the first observation, then those of the next.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Records {
    pub observations: usize,
    /// For each of the layout's ragged axes, its length in each observation.
    pub lengths: Vec<Numbers>,
    /// For each lookup, the blocks that are loaded, in the numbers of the whole tables.
    pub blocks: Vec<Numbers>,
    pub maps: Vec<Numbers>,
    pub columns: Vec<Numbers>,
    /// What each column has in an element that pads a ragged axis.
    pub padding: Vec<f64>,
}

spill_by_serde!(Records);

impl Records {
    /// Of some of a piece's observations.
    pub fn of(layout: &ShardLayout, piece: &Piece, observations: &[u32]) -> Self {
        /// So many elements at a time stay in the cache until they are narrowed.
        const ELEMENTS: usize = 1 << 14;
        let (scan, fit) = (piece.scan, layout.fit);
        let evaluator = Evaluator::new(scan, fit.bound.inputs(&fit.start), &layout.tile_columns);
        let (mut frame, axes) = (evaluator.frame(), Vec::from_iter(layout.column_axes()));
        let mut columns = vec![Vec::new(); axes.len()];
        let record = |observations: &[u32]| {
            // Beside a single observation, the last lane is padding.
            evaluator.run(&mut frame, &scan.window(&observations[..1]));
            let padding: Vec<f64> = (0..axes.len()).map(|column| frame.result(column)[0][LANES - 1]).collect();
            let (mut blocks, mut maps) =
                (vec![Vec::new(); layout.lookups.len()], vec![Vec::new(); layout.tile_maps.len()]);
            columns.iter_mut().for_each(Vec::clear);
            for tile in scan.tiles(observations, evaluator.tile_size(), &layout.axes) {
                let window = scan.window(tile);
                evaluator.run(&mut frame, &window);
                for (place, (column, &axis)) in columns.iter_mut().zip(&axes).enumerate() {
                    window.extract(axis, frame.result(place).as_flattened(), column);
                }
                for (map, &(coarse, fine)) in maps.iter_mut().zip(&layout.tile_maps) {
                    window.extract(fine, &window.map(coarse, fine), map);
                }
                for (blocks, lookup) in blocks.iter_mut().zip(&layout.lookups) {
                    if let &Blocks::Ragged(table) = lookup {
                        window.extract(layout.axis_of(lookup), &window.rows_at(table, layout.axis_of(lookup)), blocks);
                    }
                }
            }
            for (blocks, lookup) in blocks.iter_mut().zip(&layout.lookups).filter(|(_, lookup)| !lookup.is_uniform()) {
                match lookup {
                    Blocks::Ragged(table) => piece.make_whole(Some(*table), blocks),
                    Blocks::Upstream(tables) => {
                        *blocks = scan.combinations(tables, observations);
                        scan.tables.make_whole(tables, blocks);
                    }
                }
            }
            // The padding is narrowed with each column, so that its type holds that too.
            let narrow_column = |(column, padding): (&mut Vec<f64>, &f64)| {
                column.extend((!layout.ragged.is_empty()).then_some(padding));
                let mut numbers = Numbers::of_floats(column, fit.plan.precision);
                with_numbers!(&mut numbers, |numbers| numbers
                    .truncate(column.len() - usize::from(!layout.ragged.is_empty())));
                numbers
            };
            let lengths = |&axis: &Axis| {
                Vec::from_iter(observations.iter().copied().map(scan.rows_of(axis)).map(|rows| rows as u32))
            };
            let narrow = |integers: Vec<u32>| Numbers::narrowest(&integers);
            Self {
                observations: observations.len(),
                lengths: layout.ragged.iter().map(lengths).map(narrow).collect(),
                blocks: blocks.into_iter().map(narrow).collect(),
                maps: maps.into_iter().map(narrow).collect(),
                columns: columns.iter_mut().zip(&padding).map(narrow_column).collect(),
                padding,
            }
        };
        let longest = layout.axes.iter().map(|&axis| scan.mean_rows(axis)).fold(1, usize::max);
        Self::concat(observations.chunks((ELEMENTS / longest).max(1).next_multiple_of(4 * LANES)).map(record).collect())
    }

    pub fn bytes(&self) -> usize {
        let arrays = [&self.lengths, &self.blocks, &self.maps, &self.columns].into_iter().flatten();
        arrays.map(|array| array.bytes().len() + size_of::<Numbers>()).sum()
    }

    /// The records at each list of places. One array at a time is small enough for the cache.
    pub fn split(self, layout: &ShardLayout, lists: &[&[u32]]) -> Vec<Self> {
        let extents = Extents::new(layout, &self.lengths);
        let empty = |list: &&[u32]| Self { observations: list.len(), padding: self.padding.clone(), ..Self::default() };
        let mut parts = Vec::from_iter(lists.iter().map(empty));
        let mut split = |field: fn(&mut Self) -> &mut Vec<Numbers>, arrays: Vec<Numbers>, axes: Vec<Axis>| {
            for (array, axis) in arrays.into_iter().zip(axes) {
                for (part, list) in parts.iter_mut().zip(lists) {
                    field(part).push(with_numbers!(&array, |array| Number::wrap(extents.select(axis, array, list))));
                }
            }
        };
        split(|part| &mut part.lengths, self.lengths, vec![Axis::SCALAR; layout.ragged.len()]);
        split(|part| &mut part.blocks, self.blocks, layout.lookups.iter().map(|it| layout.axis_of(it)).collect());
        split(|part| &mut part.maps, self.maps, layout.tile_maps.iter().map(|&(_, fine)| fine).collect());
        split(|part| &mut part.columns, self.columns, layout.column_axes().collect());
        parts
    }

    pub fn concat(mut parts: Vec<Self>) -> Self {
        let [first, _, ..] = &parts[..] else { return parts.pop().unwrap_or_default() };
        let (observations, padding) = (parts.iter().map(|part| part.observations).sum(), first.padding.clone());
        let mut concat = |field: fn(&mut Self) -> &mut Vec<Numbers>| {
            let arrays = Vec::from_iter(parts.iter_mut().map(|part| std::mem::take(field(part))));
            (0..arrays[0].len())
                .map(|place| Numbers::concat(&Vec::from_iter(arrays.iter().map(|all| &all[place]))))
                .collect()
        };
        Self {
            observations,
            lengths: concat(|part| &mut part.lengths),
            blocks: concat(|part| &mut part.blocks),
            maps: concat(|part| &mut part.maps),
            columns: concat(|part| &mut part.columns),
            padding,
        }
    }
}
