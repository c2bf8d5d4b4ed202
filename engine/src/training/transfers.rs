//! Moves the parameter rows that a round reaches to its task, and the results back.

use adsl_core::raw;
use adsl_core::train::{ReachedRows, Visit};
use adsl_planner::kept::spill_by_serde;
use serde::{Deserialize, Serialize};

use super::residency::{Place, Residency};

/// One for each trained parameter.
#[derive(Serialize, Deserialize)]
pub(super) struct Transfers(pub Vec<Transfer>);

spill_by_serde!(Transfers);

/// The blocks of one parameter that a round reaches.
#[derive(Serialize, Deserialize)]
pub(super) struct Transfer {
    #[serde(with = "raw")]
    places: Vec<Place>,
    #[serde(with = "raw")]
    reach: Vec<f32>,
    width: usize,
    shared_blocks: usize,
}

impl Transfers {
    pub fn new(reached: Vec<ReachedRows>, residency: &Residency) -> Self {
        let transfer = |(ReachedRows { starts, offsets, reach }, all): (_, &Vec<Place>)| {
            let places = Vec::from_iter(starts.into_iter().map(|start| all[start as usize]));
            let shared_blocks = places.iter().filter(|place| place.is_shared()).count();
            let reach = reach.into_iter().map(|reach| reach as f32).collect();
            Transfer { places, reach, width: offsets.len(), shared_blocks }
        };
        Self(reached.into_iter().zip(&residency.places).map(transfer).collect())
    }

    pub fn shared_rows(&self) -> usize {
        self.0.iter().map(|transfer| transfer.shared_blocks * transfer.width).sum()
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|transfer| size_of_val(&transfer.places[..]) + size_of_val(&transfer.reach[..])).sum()
    }
}

impl Transfer {
    /// The rows, with room for a sparse step's spare one. `owned` reads one at its place.
    pub fn read<V: Copy>(&self, shared: &[V], owned: impl Fn(usize) -> V) -> Vec<V> {
        let (places, mut rows) = (self.places.iter(), Vec::with_capacity(self.places.len() * self.width + 1));
        let read = |place: Place| if place.is_shared() { shared[place.row()] } else { owned(place.row()) };
        match self.width {
            1 if self.shared_blocks == places.len() => rows.extend(places.map(|place| shared[place.row()])),
            1 => rows.extend(places.copied().map(read)),
            width => places.for_each(|place| rows.extend((0..width as u32).map(|offset| read(place.after(offset))))),
        }
        rows
    }

    /// Hands `owned` the place and the result of each owned row, and returns the others.
    pub fn write<V: Copy + Default>(&self, mut results: Vec<V>, mut owned: impl FnMut(usize, V)) -> Visit<V> {
        let (width, len) = (self.width, self.shared_blocks * self.width);
        if width == 1 && len == results.len() {
            let rows = self.places.iter().map(|place| place.row() as u32).collect();
            return Visit { rows, reach: self.reach.clone(), results };
        }
        let blocks = self.places.iter().zip(&self.reach);
        if width == 1 && len == 0 {
            blocks.zip(results).for_each(|((place, _), result)| owned(place.row(), result));
            return Visit::default();
        }
        let (mut rows, mut all_reach) = (Vec::with_capacity(len), Vec::with_capacity(len));
        for (block, (place, &reach)) in blocks.enumerate() {
            for (row, at) in (place.row()..).zip(block * width..(block + 1) * width) {
                if place.is_shared() {
                    results[rows.len()] = results[at];
                    rows.push(row as u32);
                    all_reach.push(reach);
                } else {
                    owned(row, results[at]);
                }
            }
        }
        results.truncate(len);
        // What waits for a merge is budgeted by its shared rows.
        results.shrink_to(2 * len);
        Visit { rows, reach: all_reach, results }
    }
}
