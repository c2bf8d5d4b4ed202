//! The memory that generated code works in.

use bytemuck::{Pod, Zeroable};

use crate::ir::{Axis, Input};

/// One element of 16 observations in single precision, or of 8 in double.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Slice([u8; 64]);

#[derive(Default)]
pub(super) struct Layout {
    /// The results and then the inputs, which hold a whole tile.
    pub ports: Vec<Port>,
    /// The axis of each array that holds a value between two loops, for the current slice only.
    pub temporaries: Vec<Axis>,
    /// A cell holds one slice. These are the numbers in those that never change, as the bits of an `f64`.
    pub cells: Vec<Option<u64>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Port {
    pub axis: Axis,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Code,
    Input(Input),
    Position,
}

/// In a loop, a port or a temporary on its axis stands for the current row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Cell(usize),
    Port(usize),
    /// One on a coarser axis stands for the row that the current row refers to.
    Temporary(usize),
}

impl Layout {
    /// A new place for a value on `axis`.
    pub fn reserve(&mut self, axis: Axis) -> Place {
        if axis == Axis::SCALAR {
            self.cells.push(None);
            Place::Cell(self.cells.len() - 1)
        } else {
            self.temporaries.push(axis);
            Place::Temporary(self.temporaries.len() - 1)
        }
    }

    pub fn constant(&mut self, bits: u64) -> Place {
        Place::Cell(intern(&mut self.cells, Some(bits)))
    }

    pub fn input(&mut self, axis: Axis, source: Source) -> Place {
        Place::Port(intern(&mut self.ports, Port { axis, source }))
    }
}

/// The place of `item`, which is appended if it is new.
pub(super) fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
