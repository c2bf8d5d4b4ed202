//! Lays a shard's round out for the device, each batch as one run of words.

use foldhash::HashMap;

use super::records::{self, BLOCKS, COLUMN, EPOCH, Group, NONE, PARAMETER, Parameter, Round, Words};
use super::terms::{Space, Terms};
use crate::ir::{Axis, Input};
use crate::kernel::cuda::{Array, CudaKernel};
use crate::kernel::{LANES, Real, Unsupported};
use crate::settings::Estimator;
use crate::train::batch::TileArrays;
use crate::train::slots::Slots;
use crate::train::tile::find;
use crate::train::transfer::sums_by_block;
use crate::train::{Batch, BlockLayout, Objective, Plan, ShardRound, StagedColumn, block_stride};

/// What the host must remember of the words.
pub(super) struct Layout {
    pub round: Round,
    pub parameters: Vec<Parameter>,
    pub batches: Vec<BatchPlace>,
}

#[derive(Clone, Copy)]
pub(super) struct BatchPlace {
    pub first_word: u32,
    pub record: u32,
    pub tiles: u32,
}

pub(super) fn lay_out<T: Real>(
    kernel: &CudaKernel,
    shard: &ShardRound,
    objective: &Objective,
    plan: &Plan,
) -> Result<(Layout, Vec<u32>), Unsupported> {
    if shard.batches.iter().any(|batch| (0..batch.tiles).any(|tile| batch.tile(tile).long.is_some())) {
        return Err(Unsupported("an observation that is so long that it is taken in segments".to_owned()));
    }
    let mut state = Space { taken: 0 };
    let parameters = Vec::from_iter(shard.layouts.iter().map(|&BlockLayout { lookup, width }| {
        let (rows, is_sparse) = (shard.lookups[lookup].blocks * width, shard.lookups[lookup].is_sparse.into());
        Parameter { first_row: state.reserve(rows + width), rows: rows as u32, width: width as u32, is_sparse }
    }));
    let blocks = shard.lookups.iter().map(|lookup| lookup.blocks + 1).chain(shard.batches.iter().map(|it| it.tiles));
    let mut writer = Writer::<T> {
        kernel,
        shard,
        objective,
        plan,
        parameters,
        slots: Slots::new(shard, false),
        words: Words::default(),
        placed: HashMap::default(),
        ranks: vec![NONE; blocks.max().unwrap_or(0)],
        numbers: Vec::new(),
    };
    objective.inlined.iter().for_each(|inlined| writer.slots.inline(&inlined.gradient.exact));
    writer.words.list(&[Round::default()]);
    let (mut batches, mut terms, mut work) = (Vec::new(), 0, 0);
    for batch in &shard.batches {
        // The epoch comes after the shared values.
        let mut spaces = [0, (kernel.shared + 1).next_multiple_of(LANES)].map(|taken| Space { taken });
        let (first_word, record) = (writer.words.end(), writer.batch(batch, &mut spaces));
        batches.push(BatchPlace { first_word, record: writer.words.list(&[record]), tiles: record.tile_count });
        (terms, work) = (spaces[0].taken.next_multiple_of(2 * LANES).max(terms), spaces[1].taken.max(work));
    }
    let Writer { mut words, parameters, .. } = writer;
    if [words.0.len(), terms + work, 4 * state.taken].into_iter().any(|len| len >= 1 << 31) {
        return Err(Unsupported("a shard whose round has over 2³¹ numbers; raise `shards` or `rounds`".to_owned()));
    }
    let round = Round {
        parameters: words.list(&parameters),
        batch_count: batches.len() as u32,
        tile_count: batches.iter().map(|batch| batch.tiles).sum(),
        state_rows: state.taken as u32,
        terms: terms as u32,
        work: work as u32,
    };
    let record: &[u32] = bytemuck::cast_slice(std::slice::from_ref(&round));
    words.0[..record.len()].copy_from_slice(record);
    Ok((Layout { round, parameters, batches }, words.0))
}

struct Writer<'a, T> {
    kernel: &'a CudaKernel,
    shard: &'a ShardRound,
    objective: &'a Objective,
    plan: &'a Plan,
    parameters: Vec<Parameter>,
    slots: Slots<'a>,
    words: Words,
    /// The start of each array that all tiles share.
    placed: HashMap<Array, u32>,
    /// For [`Terms::into_target`].
    ranks: Vec<u32>,
    /// A column on its way to the words.
    numbers: Vec<T>,
}

