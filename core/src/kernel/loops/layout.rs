//! The memory that generated code works in.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexSet;

use crate::ir::{Axis, Input};

/// Pairs of a coarse and a fine axis.
pub(crate) type Maps = [(Axis, Axis)];

#[derive(Clone, Default)]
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

impl Port {
    /// Whether a tile may keep it in a narrower type.
    pub fn is_column(self) -> bool {
        matches!(self.source, Source::Input(Input::Data(_)))
    }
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

impl Place {
    pub(super) fn temporary(self) -> Option<usize> {
        match self {
            Self::Temporary(at) | Self::Cyclic(at, _) => Some(at),
            Self::Cell(_) | Self::Port(_) => None,
        }
    }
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

    pub fn overlap(&self, a: Place, b: Place) -> bool {
        a == b || a.temporary().zip(b.temporary()).is_some_and(|(a, b)| self.temporaries[a] == self.temporaries[b])
    }

    /// Lets a temporary take over the buffer of one that is done with, given the times at which each place is needed.
    /// It takes the one that was needed last, which is likeliest to be in the cache.
    pub fn share_buffers<Time: Copy + Ord>(&mut self, needs: impl Iterator<Item = (Place, Time)>) {
        let mut lives = BTreeMap::<usize, (Time, Time)>::new();
        for (temporary, time) in needs.filter_map(|(place, time)| Some((place.temporary()?, time))) {
            let (start, end) = lives.entry(temporary).or_insert((time, time));
            (*start, *end) = (time.min(*start), time.max(*end));
        }
        let (axes, mut lives) = (std::mem::take(&mut self.buffers), Vec::from_iter(lives));
        lives.sort_by_key(|&(_, (start, _))| start);
        let mut ends = Vec::new();
        for (temporary, (start, end)) in lives {
            let free =
                (0..ends.len()).filter(|&buffer| self.buffers[buffer] == axes[temporary] && ends[buffer] < start);
            let buffer = free.max_by_key(|&buffer| ends[buffer]).unwrap_or_else(|| {
                self.buffers.push(axes[temporary]);
                ends.push(end);
                ends.len() - 1
            });
            (self.temporaries[temporary], ends[buffer]) = (buffer, end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_taken_over_only_after_its_last_need_and_on_its_axis() {
        let mut layout = Layout::default();
        let [a, b, c, d] = [1, 1, 2, 1].map(|axis| layout.reserve(Axis::new(axis)));
        layout.share_buffers([(a, 0), (b, 1), (a, 1), (c, 2), (d, 3), (b, 3)].into_iter());
        assert_eq!(layout.temporaries, [0, 1, 2, 0]);
    }
}
