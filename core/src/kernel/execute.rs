//! Runs a kernel's instructions on a tile.

use std::cell::Cell;

use super::frame::{Place, Run};
use super::{Elementwise, Frame, Instruction, LANES, Lanes, Product, Real, Register, RowMap, Tile, elementwise, math};
use crate::ir::{Aggregator, Axis, Direction};

impl<T: Real> Frame<'_, T> {
    pub fn run(&mut self, tile: &dyn Tile<T>) {
        self.fit(tile);
        self.simd.run(
            #[inline(always)]
            || {
                for instruction in &self.kernel.instructions {
                    self.execute(instruction, tile);
                }
            },
        );
    }

    #[inline(always)]
    fn execute(&mut self, instruction: &Instruction, tile: &dyn Tile<T>) {
        if let Instruction::Load { to, input } = *instruction {
            let extent = self.extent(to);
            return tile.load(input, &mut self.vectors()[extent]);
        }
        let places = std::mem::take(&mut self.places);
        let memory = Cell::from_mut(self.vectors()).as_slice_of_cells();
        Machine { memory, places: &places, groups: tile.groups() }.execute(instruction, tile);
        self.places = places;
    }
}

struct Machine<'a, T> {
    memory: &'a [Cell<Lanes<T>>],
    places: &'a [Place],
    groups: usize,
}

impl<'a, T: Real> Machine<'a, T> {
    #[inline(always)]
    fn execute(&self, instruction: &Instruction, tile: &dyn Tile<T>) {
        match *instruction {
            Instruction::Load { .. } => {}
            Instruction::Position { to } => {
                for group in 0..self.groups {
                    let to = self.rows(to, group, self.places[to].group_stride);
                    (0..to.len()).for_each(|row| to.at(row).set([T::of(row as f64); LANES]));
                }
            }
            Instruction::Elementwise(Axis::SCALAR, ref step) => {
                self.scan(1, Direction::Ascending, std::slice::from_ref(step))
            }
            Instruction::Elementwise(axis, Elementwise { function, to, from: [a, b, c] }) => {
                let rows = tile.rows(axis);
                for group in 0..self.groups {
                    let from = [self.rows(a, group, rows), self.rows(b, group, rows), self.rows(c, group, rows)];
                    elementwise::apply(function, self.rows(to, group, rows), from);
                }
            }
            Instruction::Scan { axis, direction, ref body } => self.scan(tile.rows(axis), direction, body),
            Instruction::Broadcast { to, from, coarse, fine } => {
                let (map, coarse, fine) = (tile.map(coarse, fine), tile.rows(coarse), tile.rows(fine));
                for group in 0..self.groups {
                    broadcast(self.rows(to, group, fine), self.rows(from, group, coarse), map, group);
                }
            }
            Instruction::Aggregate { to, from, coarse, fine, aggregator } => {
                let map = (coarse != Axis::SCALAR).then(|| tile.map(coarse, fine));
                let (coarse, fine, identity) = (tile.rows(coarse), tile.rows(fine), T::of(aggregator.identity()));
                for group in 0..self.groups {
                    let (to, from) = (self.rows(to, group, coarse), self.rows(from, group, fine));
                    match aggregator {
                        Aggregator::Sum => aggregate(to, from, map, group, identity, |a, b| a + b),
                        Aggregator::Max => aggregate(to, from, map, group, identity, math::max),
                    }
                }
            }
            Instruction::Dot { to, from: [a, b], axis, product } => {
                let rows = tile.rows(axis);
                for group in 0..self.groups {
                    let factors = [self.rows(a, group, rows), self.rows(b, group, rows)];
                    self.rows(to, group, 1).at(0).set(match product {
                        Product::Mul => reduce(factors, T::ZERO, |a, b| a * b, |a, b| a + b),
                        Product::Scale => reduce(factors, T::ZERO, math::scale, |a, b| a + b),
                    });
                }
            }
        }
    }

    #[inline(always)]
    fn scan(&self, rows: usize, direction: Direction, body: &[Elementwise]) {
        for step in 0..rows {
            let row = direction.row(step, rows);
            for &Elementwise { function, to, from: [a, b, c] } in body {
                let from = [self.across(a, row), self.across(b, row), self.across(c, row)];
                elementwise::apply(function, self.across(to, row), from);
            }
        }
    }

    /// The rows of one group.
    #[inline(always)]
    fn rows(&self, register: Register, group: usize, rows: usize) -> Run<'a, T> {
        let place = self.places[register];
        Run::new(self.memory, place.start + group * place.group_stride, place.row_stride, rows)
    }

    /// One row of every group.
    #[inline(always)]
    fn across(&self, register: Register, row: usize) -> Run<'a, T> {
        let place = self.places[register];
        Run::new(self.memory, place.start + row * place.row_stride, place.group_stride, self.groups)
    }
}

#[inline(always)]
fn broadcast<T: Real>(to: Run<T>, from: Run<T>, map: RowMap, group: usize) {
    match map {
        RowMap::Shared(map) => {
            for (row, &source) in map[..to.len()].iter().enumerate() {
                to.at(row).set(from.at(source as usize).get());
            }
        }
        RowMap::PerLane(map) => {
            for (row, sources) in map[group * to.len()..][..to.len()].iter().enumerate() {
                to.at(row)
                    .set(std::array::from_fn(|lane| from.at(sources[lane] as usize).as_array_of_cells()[lane].get()));
            }
        }
    }
}

#[inline(always)]
fn aggregate<T: Real>(
    to: Run<T>,
    from: Run<T>,
    map: Option<RowMap>,
    group: usize,
    identity: T,
    combine: impl Fn(T, T) -> T + Copy,
) {
    let Some(map) = map else { return to.at(0).set(reduce([from, from], identity, |a, _| a, combine)) };
    for row in 0..to.len() {
        to.at(row).set([identity; LANES]);
    }
    match map {
        RowMap::Shared(map) => {
            for (row, &target) in map[..from.len()].iter().enumerate() {
                let total = to.at(target as usize);
                total.set(math::zip(total.get(), from.at(row).get(), combine));
            }
        }
        RowMap::PerLane(map) => {
            for (row, targets) in map[group * from.len()..][..from.len()].iter().enumerate() {
                for (lane, (&target, term)) in targets.iter().zip(from.at(row).get()).enumerate() {
                    let total = &to.at(target as usize).as_array_of_cells()[lane];
                    total.set(combine(total.get(), term));
                }
            }
        }
    }
}

/// Combines `term(a, b)` over all rows. Even and odd rows have a total each, to hide the latency of an addition.
#[inline(always)]
fn reduce<T: Real>(
    [a, b]: [Run<T>; 2],
    identity: T,
    term: impl Fn(T, T) -> T + Copy,
    combine: impl Fn(T, T) -> T + Copy,
) -> Lanes<T> {
    let (mut even, mut odd) = ([identity; LANES], [identity; LANES]);
    for row in 0..a.len() {
        (even, odd) = (odd, math::zip(even, math::zip(a.at(row).get(), b.at(row).get(), term), combine));
    }
    math::zip(even, odd, combine)
}
