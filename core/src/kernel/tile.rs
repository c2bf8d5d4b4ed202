//! What a kernel reads: some observations, side by side in lanes.

use super::Real;
use crate::ir::{Axis, Input};

pub const LANES: usize = 16;

/// The side of the squares that are transposed, unless a register holds all lanes.
pub(crate) const SQUARE: usize = 8;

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

    /// What `load` would convert, if the tile has it in that order. Generated code then reads it where it lies.
    fn stored(&self, _input: Input) -> Option<Stored<'_>> {
        None
    }

    /// Whether a parameter or a tangent is the same for all observations, those of the tile before included.
    fn is_unchanged(&self, _input: Input) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub enum RowMap<'a> {
    Shared(&'a [u32]),
    PerLane(&'a [Lanes<u32>]),
}

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub format: Format,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    U8,
    U16,
    F32,
    F64,
}

impl Format {
    pub fn of<T: Real>() -> Self {
        if T::IS_SINGLE { Self::F32 } else { Self::F64 }
    }

    /// The bytes of one number.
    pub fn width(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// A tile with some more inputs: `load` fills the [`Input::Argument`] of a number.
pub(super) struct WithArguments<'a, O: ?Sized, F> {
    pub outer: &'a O,
    pub load: F,
}

impl<T, O: Tile<T> + ?Sized, F: Fn(usize, &mut [Lanes<T>])> Tile<T> for WithArguments<'_, O, F> {
    fn groups(&self) -> usize {
        self.outer.groups()
    }

    fn rows(&self, axis: Axis) -> usize {
        self.outer.rows(axis)
    }

    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_> {
        self.outer.map(coarse, fine)
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        match input {
            Input::Argument(number) => (self.load)(number as usize, into),
            _ => self.outer.load(input, into),
        }
    }

    fn stored(&self, input: Input) -> Option<Stored<'_>> {
        if matches!(input, Input::Argument(_)) { None } else { self.outer.stored(input) }
    }

    fn is_unchanged(&self, input: Input) -> bool {
        !matches!(input, Input::Argument(_)) && self.outer.is_unchanged(input)
    }
}

/// What matrix products need of a tile.
pub(crate) trait DenseTile<T>: Tile<T> {
    /// Without the lanes that pad the last group.
    fn observations(&self) -> usize;
    /// The rows of an input that all observations share.
    fn load_uniform(&self, input: Input, into: &mut [T]);
}
