//! The memory that generated code works in.

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use crate::ir::{Axis, Input};

/// Pairs of a coarse and a fine axis.
pub(crate) type Maps = [(Axis, Axis)];

#[derive(Default)]
pub(crate) struct Layout {
    /// The inputs and the results, which hold a whole tile. The results come first.
    pub ports: IndexSet<Port>,
    /// For each value that is held between two loops, its buffer.
    pub temporaries: Vec<usize>,
    /// The axis of each buffer. It holds every row of the observations at hand.
    pub buffers: Vec<Axis>,
    /// A cell holds one row.
    pub cells: usize,
    /// The cells that never change, by the bits of their number as an `f64`.
    pub constants: HashMap<u64, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub axis: Axis,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Result(usize),
    Input(Input),
    Position,
}

/// In a loop, a port or a temporary on its axis stands for the current row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Cell(usize),
    Port(usize),
    /// One on a coarser axis stands for the row that the current row refers to.
    Temporary(usize),
    /// In a loop, the row of a temporary that the current row comes to, modulo a period.
    Cyclic(usize, u32),
}

impl Layout {
    /// A new place for a value on `axis`.
    pub fn reserve(&mut self, axis: Axis) -> Place {
        if axis == Axis::SCALAR {
            self.cells += 1;
            return Place::Cell(self.cells - 1);
        }
        self.temporaries.push(self.buffers.len());
        self.buffers.push(axis);
        Place::Temporary(self.temporaries.len() - 1)
    }

    pub fn constant(&mut self, bits: u64) -> Place {
        Place::Cell(*self.constants.entry(bits).or_insert_with(|| {
            self.cells += 1;
            self.cells - 1
        }))
    }

    pub fn port(&mut self, axis: Axis, source: Source) -> Place {
        Place::Port(self.ports.insert_full(Port { axis, source }).0)
    }

    /// Lets a temporary take over the buffer of one that is done with, given the places that each block touches.
    pub fn share_buffers(&mut self, blocks: &[Vec<Place>]) {
        let touched = |block: usize| {
            blocks[block].iter().filter_map(|place| match *place {
                Place::Temporary(at) | Place::Cyclic(at, _) => Some(at),
                Place::Cell(_) | Place::Port(_) => None,
            })
        };
        let last_blocks: HashMap<usize, usize> =
            (0..blocks.len()).flat_map(|block| touched(block).map(move |temporary| (temporary, block))).collect();
        let axes = std::mem::take(&mut self.buffers);
        let (mut live, mut free) = (HashSet::default(), HashMap::<Axis, Vec<usize>>::default());
        for block in 0..blocks.len() {
            for temporary in touched(block).filter(|&temporary| live.insert(temporary)) {
                self.temporaries[temporary] = free.entry(axes[temporary]).or_default().pop().unwrap_or_else(|| {
                    self.buffers.push(axes[temporary]);
                    self.buffers.len() - 1
                });
            }
            for temporary in
                touched(block).filter(|temporary| last_blocks[temporary] == block && live.remove(temporary))
            {
                free.entry(axes[temporary]).or_default().push(self.temporaries[temporary]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_taken_over_only_after_its_last_block_and_on_its_axis() {
        let mut layout = Layout::default();
        let [a, b, c, d] = [1, 1, 2, 1].map(|axis| layout.reserve(Axis::new(axis)));
        layout.share_buffers(&[vec![a], vec![a, b, a], vec![c, b, d]]);
        assert_eq!(layout.temporaries, [0, 1, 2, 0]);
    }
}
