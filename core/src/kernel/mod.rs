//! Runs Adsl programs on many observations at once. This is the only module with `unsafe` code.
//!
//! A kernel is a short list of precompiled vector operations over registers that are small enough to stay in cache.
//! Training on x86-64 goes further, and runs machine code that `native` generates from the same graph.
//! Lanes always run across observations, so sums and scans need no shuffles and keep their order.
//!
//! The bits do not depend on the CPU: there are always [`LANES`] logical lanes, a multiplication is never fused with
//! an addition, and the elementary functions are our own polynomials or the portable `libm`.

#![allow(unsafe_code)]

mod compile;
mod elementwise;
mod engine;
mod execute;
mod frame;
pub(crate) mod math;
#[cfg(target_arch = "x86_64")]
mod native;
mod real;
mod simd;
#[cfg(test)]
mod tests;
mod walk;

use crate::ir::{Aggregator, Axis, Binary, Direction, Input, Ternary, Unary};

pub(crate) use engine::Engine;
pub use frame::Frame;
pub use real::Real;
pub use simd::Simd;
pub(crate) use simd::{SQUARE, prefetch};

pub const LANES: usize = 16;

/// One element of each of [`LANES`] observations.
pub type Lanes<T> = [T; LANES];

/// Some groups of [`LANES`] observations. A value holds the rows of the first group, then those of the next.
pub trait Tile<T> {
    fn groups(&self) -> usize;
    /// At least 1. Observations with fewer rows are padded.
    fn rows(&self, axis: Axis) -> usize;
    /// For each row of `fine`, the row of `coarse` that it refers to. Neither axis is scalar.
    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_>;
    fn load(&self, input: Input, into: &mut [Lanes<T>]);
}

#[derive(Clone, Copy)]
pub enum RowMap<'a> {
    Shared(&'a [u32]),
    PerLane(&'a [Lanes<u32>]),
}

#[derive(Debug)]
pub struct Kernel {
    registers: Vec<Storage>,
    instructions: Vec<Instruction>,
    /// Each has a row for every row of its axis.
    results: Vec<Register>,
    #[cfg(target_arch = "x86_64")]
    native: native::Native,
}

type Register = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Storage {
    Constant(f64),
    /// A scalar register serves as an operand on any axis, so broadcasting it costs nothing.
    Vector(Axis),
}

#[derive(Clone, Debug)]
enum Instruction {
    Load {
        to: Register,
        input: Input,
    },
    Position {
        to: Register,
    },
    Elementwise(Axis, Elementwise),
    Broadcast {
        to: Register,
        from: Register,
        coarse: Axis,
        fine: Axis,
    },
    Aggregate {
        to: Register,
        from: Register,
        coarse: Axis,
        fine: Axis,
        aggregator: Aggregator,
    },
    /// The sum of products over a whole axis.
    Dot {
        to: Register,
        from: [Register; 2],
        axis: Axis,
        product: Product,
    },
    Scan {
        axis: Axis,
        direction: Direction,
        body: Vec<Elementwise>,
    },
}

/// Operands that the function does not read repeat the first.
#[derive(Clone, Copy, Debug)]
struct Elementwise {
    function: Function,
    to: Register,
    from: [Register; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Function {
    Copy,
    Unary(Unary),
    Binary(Binary),
    Ternary(Ternary),
    /// a × b + c
    ProductPlus(Product),
    /// a × b − c
    ProductMinus(Product),
    /// c − a × b
    MinusProduct(Product),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Product {
    Mul,
    Scale,
}

impl Instruction {
    fn steps(&self) -> &[Elementwise] {
        match self {
            Self::Elementwise(_, step) => std::slice::from_ref(step),
            Self::Scan { body, .. } => body,
            _ => &[],
        }
    }
}

impl Kernel {
    pub(crate) fn result_count(&self) -> usize {
        self.results.len()
    }

    /// The inputs that a [`Tile`] will be asked for.
    pub fn inputs(&self) -> impl Iterator<Item = (Input, Axis)> {
        self.instructions.iter().filter_map(|instruction| match *instruction {
            Instruction::Load { to, input } => Some((input, self.axis(to))),
            _ => None,
        })
    }

    /// The `(coarse, fine)` maps that a [`Tile`] will be asked for.
    pub fn maps(&self) -> Vec<(Axis, Axis)> {
        let map = |instruction: &Instruction| match *instruction {
            Instruction::Broadcast { coarse, fine, .. } | Instruction::Aggregate { coarse, fine, .. } => {
                Some((coarse, fine))
            }
            _ => None,
        };
        sorted(self.instructions.iter().filter_map(map).filter(|&(coarse, _)| coarse != Axis::SCALAR))
    }

    /// The axes whose lengths a [`Tile`] will be asked for.
    pub fn axes(&self) -> Vec<Axis> {
        let looped = self.instructions.iter().filter_map(|instruction| match *instruction {
            Instruction::Aggregate { fine: axis, .. }
            | Instruction::Dot { axis, .. }
            | Instruction::Scan { axis, .. } => Some(axis),
            _ => None,
        });
        sorted((0..self.registers.len()).map(|register| self.axis(register)).chain(looped).chain([Axis::SCALAR]))
    }

    /// How many observations a tile should have, given the usual length of each axis.
    pub fn tile_size(&self, rows: impl Fn(Axis) -> usize) -> usize {
        /// In vectors: 32 KiB of `f32`, the smallest L1 cache in use. A constant, as tiles decide the order of sums.
        const CACHE: usize = 512;
        /// Each step of a scan waits for the one before, so it needs other groups to work on meanwhile.
        const SCAN_GROUPS: usize = 4;
        let vectors: usize = (0..self.registers.len()).map(|register| rows(self.axis(register))).sum();
        let scans = self.instructions.iter().any(|instruction| matches!(instruction, Instruction::Scan { .. }));
        let fewest = if scans && vectors < 64 * CACHE { SCAN_GROUPS } else { 1 };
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
