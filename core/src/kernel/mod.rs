//! Runs Adsl programs on many observations at once. This is the only module with `unsafe` code.
//!
//! A kernel is a short list of precompiled vector operations over registers that are small enough to stay in cache.
//! Training on x86-64 goes further, and runs machine code that `native` generates from the same graph.
//! Lanes always run across observations, so sums and scans need no shuffles and keep their order.
//!
//! The bits do not depend on the CPU: there are always [`LANES`] logical lanes, a multiplication is never fused with
//! an addition, and the elementary functions are our own polynomials or the portable `libm`.

#![allow(unsafe_code)]

mod backend;
mod compile;
pub(crate) mod cuda;
mod dense;
mod elementwise;
mod execute;
mod frame;
mod hints;
mod indexed;
mod instruction;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports, reason = "some parts serve only `native`"))]
pub(crate) mod loops;
pub(crate) mod math;
#[cfg(target_arch = "x86_64")]
mod native;
mod real;
mod segmented;
mod simd;
mod solve;
mod stages;
#[cfg(test)]
mod tests;
mod tile;
mod walk;
pub(crate) mod wide;

use std::sync::OnceLock;

pub(crate) use backend::Backend;
pub use cuda::Unsupported;
pub(crate) use dense::{Dense, DenseFrame};
pub use frame::Frame;
pub(crate) use hints::end_vector;
pub(crate) use indexed::{add_at, read_at};
use instruction::{
    Elementwise, Function, Instruction, Product, Register, SlotChoice, SlottedState, Storage, three_operands,
};
pub use real::Real;
pub use segmented::{LongTile, SegmentedFrame, Segments};
pub use simd::{Simd, prefetch};
pub(crate) use tile::{DenseTile, SQUARE};
pub use tile::{Format, LANES, Lanes, RowMap, Stored, Tile};

use crate::ir::{Axis, Binary, CutState, Graph, Input, Node};

/// In vectors: 32 KiB of `f32`, the smallest L1 cache in use. A constant, as tiles decide the order of sums.
const CACHE: usize = 512;
/// Enough to share what a tile costs by itself, and to hide the wait for one group's last row.
const FEW_GROUPS: usize = 4;

#[derive(Debug)]
pub struct Kernel {
    graph: Graph,
    /// Those of its results.
    nodes: Vec<Node>,
    registers: Vec<Storage>,
    instructions: Vec<Instruction>,
    /// Each has a row for every row of its axis.
    results: Vec<Register>,
    /// Those of its solvers.
    bodies: Vec<Kernel>,
    /// By axis.
    segmented: Vec<OnceLock<Option<Segmented>>>,
    #[cfg(target_arch = "x86_64")]
    native: native::Native,
}

/// A kernel that is cut along its long axis into smaller ones, which [`SegmentedFrame`] runs.
#[derive(Debug)]
pub struct Segmented {
    pub long: Axis,
    other_axes: Vec<Axis>,
    states: Vec<CutState>,
    sweeps: Vec<Sweep>,
    stages: Vec<Stage>,
}

#[derive(Debug)]
struct Sweep {
    /// Its own, in rising order.
    states: Vec<usize>,
    /// The stages that give their start values, and their values after a segment.
    start: usize,
    step: usize,
}

#[derive(Debug)]
struct Stage {
    kernel: Kernel,
    has_maps: bool,
    /// The sweeps whose states it reads after all rows, and before its segment. To reach a step, a sweep moves those
    /// before it, so the latest come first.
    finished: Vec<usize>,
    carried: Vec<usize>,
}

impl Kernel {
    pub(crate) fn result_count(&self) -> usize {
        self.results.len()
    }

    pub(crate) fn has_power(&self) -> bool {
        self.instructions.iter().flat_map(Instruction::steps).any(|step| step.function == Function::Binary(Binary::Pow))
    }

