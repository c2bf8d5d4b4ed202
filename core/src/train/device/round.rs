//! Lays a shard's round out for the device, with a list of terms for each row that a batch reaches.

use std::ops::Range;

use bytemuck::Pod;
use foldhash::HashMap;

use super::program::DeviceProgram;
use super::records::{self, BLOCKS, EPOCH, Group, NONE, PARAMETER, Parameter, Sum, Target, Tree};
use crate::ir::{Axis, Input};
use crate::kernel::cuda::Array;
use crate::kernel::math::are_finite;
use crate::kernel::{LANES, Real, Unsupported};
use crate::settings::Estimator;
use crate::train::batch::TileArrays;
use crate::train::slots::Slots;
use crate::train::tile::find;
use crate::train::transfer::sums_by_block;
use crate::train::{Batch, BlockLayout, Delta, Objective, Plan, Row, ShardRound, StagedColumn, block_stride};

/// What the host must remember of a round that is on the device.
pub struct DeviceRound {
    /// How many numbers the work space must have.
    pub work: usize,
    /// For each parameter, its rows in the state.
    rows: Vec<Range<usize>>,
    state_rows: usize,
    /// For each batch, the numbers of its tiles.
    tiles: Vec<Range<usize>>,
}

impl DeviceRound {
    /// Also gives the kernel's `words` and `columns`.
    pub fn new(
        program: &DeviceProgram,
        shard: &ShardRound,
        objective: &Objective,
        plan: &Plan,
    ) -> Result<(Self, Vec<u32>, Vec<u64>), Unsupported> {
        let (mut rows, mut state_rows, mut parameters) = (Vec::new(), 0, Vec::new());
        for &BlockLayout { lookup, width } in &shard.layouts {
            let (own, is_sparse) = (shard.lookups[lookup].blocks * width, shard.lookups[lookup].is_sparse.into());
            parameters.push(Parameter {
                first_row: state_rows as u32,
                rows: own as u32,
                width: width as u32,
                is_sparse,
            });
            rows.push(state_rows..state_rows + own);
            state_rows += own + width;
        }
        let (words, columns, placed) = (vec![0; 2], vec![0], HashMap::default());
        let mut writer = Writer { program, shard, objective, plan, parameters, words, columns, placed, work: 0 };
        let (mut slots, mut tiles, mut batches, mut work) =
            (Slots::new(shard, false), Vec::<Range<usize>>::new(), Vec::new(), 0);
        objective.inlined.iter().for_each(|inlined| slots.inline(&inlined.gradient.exact));
        for batch in &shard.batches {
            if (0..batch.tiles).any(|tile| batch.tile(tile).long.is_some()) {
                return Err(Unsupported("an observation that is so long that it is taken in segments".to_owned()));
            }
            let first_tile = tiles.last().map_or(0, |last| last.end);
            writer.work = program.kernel.shared + 2 * state_rows;
            batches.push(writer.batch(batch, first_tile, &mut slots));
            tiles.push(first_tile..first_tile + batch.tiles);
            work = writer.work.max(work);
        }
        let round =
            records::Round { parameters: writer.list(&writer.parameters.clone()), batches: writer.list(&batches) };
        let Writer { mut words, columns, .. } = writer;
        words[..2].copy_from_slice(bytemuck::cast_slice(&[round]));
        if [words.len(), columns.len(), work].into_iter().any(|len| len >= 1 << 31) {
            return Err(Unsupported("a shard whose round has over 2³¹ numbers; raise `shards` or `rounds`".to_owned()));
        }
        Ok((Self { work, rows, state_rows, tiles }, words, columns))
    }

    /// How many numbers the kernel's `report` must have.
    pub fn report_len(&self) -> usize {
        1 + self.tiles.last().map_or(0, |last| last.end)
    }

    /// The kernel's `state`, from each parameter's rows.
    pub fn state<T: Real>(&self, start: &[Vec<Row<T>>]) -> Vec<Row<T>> {
        let mut state = vec![[T::ZERO; 4]; self.state_rows.max(1)];
        self.rows.iter().zip(start).for_each(|(rows, start)| state[rows.clone()].copy_from_slice(start));
        state
    }

    /// `None` if a number is not finite, or the kernel met one that only the CPU can take.
    pub fn delta<T: Real>(&self, order: &[u32], state: &[Row<T>], report: &[f64]) -> Option<Delta<Row<T>>> {
        let losses = order.iter().flat_map(|&batch| &report[1..][self.tiles[batch as usize].clone()]);
        let loss = losses.fold(0.0, |sum, loss| sum + loss);
        let rows = || self.rows.iter().map(|rows| state[rows.clone()].to_vec()).collect();
        (report[0] == 0.0 && loss.is_finite() && are_finite(state.as_flattened())).then(|| Delta { loss, rows: rows() })
    }
}

