//! Runs a kernel's instructions on a tile.

use std::cell::Cell;

use super::solve::solve;
use super::walk::{Memory, Run, Walk};
use super::{Frame, Instruction, LANES, Lanes, Product, Real, RowMap, SlotChoice, Tile, end_vector, math};
use crate::ir::{Aggregator, Axis};

impl Frame<'_, f64> {
    /// As `run`. Not being generic, it is compiled here once, and not again in each crate that calls it.
    pub fn evaluate(&mut self, tile: &dyn Tile<f64>) {
        self.run(tile);
    }
}

impl<T: Real> Frame<'_, T> {
    pub(crate) fn run(&mut self, tile: &dyn Tile<T>) {
        self.fit(tile);
        let skipped = self.misalignment();
        let vectors = self.memory[skipped..].as_chunks_mut().0;
        let (mut walks, mut routines) = (self.walks.as_slice(), self.routines.as_slice());
        for instruction in &self.kernel.instructions {
            let (steps, slotted) = (instruction.steps().len(), instruction.slotted());
            let parts = steps + slotted.len() + instruction.solver_operands().len();
            let (walks, routines) = (take(&mut walks, parts.max(1)), take(&mut routines, steps));
            if let Instruction::Load { input, .. } = *instruction {
                tile.load(input, &mut vectors[walks[0].extent()]);
                continue;
            }
            let (memory, outers) = (Cell::from_mut(&mut *vectors).as_slice_of_cells(), walks[0].outers());
            match *instruction {
                Instruction::Elementwise(..) => (0..outers).for_each(|group| routines[0](memory, &walks[0], group)),
                Instruction::Scan { axis, direction, .. } => {
                    let (rows, states) = (tile.rows(axis), slotted.iter().zip(&walks[steps..]));
                    for row in (0..rows).map(|step| direction.row(step, rows)) {
                        for (state, walk) in states.clone() {
                            with_slot(memory, walk, (state.choice, axis, row), tile, |slot, [current, _]| {
                                current.set(slot.get());
                            });
                        }
                        routines.iter().zip(walks).for_each(|(routine, walk)| routine(memory, walk, row));
                        for (state, walk) in states.clone() {
                            with_slot(memory, walk, (state.choice, axis, row), tile, |slot, [_, next]| {
                                slot.set(next.get())
                            });
                        }
                    }
                }
                Instruction::Solve { method, body, .. } => solve(method, &mut self.bodies[body], memory, walks, tile),
                _ => self.simd.run(
                    #[inline(always)]
                    || change_axis(instruction, memory, &walks[0], tile),
                ),
            }
        }
    }
}

fn take<'a, T>(items: &mut &'a [T], count: usize) -> &'a [T] {
    items.split_off(..count).unwrap_or_default()
}

/// Gives `copy`, lane by lane, the slot that a row of a scan uses, and the row's state and next value.
#[inline(always)]
fn with_slot<T: Real>(
    memory: &Memory<T>,
    walk: &Walk,
    (choice, axis, row): (SlotChoice, Axis, usize),
    tile: &dyn Tile<T>,
    copy: impl Fn(&Cell<T>, [&Cell<T>; 2]),
) {
    for group in 0..walk.outers() {
        let [slots, current, next, _] = walk.runs(memory, group);
        let (rows, [current, next]) = (current.len(), [current, next].map(|run| run.at(row).as_array_of_cells()));
        let copy =
            |slot: usize, lane: usize| copy(&slots.at(slot).as_array_of_cells()[lane], [&current[lane], &next[lane]]);
        match choice {
            SlotChoice::Period(period) => (0..LANES).for_each(|lane| copy(row % period as usize, lane)),
            SlotChoice::Referred(coarse) => match tile.map(coarse, axis) {
                RowMap::Shared(map) => (0..LANES).for_each(|lane| copy(map[row] as usize, lane)),
                RowMap::PerLane(map) => (0..LANES).for_each(|lane| copy(map[group * rows + row][lane] as usize, lane)),
            },
        }
    }
}

#[inline(always)]
fn change_axis<T: Real>(instruction: &Instruction, memory: &Memory<T>, walk: &Walk, tile: &dyn Tile<T>) {
    let map = match *instruction {
        Instruction::Broadcast { coarse, fine, .. } | Instruction::Aggregate { coarse, fine, .. }
            if coarse != Axis::SCALAR =>
        {
            Some(tile.map(coarse, fine))
        }
        _ => None,
    };
    for group in 0..walk.outers() {
        let [to, a, b, _] = walk.runs(memory, group);
        match (instruction, map) {
            (Instruction::Broadcast { .. }, Some(map)) => broadcast(to, a, map, group),
            (Instruction::Aggregate { aggregator, .. }, _) => match aggregator {
                Aggregator::Sum => aggregate(to, a, map, group, T::ZERO, |a, b| a + b),
                Aggregator::Max => aggregate(to, a, map, group, T::of(aggregator.identity()), math::max),
            },
            (Instruction::Dot { product, .. }, _) => to.at(0).set(match product {
                Product::Mul => reduce([a, b], T::ZERO, |a, b| a * b, |a, b| a + b),
                Product::Scale => reduce([a, b], T::ZERO, math::scale, |a, b| a + b),
            }),
            _ => {
                for row in 0..to.len() {
                    to.at(row).set([T::of(row as f64); LANES]);
                    end_vector();
                }
            }
        }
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
        end_vector();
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

/// Combines `term(a, b)` over all rows.
#[inline(always)]
fn reduce<T: Real>(
    [a, b]: [Run<T>; 2],
    identity: T,
    term: impl Fn(T, T) -> T + Copy,
    combine: impl Fn(T, T) -> T + Copy,
) -> Lanes<T> {
    let mut total = [identity; LANES];
    for row in 0..a.len() {
        total = math::zip(total, math::zip(a.at(row).get(), b.at(row).get(), term), combine);
    }
    total
}
