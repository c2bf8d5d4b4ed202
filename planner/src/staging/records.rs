//! Observations on their way from a partition to their shard: all that the loss reads of them, and no keys.

use adsl_core::ir::Axis;
use adsl_core::kernel::{LANES, prefetch};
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
    /// Those at each of some rising `lists` of places among a piece's `observations`.
    pub fn route(layout: &ShardLayout, piece: &Piece, observations: &[u32], lists: &[&[u32]]) -> Vec<Self> {
        let (mut parts, mut lists, mut first) = (vec![Self::default(); lists.len()], lists.to_vec(), 0);
        let (totals, mut places) = (Vec::from_iter(lists.iter().map(|list| list.len())), Vec::new());
        Self::in_turn(layout, piece, observations, |records| {
            let (extents, end) = (Extents::new(layout, &records.lengths), first + records.observations as u32);
            for ((part, list), &total) in parts.iter_mut().zip(&mut lists).zip(&totals) {
                places.clear();
                places.extend(list.iter().take_while(|&&place| place < end).map(|place| place - first));
                *list = &list[places.len()..];
                part.append(layout, (&records, &extents), &places, total);
            }
            first = end;
        });
        parts.iter_mut().flat_map(Self::arrays_mut).for_each(|array| with_numbers!(array, |it| it.shrink_to_fit()));
        parts
    }

    /// Hands `take` the records of some of a piece's observations, a few at a time.
    fn in_turn(layout: &ShardLayout, piece: &Piece, observations: &[u32], take: impl FnMut(Self)) {
        /// So many elements at a time stay in the cache until they are routed.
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
        observations.chunks((ELEMENTS / longest).max(1).next_multiple_of(4 * LANES)).map(record).for_each(take);
    }

    fn arrays(&self) -> impl Iterator<Item = &Numbers> {
        [&self.lengths, &self.blocks, &self.maps, &self.columns].into_iter().flatten()
    }

    fn arrays_mut(&mut self) -> impl Iterator<Item = &mut Numbers> {
        [&mut self.lengths, &mut self.blocks, &mut self.maps, &mut self.columns].into_iter().flatten()
    }

    pub fn bytes(&self) -> usize {
        self.arrays().map(|array| array.bytes().len() + size_of::<Numbers>()).sum()
    }

    /// Adds the records at some `places`, on the way to a `total` of observations.
    fn append(&mut self, layout: &ShardLayout, (from, extents): (&Self, &Extents), places: &[u32], total: usize) {
        if places.is_empty() {
            return;
        }
        if self.observations == 0 {
            let [lengths, blocks, maps, columns] = [&from.lengths, &from.blocks, &from.maps, &from.columns]
                .map(|arrays| arrays.iter().map(|array| array.kind().zeros(0)).collect());
            *self = Self { observations: 0, lengths, blocks, maps, columns, padding: from.padding.clone() };
        }
        let to_come = total - self.observations;
        self.observations += places.len();
        for ((to, from), &axis) in self.arrays_mut().zip(from.arrays()).zip(&layout.record_axes) {
            if to.kind() < from.kind() {
                *to = to.widened(from.kind());
            }
            // Only what is selected is widened, as each of many parts comes here.
            let widened = (from.kind() < to.kind()).then(|| {
                with_numbers!(from, |from| Number::wrap(extents.select(axis, from, places))).widened(to.kind())
            });
            with_numbers!(to, |to| match &widened {
                Some(widened) => to.extend_from_slice(bytemuck::cast_slice(widened.bytes())),
                None => extents.append(axis, bytemuck::cast_slice(from.bytes()), places, to_come, to),
            });
        }
    }

    /// In the order of `places`. One array at a time is small enough for the cache.
    pub fn select(mut self, layout: &ShardLayout, places: &[u32]) -> Self {
        let extents = Extents::new(layout, &self.lengths);
        for (array, &axis) in self.arrays_mut().zip(&layout.record_axes) {
            *array = with_numbers!(&*array, |array| {
                // In order, memory delivers it many times faster.
                prefetch(array);
                Number::wrap(extents.select(axis, array, places))
            });
        }
        Self { observations: places.len(), ..self }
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
