//! Moves the parameter rows that a round reaches to its task, and the results back.

use adsl_core::kernel::prefetch;
use adsl_core::numbers::small;
use adsl_core::train::{Change, Merge, ReachedRows};
use adsl_planner::kept::spill_by_serde;
use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use super::residency::{Place, Residency};

/// How many rows ahead a shared one is fetched. They rise, but in steps that the hardware cannot guess.
const AHEAD: usize = 32;

/// One for each trained parameter.
#[derive(Serialize, Deserialize)]
pub(super) struct Transfers(Vec<Transfer>);

spill_by_serde!(Transfers);

/// The blocks of one parameter that a round reaches.
#[derive(Serialize, Deserialize)]
struct Transfer {
    #[serde(with = "small::rising")]
    places: Vec<Place>,
    #[serde(with = "small")]
    reach: Vec<u32>,
    width: usize,
    shared_blocks: usize,
}

impl Transfers {
    pub fn new(reached: Vec<ReachedRows>, residency: &Residency) -> Self {
        let transfer = |(ReachedRows { starts, offsets, reach }, all): (_, &Vec<Place>)| {
            let places = Vec::from_iter(starts.into_iter().map(|start| all[start as usize]));
            let shared_blocks = places.iter().filter(|place| place.is_shared()).count();
            Transfer { places, reach, width: offsets.len(), shared_blocks }
        };
        Self(reached.into_iter().zip(&residency.places).map(transfer).collect())
    }

    pub fn shared_rows(&self) -> usize {
        self.0.iter().map(Transfer::shared_rows).sum()
    }

    /// Adds the shared rows that it reaches to some others.
    pub fn mark_shared(&self, rows: &mut FixedBitSet) {
        for Transfer { places, width, .. } in self.0.iter().filter(|transfer| transfer.shared_blocks > 0) {
            let firsts = places.iter().filter(|place| place.is_shared()).map(|place| place.row());
            firsts.flat_map(|first| first..first + width).for_each(|row| rows.insert(row));
        }
    }

    /// A change for each shared row, which [`Self::write`] completes.
    pub fn begin<V: Copy>(&self, shared: &[V]) -> Vec<Change<V>> {
        let mut changes = Vec::with_capacity(self.shared_rows());
        self.0.iter().for_each(|transfer| transfer.begin(shared, &mut changes));
        changes
    }

    /// The rows of each parameter, as a task starts from them. `owned` reads one at its place.
    pub fn read<V: Copy>(&self, mut begun: &[Change<V>], owned: impl Fn(usize) -> V) -> Vec<Vec<V>> {
        self.0.iter().map(|it| it.read(begun.split_off(..it.shared_rows()).unwrap_or_default(), &owned)).collect()
    }

    /// Hands `owned` the place and the result of each owned row, and completes the changes to the others.
    pub fn write<V: Merge>(&self, results: &[Vec<V>], mut begun: &mut [Change<V>], mut owned: impl FnMut(usize, V)) {
        for (transfer, results) in self.0.iter().zip(results) {
            transfer.write(results, begun.split_off_mut(..transfer.shared_rows()).unwrap_or_default(), &mut owned);
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|transfer| size_of_val(&transfer.places[..]) + size_of_val(&transfer.reach[..])).sum()
    }
}

impl Transfer {
    /// Adds a change for each shared row, with the row's start in place of its sum. Those of a large table are far
    /// apart, so they are read only here.
    fn begin<V: Copy>(&self, shared: &[V], changes: &mut Vec<Change<V>>) {
        let change = |row: usize, reach: u32| Change { row: row as u32, reach: reach as f32, sum: shared[row] };
        let blocks = self.places.iter().zip(&self.reach);
        if self.width == 1 && self.shared_blocks == self.places.len() {
            return changes.extend(blocks.enumerate().map(|(at, (place, &reach))| {
                prefetch(std::slice::from_ref(&shared[self.places.get(at + AHEAD).unwrap_or(place).row()]));
                change(place.row(), reach)
            }));
        }
        for (place, &reach) in blocks.filter(|(place, _)| place.is_shared()).take(self.shared_blocks) {
            changes.extend((place.row()..place.row() + self.width).map(|row| change(row, reach)));
        }
    }

    /// With room for a sparse step's spare row.
    fn read<V: Copy>(&self, mut begun: &[Change<V>], owned: impl Fn(usize) -> V) -> Vec<V> {
        let mut rows = Vec::with_capacity(self.places.len() * self.width + 1);
        match (self.width, self.shared_blocks) {
            (_, count) if count == self.places.len() => rows.extend(begun.iter().map(|change| change.sum)),
            (1, 0) => rows.extend(self.places.iter().map(|place| owned(place.row()))),
            (width, _) => self.places.iter().for_each(|place| match place.is_shared() {
                true => rows.extend(begun.split_off(..width).unwrap_or_default().iter().map(|change| change.sum)),
                false => rows.extend((place.row()..place.row() + width).map(&owned)),
            }),
        }
        rows
    }

    fn write<V: Merge>(&self, results: &[V], mut begun: &mut [Change<V>], mut owned: impl FnMut(usize, V)) {
        let end = |changes: &mut [Change<V>], results: &[V]| {
            for (change, &result) in changes.iter_mut().zip(results) {
                *change = Change::of_task(change.row, change.reach, change.sum, result);
            }
        };
        match (self.width, self.shared_blocks) {
            (_, count) if count == self.places.len() => end(begun, results),
            (1, 0) => self.places.iter().zip(results).for_each(|(place, &result)| owned(place.row(), result)),
            (width, _) => {
                for (place, results) in self.places.iter().zip(results.chunks(width.max(1))) {
                    match place.is_shared() {
                        true => end(begun.split_off_mut(..width).unwrap_or_default(), results),
                        false => (place.row()..).zip(results).for_each(|(row, &result)| owned(row, result)),
                    }
                }
            }
        }
    }

    fn shared_rows(&self) -> usize {
        self.shared_blocks * self.width
    }
}
