//! Runs a kernel on observations that are too long to hold, a *segment* of their rows at a time, for the same bits.
//!
//! The scans and the sums over the long axis are grouped into *sweeps*, each in one direction. A sweep's step takes its
//! states across one segment, and computes again whatever else it reads there, from the states of earlier sweeps. Those
//! come from checkpoints, and where the memory has no room for one at every segment, from bisection.

mod checkpoints;
mod frame;

use std::cmp::Reverse;
use std::ops::Range;

pub use self::frame::SegmentedFrame;
use super::{Kernel, Lanes, Segmented, Stage, Sweep, Tile};
use crate::ir::{Axis, Cut, CutInput, CutState, Graph, Node};

/// Observations that can be read a few rows of one axis at a time.
pub trait LongTile<T> {
    /// Shows `run` a tile that has only these `rows` of the long axis, and all rows of the others.
    fn with_segment(&self, rows: Range<usize>, run: &mut dyn FnMut(&dyn Tile<T>));
}

/// How the rows of a long axis are cut.
#[derive(Clone, Copy, Debug)]
pub struct Segments {
    pub rows: usize,
    /// Of each but the last.
    pub len: usize,
}

impl Segments {
    /// Long enough to pay for starting a kernel, and short enough for the second-level cache.
    pub const SHORTEST: usize = 512;
    /// An axis of up to so many rows is taken whole, however little memory there is.
    pub const NEVER_CUT: usize = 2 * Self::SHORTEST;

    pub fn count(self) -> usize {
        self.rows.div_ceil(self.len)
    }

    pub fn rows_of(self, segment: usize) -> Range<usize> {
        segment * self.len..self.rows.min((segment + 1) * self.len)
    }
}

impl Kernel {
    /// The same kernel for one segment of an axis at a time, if it has that axis and can be cut along it.
    pub fn segmented(&self, long: Axis) -> Option<&Segmented> {
        let cut = || self.axes().contains(&long).then(|| Segmented::new(self, long))?;
        self.segmented.get(long.index())?.get_or_init(cut).as_ref()
    }

    /// As [`Self::segmented`] along the longest axis, if a tile's values would take over so many `bytes` and that helps.
    pub fn segmented_within(&self, bytes: usize, groups: usize, rows: impl Fn(Axis) -> usize) -> Option<&Segmented> {
        let vectors: usize = (0..self.registers.len()).map(|register| rows(self.axis(register))).sum();
        if groups * vectors * size_of::<Lanes<f64>>() <= bytes {
            return None;
        }
        let long = self.axes().into_iter().max_by_key(|&axis| rows(axis))?;
        let segmented = (rows(long) > Segments::NEVER_CUT).then(|| self.segmented(long))??;
        (segmented.segments(rows).count() > 2).then_some(segmented)
    }
}

impl Segmented {
    /// The stage that gives the kernel's results.
    const RESULTS: usize = 0;

    fn new(kernel: &Kernel, long: Axis) -> Option<Self> {
        let Cut { graph, states } = kernel.graph.cut(&kernel.nodes, long)?;
        let mut stages = vec![Stage::new(&graph, &kernel.nodes, &states)];
        let sweep = |sweep: usize| {
            let own = Vec::from_iter((0..states.len()).filter(|&state| states[state].sweep == sweep));
            let (starts, ends): (Vec<_>, Vec<_>) = own.iter().map(|&it| (states[it].start, states[it].end)).unzip();
            stages.extend([starts, ends].map(|results| Stage::new(&graph, &results, &states)));
            Sweep { states: own, start: stages.len() - 2, step: stages.len() - 1 }
        };
        let sweeps = (0..states.iter().map(|state| state.sweep + 1).max().unwrap_or(0)).map(sweep).collect();
        let other_axes = kernel.axes().into_iter().filter(|&axis| axis != long).collect();
        Some(Self { long, other_axes, states, sweeps, stages })
    }

    /// Each segment loads the other axes whole, and copies each delay's slots, so it is as long as any of those.
    pub fn segments(&self, rows: impl Fn(Axis) -> usize) -> Segments {
        let periods = self.states.iter().filter_map(|state| state.period).map(|period| period as usize);
        let len = self.other_axes.iter().map(|&axis| rows(axis)).chain(periods).fold(Segments::SHORTEST, usize::max);
        Segments { rows: rows(self.long), len }
    }
}

impl Stage {
    fn new(graph: &Graph, results: &[Node], states: &[CutState]) -> Self {
        let (kernel, mut finished, mut carried) = (Kernel::of_nodes(graph, results), Vec::new(), Vec::new());
        for (input, _) in kernel.inputs() {
            match CutInput::of(input) {
                Some(CutInput::Last(state)) => finished.push(states[state].sweep),
                Some(CutInput::Carried(state)) => carried.push(states[state].sweep),
                Some(CutInput::Position) | None => {}
            }
        }
        for sweeps in [&mut finished, &mut carried] {
            sweeps.sort_unstable_by_key(|&sweep| Reverse(sweep));
            sweeps.dedup();
        }
        Self { has_maps: !kernel.maps().is_empty(), kernel, finished, carried }
    }
}