struct Writer<'a> {
    program: &'a DeviceProgram,
    shard: &'a ShardRound,
    objective: &'a Objective,
    plan: &'a Plan,
    parameters: Vec<Parameter>,
    words: Vec<u32>,
    columns: Vec<u64>,
    /// The start of each array that all tiles share.
    placed: HashMap<Array, u32>,
    /// How much of the work space the current batch takes.
    work: usize,
}

/// Those of one result in one batch.
#[derive(Default)]
struct Terms {
    trees: Vec<Tree>,
    /// Each with its block, in the order in which they are added.
    places: Vec<(u32, u32)>,
}

impl Writer<'_> {
    fn list<R: Pod>(&mut self, records: &[R]) -> u32 {
        let start = self.words.len();
        self.words.extend_from_slice(bytemuck::cast_slice(records));
        start as u32
    }

    fn column(&mut self, bytes: &[u8]) -> u32 {
        let start = self.columns.len();
        self.columns.resize(start + bytes.len().div_ceil(size_of::<u64>()), 0);
        bytemuck::cast_slice_mut(&mut self.columns[start..])[..bytes.len()].copy_from_slice(bytes);
        start as u32
    }

    fn reserve(&mut self, vectors: usize) -> u32 {
        self.work += vectors * LANES;
        (self.work - vectors * LANES) as u32
    }

    fn batch(&mut self, batch: &Batch, first_tile: usize, slots: &mut Slots) -> records::Batch {
        let (program, shard, mut tiles, mut groups) = (self.program, self.shard, Vec::new(), Vec::new());
        let mut terms = Vec::from_iter(program.kernel.results.iter().map(|_| Terms::default()));
        slots.begin_batch(batch);
        for tile in 0..batch.tiles {
            let own = batch.tile(tile);
            slots.begin_tile(batch, &own);
            let lists = Vec::from_iter((0..shard.lookups.len()).map(|lookup| match slots.of_data(lookup) {
                [] => NONE,
                slots => self.list(slots),
            }));
            let arrays = Vec::from_iter(
                program.kernel.arrays.iter().map(|&array| self.array(array, (batch, &own, slots), &lists)),
            );
            for (result, array) in
                program.kernel.results.iter().enumerate().filter_map(|(at, it)| Some((at, arrays[(*it)?])))
            {
                match result.checked_sub(1).map(|place| shard.layouts[place]) {
                    None => self.sum_all(&mut terms[0], array, own.observations, (first_tile + tile) as u32),
                    Some(it) if shard.lookups[it.lookup].is_uniform => {
                        self.sum_all(&mut terms[result], array, own.observations, 0)
                    }
                    Some(layout) => self.scatter(&mut terms[result], array, layout, (slots, lists[layout.lookup])),
                }
            }
            let observations = own.observations as u32;
            groups.extend((0..observations.div_ceil(LANES as u32)).map(|number| Group { tile: tile as u32, number }));
            tiles.push(records::Tile { observations, rows: self.list(own.rows), arrays: self.list(&arrays) });
        }
        let reach = |result: usize| match result.checked_sub(1).map(|place| shard.layouts[place].lookup) {
            None => Vec::from_iter((first_tile..first_tile + batch.tiles).map(|tile| (tile as u32, 1))),
            Some(lookup) if self.plan.estimator == Estimator::Plain => {
                Vec::from_iter((0..shard.lookups[lookup].blocks as u32).map(|block| (block, batch.observations as u32)))
            }
            Some(lookup) => {
                slots.reached[lookup].blocks.iter().copied().zip(slots.reached[lookup].counts.iter().copied()).collect()
            }
        };
        let reach = Vec::from_iter((0..terms.len()).map(reach));
        let targets = Vec::from_iter(terms.into_iter().zip(reach).map(|(terms, reach)| self.target(terms, reach)));
        let [tile_count, group_count] = [tiles.len(), groups.len()].map(|len| len as u32);
        records::Batch {
            tiles: self.list(&tiles),
            tile_count,
            groups: self.list(&groups),
            group_count,
            targets: self.list(&targets),
        }
    }

    /// `slots` has the list of each lookup.
    fn array(
        &mut self,
        array: Array,
        (batch, tile, unpacked): (&Batch, &TileArrays, &Slots),
        slots: &[u32],
    ) -> records::Array {
        let (Array::Input(_, axis)
        | Array::Map { fine: axis, .. }
        | Array::Buffer { axis, .. }
        | Array::Result { axis, .. }) = array;
        let (shard, rows) = (self.shard, if axis == Axis::SCALAR { 1 } else { tile.rows[axis.index()] });
        let mut record = records::Array { rows, slots: NONE, width: 1, ..Default::default() };
        let known = self.placed.get(&array).copied();
        match array {
            Array::Input(Input::Parameter(id), _) => {
                let place = self.objective.trained.partition_point(|trained| trained.id < id);
                let (Parameter { first_row: start, width, .. }, slots) =
                    (self.parameters[place], slots[shard.layouts[place].lookup]);
                record = records::Array { kind: PARAMETER, rows, start, slots, width, stride: width };
            }
            Array::Input(Input::Data(id), _) => match find(&shard.columns, id) {
                StagedColumn::Tile(column) => {
                    let (kind, bytes) = batch.raw(tile.columns[*column]);
                    (record.kind, record.start) = (kind as u32, self.column(bytes));
                }
                &StagedColumn::Blocks { lookup, width, ref values } => {
                    let start = known.unwrap_or_else(|| self.column(bytemuck::cast_slice(values)));
                    self.placed.insert(array, start);
                    let [width, stride] = [width, block_stride(width)].map(|len| len as u32);
                    record = records::Array { kind: BLOCKS, rows, start, slots: slots[lookup], width, stride };
                }
            },
            Array::Input(Input::Epoch, _) => record.kind = EPOCH,
            Array::Input(input, _) => unreachable!("a round has no {input:?}"),
            Array::Map { coarse, fine } => match shard.tile_maps.iter().position(|&axes| axes == (coarse, fine)) {
                Some(place) => (record.start, record.width) = (self.list(unpacked.map(place)), LANES as u32),
                None => {
                    record.start =
                        known.unwrap_or_else(|| self.list(find(&shard.shared_maps, (coarse, fine)).as_slice()));
                    self.placed.insert(array, record.start);
                }
            },
            Array::Buffer { .. } | Array::Result { .. } => {
                record.start = self.reserve(tile.observations.div_ceil(LANES) * rows as usize)
            }
        }
        record
    }

    /// As `scatter_uniform` does.
    fn sum_all(&mut self, terms: &mut Terms, array: records::Array, observations: usize, block: u32) {
        let (vectors, to) = ((observations / LANES) as u32, self.reserve(array.rows as usize));
        terms.trees.push(Tree { from: array.start, vectors, slots: NONE, block, to });
        let rest =
            (0..(observations % LANES) as u32).map(|lane| array.start + vectors * array.rows * LANES as u32 + lane);
        terms.places.extend([to].into_iter().chain(rest).map(|place| (block, place)));
    }

    /// As `scatter` and `scatter_ragged` do. `list` is where the slots are among the words.
    fn scatter(
        &mut self,
        terms: &mut Terms,
        records::Array { start: from, rows, .. }: records::Array,
        BlockLayout { lookup, width }: BlockLayout,
        (slots, list): (&Slots, u32),
    ) {
        let (is_sparse, is_ragged) = (self.shard.lookups[lookup].is_sparse, slots.is_ragged(lookup));
        let (reached, slots) = (&slots.reached[lookup].blocks, slots.of_data(lookup));
        if !is_sparse && !is_ragged && sums_by_block(width, reached.len(), slots.len()) {
            for &block in reached {
                let to = self.reserve(1);
                terms.trees.push(Tree { from, vectors: slots.len() as u32, slots: list, block, to });
                terms.places.push((block, to));
            }
            return;
        }
        let place = |element: usize| from + (element / LANES * width * LANES + element % LANES) as u32;
        let mut elements = Vec::from_iter(0..slots.len() * LANES);
        if is_ragged {
            elements.sort_by_key(|element| (element / LANES / rows as usize, element % LANES));
        }
        terms.places.extend(elements.into_iter().map(|element| (slots.as_flattened()[element], place(element))));
    }

    /// `reach` has the blocks that are summed, each with what its sum is divided by.
    fn target(&mut self, Terms { trees, mut places }: Terms, reach: Vec<(u32, u32)>) -> Target {
        places.sort_by_key(|&(block, _)| block);
        let sum = |(block, reach): (u32, u32)| {
            let [start, end] = [block, block + 1].map(|edge| places.partition_point(|&(own, _)| own < edge));
            let terms = self.words.len() as u32;
            self.words.extend(places[start..end].iter().map(|&(_, place)| place));
            Sum { block, reach, terms, term_count: (end - start) as u32 }
        };
        let sums = Vec::from_iter(reach.into_iter().map(sum));
        Target {
            trees: self.list(&trees),
            tree_count: trees.len() as u32,
            sums: self.list(&sums),
            sum_count: sums.len() as u32,
        }
    }
}
