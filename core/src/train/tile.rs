//! Shows a kernel one tile of a shard.

use rand::{RngCore, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::batch::TileArrays;
use super::local::LocalParameters;
use super::slots::Slots;
use super::transfer::gather;
use super::{Batch, Objective, ShardRound, StagedColumn};
use crate::ir::{Axis, Input};
use crate::kernel::{DenseTile, LANES, Lanes, Real, RowMap, Simd, Stored, Tile};

pub(super) struct ShardTile<'a, T> {
    pub simd: Simd,
    pub shard: &'a ShardRound,
    pub batch: &'a Batch,
    pub arrays: TileArrays<'a>,
    pub slots: &'a Slots<'a>,
    pub objective: &'a Objective,
    pub local: &'a [LocalParameters<T>],
    /// Empty if tangents are random signs.
    pub directions: &'a [LocalParameters<T>],
    /// The tile's first observation, as a place among the shard's.
    pub first: usize,
    pub epoch: u64,
    pub gates: &'a [f64],
    /// Whether no step comes between its task's tiles.
    pub is_still: bool,
}

impl<T: Real> Tile<T> for ShardTile<'_, T> {
    fn groups(&self) -> usize {
        self.arrays.observations.div_ceil(LANES)
    }

    fn rows(&self, axis: Axis) -> usize {
        self.arrays.rows[axis.index()] as usize
    }

    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_> {
        match self.shard.tile_maps.iter().position(|&axes| axes == (coarse, fine)) {
            Some(place) => RowMap::PerLane(self.slots.map(place)),
            None => RowMap::Shared(find(&self.shard.shared_maps, (coarse, fine)).as_slice()),
        }
    }

    #[inline(always)]
    fn stored(&self, input: Input) -> Option<Stored<'_>> {
        let Input::Data(id) = input else { return None };
        let StagedColumn::Tile(column) = *find(&self.shard.columns, id) else { return None };
        self.batch.stored(self.arrays.columns[column])
    }

    #[inline(always)]
    fn is_unchanged(&self, input: Input) -> bool {
        let is_uniform =
            |id| self.shard.lookups[self.shard.layouts[self.objective.trained_place(id)].lookup].is_uniform;
        match input {
            Input::Parameter(id) => self.is_still && is_uniform(id),
            Input::Tangent(id) => self.is_still && !self.directions.is_empty() && is_uniform(id),
            _ => false,
        }
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        self.simd.run(
            #[inline(always)]
            || match input {
                Input::Tangent(id) if self.directions.is_empty() => {
                    let observation = u64::from(self.shard.shard) << 32 | self.first as u64;
                    let draw =
                        self.gates.first().map_or(0, |gate| SplitMix64::seed_from_u64(gate.to_bits()).next_u64());
                    random_signs(observation.rotate_left(16) ^ id.index() as u64 ^ draw, into)
                }
                Input::Parameter(id) | Input::Tangent(id) => {
                    let place = self.objective.trained_place(id);
                    let local = if input == Input::Parameter(id) { self.local } else { self.directions };
                    local[place].gather(self.simd, self.slots.of_parameters(self.shard.layouts[place].lookup), into);
                }
                Input::Data(id) => match find(&self.shard.columns, id) {
                    StagedColumn::Tile(column) => {
                        let entries = self.shard.dictionaries.get(*column);
                        self.batch.numbers(self.arrays.columns[*column], entries, into.as_flattened_mut())
                    }
                    StagedColumn::Blocks { lookup, width, values } => {
                        gather(self.simd, values, *width, self.slots.of_data(*lookup), into)
                    }
                },
                Input::Argument(_) => unreachable!("only a solver's body has arguments"),
                Input::Epoch => into.fill([T::of(self.epoch as f64); LANES]),
                Input::Gate(gate) => into.fill([T::of(self.gates[gate as usize]); LANES]),
            },
        );
    }
}

impl<T: Real> DenseTile<T> for ShardTile<'_, T> {
    fn observations(&self) -> usize {
        self.arrays.observations
    }

    fn load_uniform(&self, input: Input, into: &mut [T]) {
        match input {
            Input::Parameter(id) | Input::Tangent(id) => {
                let local = if input == Input::Parameter(id) { self.local } else { self.directions };
                into.copy_from_slice(local[self.objective.trained_place(id)].first_block());
            }
            Input::Data(id) if let StagedColumn::Blocks { values, .. } = find(&self.shard.columns, id) => {
                into.iter_mut().zip(values).for_each(|(to, &value)| *to = T::of(value));
            }
            Input::Epoch => into.fill(T::of(self.epoch as f64)),
            Input::Gate(gate) => into.fill(T::of(self.gates[gate as usize])),
            _ => unreachable!("{input:?} differs by observation"),
        }
    }
}

pub(super) fn find<K: PartialEq, V>(pairs: &[(K, V)], key: K) -> &V {
    &pairs.iter().find(|(known, _)| *known == key).expect("the shard was staged for this kernel").1
}

fn random_signs<T: Real>(seed: u64, into: &mut [Lanes<T>]) {
    let mut random = SplitMix64::seed_from_u64(seed);
    for signs in into {
        let bits = random.next_u32();
        *signs = std::array::from_fn(|lane| if bits >> lane & 1 == 0 { T::ONE } else { -T::ONE });
    }
}