    /// The inputs that a [`Tile`] will be asked for.
    pub fn inputs(&self) -> impl Iterator<Item = (Input, Axis)> {
        self.instructions.iter().filter_map(|instruction| match *instruction {
            Instruction::Load { to, input } => Some((input, self.axis(to))),
            _ => None,
        })
    }

    pub(crate) fn inputs_on(&self, axis: Axis) -> Vec<Input> {
        self.inputs().filter(|(_, own)| *own == axis).map(|(input, _)| input).collect()
    }

    pub fn result_axes(&self) -> impl Iterator<Item = Axis> {
        self.results.iter().map(|&register| self.axis(register))
    }

    /// The `(coarse, fine)` maps that a [`Tile`] will be asked for.
    pub fn maps(&self) -> Vec<(Axis, Axis)> {
        let maps = |instruction: &Instruction| match *instruction {
            Instruction::Broadcast { coarse, fine, .. } | Instruction::Aggregate { coarse, fine, .. } => {
                vec![(coarse, fine)]
            }
            Instruction::Scan { axis, ref slotted, .. } => {
                slotted.iter().map(|state| (self.axis(state.slots), axis)).collect()
            }
            Instruction::Solve { body, .. } => self.bodies[body].maps(),
            _ => Vec::new(),
        };
        sorted(
            self.instructions.iter().flat_map(maps).filter(|&(coarse, fine)| ![Axis::SCALAR, fine].contains(&coarse)),
        )
    }

    /// The axes whose lengths a [`Tile`] will be asked for.
    pub fn axes(&self) -> Vec<Axis> {
        let looped = self.instructions.iter().filter_map(|instruction| match *instruction {
            Instruction::Aggregate { fine: axis, .. }
            | Instruction::Dot { axis, .. }
            | Instruction::Scan { axis, .. } => Some(axis),
            _ => None,
        });
        let solved = self.instructions.iter().flat_map(Instruction::solver_operands).map(|&(_, axis)| axis);
        let inner = looped.chain(solved).chain(self.bodies.iter().flat_map(Self::axes));
        sorted((0..self.registers.len()).map(|register| self.axis(register)).chain(inner).chain([Axis::SCALAR]))
    }

    /// How many observations a tile should have, given the usual length of each axis.
    pub fn tile_size(&self, rows: impl Fn(Axis) -> usize) -> usize {
        self.tile_size_with(1, rows)
    }

    /// Likewise for generated code, which has most values only for the observations at hand. A solver gets none.
    pub(crate) fn generated_tile_size(&self, rows: impl Fn(Axis) -> usize) -> usize {
        let parameters = self.inputs().filter(|(input, _)| !matches!(input, Input::Data(_))).map(|(_, axis)| axis);
        let vectors: usize = parameters.chain(self.result_axes()).map(&rows).sum();
        self.tile_size_with(
            if self.bodies.is_empty() { (CACHE / vectors.max(1)).clamp(1, FEW_GROUPS) } else { 1 },
            rows,
        )
    }

    /// With at least so many `groups`, unless observations are very long.
    fn tile_size_with(&self, groups: usize, rows: impl Fn(Axis) -> usize) -> usize {
        let vectors: usize = (0..self.registers.len()).map(|register| rows(self.axis(register))).sum();
        // Each step of a scan waits for the one before, so it needs other groups to work on meanwhile.
        let scans = self.instructions.iter().any(|instruction| matches!(instruction, Instruction::Scan { .. }));
        let groups = if scans { FEW_GROUPS } else { groups };
        let fewest = if vectors < 64 * CACHE { groups } else { 1 };
        LANES << (CACHE / vectors.max(1)).clamp(fewest, 16).ilog2()
    }

    fn axis(&self, register: Register) -> Axis {
        match self.registers[register] {
            Storage::Constant(_) => Axis::SCALAR,
            Storage::Vector(axis) => axis,
        }
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<T>>().into_iter().collect()
}
