//! Where each entry of the Hessian is summed, and what an observation adds to it.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;

use super::Hessian;
use crate::ir::{Axis, Binary, Graph, Node, Op, Unary};
use crate::kernel::wide::block_stride;
use crate::star::TableId;
use crate::train::Shape;

/// An observation adds a term for each pair of parameters.
const MOST_PARAMETERS: usize = 40;
/// Fewer are not worth compiling it for.
const LEAST_OBSERVATIONS: usize = 1 << 13;
/// Of all shards together, as every process adds them up.
const MOST_SUMS: usize = 1 << 22;

#[derive(Clone, Debug)]
pub struct Pattern {
    /// Those of each trained parameter, among all.
    pub(super) rows: Vec<Range<usize>>,
    pub(super) panels: Vec<Panel>,
}

#[derive(Clone, Debug)]
pub(super) struct Panel {
    /// A parameter of each of its tables, of which there are up to two.
    pub sides: Vec<usize>,
    pub entries: Vec<Entry>,
    /// Among all sums.
    pub sums: Range<usize>,
}

/// Parameters go by their places.
#[derive(Clone, Copy, Debug)]
pub(super) enum Entry {
    /// With which side each parameter belongs to, unless it is bare.
    Curvature([(usize, Option<usize>); 2]),
    /// The square of a slope.
    Spread(usize),
}

/// The two results of the kernel whose product an observation adds to an entry.
pub(in crate::train) type Term = [usize; 2];

impl Pattern {
    /// `parameters` has each one's table and rows. `None` if products with the data are quicker.
    pub fn new(
        shape: &Shape,
        parameters: &[(Option<TableId>, Range<usize>)],
        observations: usize,
        shards: usize,
    ) -> Option<Self> {
        let is_small = (2..=MOST_PARAMETERS).contains(&parameters.len());
        if !is_small || observations < LEAST_OBSERVATIONS || !shape.roles.iter().all(|role| role.is_single) {
            return None;
        }
        let side = |place: usize| parameters[place].0.and(parameters.iter().position(|it| it.0 == parameters[place].0));
        let mut entries = BTreeMap::<Vec<usize>, Vec<Entry>>::new();
        for first in 0..parameters.len() {
            for second in first..parameters.len() {
                let mut sides = Vec::from_iter([first, second].into_iter().filter_map(side));
                sides.sort_unstable();
                sides.dedup();
                let pair = [first, second].map(|place| (place, sides.iter().position(|&it| Some(it) == side(place))));
                entries.entry(sides).or_default().push(Entry::Curvature(pair));
            }
            entries.entry(side(first).into_iter().collect()).or_default().push(Entry::Spread(first));
        }
        let mut pattern = Self { rows: parameters.iter().map(|(_, rows)| rows.clone()).collect(), panels: Vec::new() };
        for (sides, entries) in entries {
            let (start, sums) = (pattern.size(), pattern.cells(&sides) * block_stride(entries.len()));
            pattern.panels.push(Panel { sides, entries, sums: start..start + sums });
        }
        (pattern.size() <= observations / 2 && pattern.size() * shards <= MOST_SUMS.min(2 * observations))
            .then_some(pattern)
    }

    /// How many sums it has.
    pub fn size(&self) -> usize {
        self.panels.last().map_or(0, |panel| panel.sums.end)
    }

    pub(super) fn cells(&self, sides: &[usize]) -> usize {
        sides.iter().map(|&side| self.rows[side].len()).product()
    }

    /// The kernel's results, and the term of each entry of each panel, from the `slopes` in the parameters' `values`.
    ///
    /// The last product of each is left out of the kernel. A linear model then has a few results for each parameter, and
    /// not one for each pair.
    pub(in crate::train) fn derive(
        &self,
        graph: &mut Graph,
        values: &[Node],
        slopes: &[Node],
    ) -> (Vec<Node>, Vec<Term>) {
        let (one, mut results) = (graph.constant(1.0, Axis::SCALAR), IndexSet::new());
        let columns = Vec::from_iter((0..values.len()).map(|at| graph.tangents(&slopes[at..], &[(values[at], one)])));
        let term = |entry: &Entry| {
            let factors = match *entry {
                Entry::Curvature([(first, _), (second, _)]) => factors(graph, columns[first][second - first], one),
                Entry::Spread(place) => [slopes[place]; 2],
            };
            factors.map(|factor| results.insert_full(factor).0)
        };
        let terms = self.panels.iter().flat_map(|panel| &panel.entries).map(term).collect();
        (results.into_iter().collect(), terms)
    }

    /// From the sums of all shards. `None` if any is not finite.
    pub fn hessian(&self, sums: &[f64]) -> Option<Hessian> {
        let (mut spread, mut curvatures) = (vec![0.0; self.rows.last()?.end], Vec::with_capacity(sums.len()));
        for Panel { sides, entries, sums: own } in &self.panels {
            let inner = sides.get(1).map_or(1, |&side| self.rows[side].len());
            let cells = sums[own.clone()].chunks(block_stride(entries.len())).take(self.cells(sides));
            for (cell, sums) in cells.enumerate() {
                let row = |(place, side): (usize, Option<usize>)| {
                    self.rows[place].start + side.map_or(0, |side| [cell / inner, cell % inner][side])
                };
                for (&entry, &sum) in entries.iter().zip(sums).filter(|(_, sum)| **sum != 0.0) {
                    match entry {
                        _ if !sum.is_finite() => return None,
                        Entry::Spread(place) => spread[self.rows[place].start + cell] = sum,
                        Entry::Curvature(pair) => curvatures.push((pair.map(row), sum)),
                    }
                }
            }
        }
        Some(Hessian::new(&curvatures, spread))
    }
}

fn factors(graph: &mut Graph, node: Node, one: Node) -> [Node; 2] {
    match graph.op(node) {
        Some(Op::Binary(Binary::Mul | Binary::Scale, a, b)) => [a, b],
        Some(Op::Unary(Unary::Neg, negated)) => {
            let [a, b] = factors(graph, negated, one);
            [graph.unary(Unary::Neg, a), b]
        }
        _ => [node, one],
    }
}