impl<T: Real> Writer<'_, T> {
    fn batch(&mut self, batch: &Batch, [term_space, work]: &mut [Space; 2]) -> records::Batch {
        let (kernel, shard, mut tiles, mut groups) = (self.kernel, self.shard, Vec::new(), Vec::new());
        let mut terms = Vec::from_iter(kernel.results.iter().map(|_| Terms::default()));
        self.slots.begin_batch(batch);
        for number in 0..batch.tiles as u32 {
            let tile = batch.tile(number as usize);
            self.slots.begin_tile(batch, &tile);
            let lists = Vec::from_iter((0..shard.lookups.len()).map(|lookup| match self.slots.of_data(lookup) {
                [] => NONE,
                slots => self.words.list(slots),
            }));
            let arrays = Vec::from_iter(kernel.arrays.iter().map(|&it| self.array(it, (batch, &tile), &lists, work)));
            for (result, (terms, array)) in terms.iter_mut().zip(&kernel.results).enumerate() {
                let Some(from) = array.map(|array| arrays[array]) else { continue };
                match result.checked_sub(1).map(|place| shard.layouts[place]) {
                    None => terms.sum_all(from, tile.observations, number, work),
                    Some(it) if shard.lookups[it.lookup].is_uniform => terms.sum_all(from, tile.observations, 0, work),
                    Some(layout) => self.scatter(terms, from, layout, lists[layout.lookup], work),
                }
            }
            let observations = tile.observations as u32;
            groups.extend((0..observations.div_ceil(LANES as u32)).map(|group| Group { tile: number, number: group }));
            let (rows, arrays) = (self.words.list(tile.rows), self.words.list(&arrays));
            tiles.push(records::Tile { observations, rows, arrays });
        }
        let targets = Vec::from_iter(terms.into_iter().enumerate().map(|(result, terms)| {
            let (all, to) =
                (|blocks: usize| 0..blocks as u32, (&mut self.ranks[..], &mut self.words, &mut *term_space));
            match result.checked_sub(1).map(|place| shard.layouts[place]) {
                None => terms.into_target(all(batch.tiles).map(|tile| (tile, 1)), 1, to),
                Some(BlockLayout { lookup, width }) if self.plan.estimator == Estimator::Plain => {
                    let reach = all(shard.lookups[lookup].blocks).map(|block| (block, batch.observations as u32));
                    terms.into_target(reach, width as u32, to)
                }
                Some(BlockLayout { lookup, width }) => {
                    let reached = &self.slots.reached[lookup];
                    terms.into_target(
                        reached.blocks.iter().copied().zip(reached.counts.iter().copied()),
                        width as u32,
                        to,
                    )
                }
            }
        }));
        records::Batch {
            tiles: self.words.list(&tiles),
            tile_count: tiles.len() as u32,
            groups: self.words.list(&groups),
            group_count: groups.len() as u32,
            targets: self.words.list(&targets),
        }
    }

    /// `lists` says where each lookup's slots are.
    fn array(
        &mut self,
        array: Array,
        (batch, tile): (&Batch, &TileArrays),
        lists: &[u32],
        work: &mut Space,
    ) -> records::Array {
        let (shard, axis) = (self.shard, array.axis());
        let rows = if axis == Axis::SCALAR { 1 } else { tile.rows[axis.index()] };
        let plain = records::Array { rows, slots: NONE, width: 1, ..Default::default() };
        let elements = tile.observations.next_multiple_of(LANES) * rows as usize;
        match array {
            Array::Input(Input::Parameter(id), _) => {
                let place = self.objective.trained.partition_point(|trained| trained.id < id);
                let (Parameter { first_row: start, width, .. }, slots) =
                    (self.parameters[place], lists[shard.layouts[place].lookup]);
                records::Array { kind: PARAMETER, rows, start, slots, width, stride: width }
            }
            Array::Input(Input::Data(id), _) => match *find(&shard.columns, id) {
                StagedColumn::Tile(column) => {
                    self.numbers.resize(elements, T::ZERO);
                    batch.numbers(tile.columns[column], None, &mut self.numbers);
                    records::Array { kind: COLUMN, start: self.words.numbers(&self.numbers), ..plain }
                }
                StagedColumn::Blocks { lookup, width, ref values } => {
                    let numbers = || self.words.numbers(&Vec::from_iter(values.iter().map(|&value| T::of(value))));
                    let start = *self.placed.entry(array).or_insert_with(numbers);
                    let [width, stride] = [width, block_stride(width)].map(|len| len as u32);
                    records::Array { kind: BLOCKS, rows, start, slots: lists[lookup], width, stride }
                }
            },
            Array::Input(Input::Epoch, _) => records::Array { kind: EPOCH, start: self.kernel.shared as u32, ..plain },
            Array::Input(input, _) => unreachable!("a round has no {input:?}"),
            Array::Map { coarse, fine } => match shard.tile_maps.iter().position(|&axes| axes == (coarse, fine)) {
                Some(place) => {
                    records::Array { start: self.words.list(self.slots.map(place)), width: LANES as u32, ..plain }
                }
                None => {
                    let list = || self.words.list(find(&shard.shared_maps, (coarse, fine)).as_slice());
                    records::Array { start: *self.placed.entry(array).or_insert_with(list), ..plain }
                }
            },
            Array::Buffer { .. } | Array::Result { .. } => records::Array { start: work.reserve(elements), ..plain },
        }
    }

    /// `list` says where the lookup's slots are.
    fn scatter(&self, terms: &mut Terms, from: records::Array, layout: BlockLayout, list: u32, work: &mut Space) {
        let BlockLayout { lookup, width } = layout;
        let (reached, slots) = (&self.slots.reached[lookup].blocks, self.slots.of_data(lookup));
        if self.slots.is_ragged(lookup) {
            terms.scatter_ragged(from, slots);
        } else if !self.shard.lookups[lookup].is_sparse && sums_by_block(width, reached.len(), slots.len()) {
            reached.iter().for_each(|&block| terms.add_tree(from, slots.len() as u32, list, block, work));
        } else {
            terms.scatter(from, width, slots);
        }
    }
}
