//! Traces a loss or a gradient that is not finite back to the operation that first went wrong.

use std::cell::RefCell;

use foldhash::HashMap;

use super::local::LocalParameters;
use super::runner::Runner;
use super::segment::LongShardTile;
use super::slots::Slots;
use super::tile::ShardTile;
use super::{Objective, ShardRound};
use crate::ir::{Axis, Definition, Graph, Method, Node, Op, ParameterId, Recurrence, Ternary};
use crate::kernel::{Kernel, LANES, Real, RowMap, Simd, Tile};
use crate::syntax::Span;

/// An observation whose loss or gradient is not finite, and the first value on the way to it that was not.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Fault {
    /// Its place among the shard's observations, in the order of their batches.
    pub observation: u32,
    pub span: Option<Span>,
    pub value: f64,
    /// The parameter whose gradient is at fault, if the loss itself is finite.
    pub gradient: Option<ParameterId>,
    /// If the value is that of a search which found nothing.
    pub method: Option<Method>,
}

/// The adjoint, compiled to keep every value.
pub(super) struct Tracer<'a> {
    objective: &'a Objective,
    graph: Graph,
    results: Vec<Node>,
    places: HashMap<Node, usize>,
    kernel: Kernel,
}

impl<'a> Tracer<'a> {
    pub fn new(objective: &'a Objective) -> Self {
        let (graph, results) = objective.adjoint.graph();
        let nodes = graph.needed(&results);
        Self {
            objective,
            kernel: Kernel::of_nodes(&graph, &nodes),
            places: nodes.into_iter().zip(0..).collect(),
            graph,
            results,
        }
    }

    /// `first` is the place of the batch's first observation among the shard's.
    pub fn search<T: Real>(
        &self,
        shard: &ShardRound,
        batch: usize,
        mut first: usize,
        epoch: u64,
        local: &[LocalParameters<T>],
        slots: &mut Slots,
    ) -> Option<Fault> {
        let (simd, batch, trained) = (Simd::chosen(), &shard.batches[batch], &self.objective.trained);
        let runner = RefCell::new(Runner::new(&self.kernel, None, simd, shard));
        (0..batch.tiles).find_map(|tile| {
            let arrays = batch.tile(tile);
            let observations = arrays.observations;
            slots.begin_tile(batch, &arrays);
            let tile = ShardTile {
                simd,
                shard,
                batch,
                arrays,
                slots,
                objective: self.objective,
                local,
                directions: &[],
                first,
                epoch,
                gates: &[],
                is_still: false,
            };
            runner.borrow_mut().run(&tile);
            first += observations;
            (0..observations).find_map(|place| {
                let (group, lane) = (place / LANES, place % LANES);
                let trace =
                    Trace { graph: &self.graph, places: &self.places, runner: &runner, tile: &tile, group, lane };
                let bad_element = |node| trace.elements(node).find(|&element| trace.is_bad(element));
                let (result, mut element) =
                    (0_usize..).zip(&self.results).find_map(|(i, &node)| Some((i, bad_element(node)?)))?;
                while let Some(cause) = trace.bad_cause(element) {
                    element = cause;
                }
                Some(Fault {
                    observation: (tile.first + place) as u32,
                    span: self.graph.span(element.0),
                    value: trace.value(element),
                    gradient: result.checked_sub(1).map(|place| trained[place].id),
                    method: self.graph.solution(element.0).map(|solution| solution.solver.method),
                })
            })
        })
    }
}

/// A node and one of its rows.
type Element = (Node, usize);

/// The values of one observation.
struct Trace<'a, 'k, T> {
    graph: &'a Graph,
    places: &'a HashMap<Node, usize>,
    runner: &'a RefCell<Runner<'k, T>>,
    tile: &'a ShardTile<'a, T>,
    group: usize,
    lane: usize,
}

impl<T: Real> Trace<'_, '_, T> {
    fn rows(&self, node: Node) -> usize {
        self.tile.rows(self.graph.axis(node))
    }

    fn elements(&self, node: Node) -> impl Iterator<Item = Element> + use<T> {
        (0..self.rows(node)).map(move |row| (node, row))
    }

    fn value(&self, (node, row): Element) -> f64 {
        let result = (self.places[&node], self.graph.axis(node));
        self.runner.borrow_mut().vector(self.tile, result, self.group, row)[self.lane].widen()
    }

    fn is_bad(&self, element: Element) -> bool {
        !self.value(element).is_finite()
    }

    fn refers_to(&self, coarse: Node, (fine, row): Element) -> usize {
        let (coarse, fine) = (self.graph.axis(coarse), self.graph.axis(fine));
        let read = |tile: &dyn Tile<T>, row: usize| match tile.map(coarse, fine) {
            RowMap::Shared(map) => map[row] as usize,
            RowMap::PerLane(map) => map[self.group * tile.rows(fine) + row][self.lane] as usize,
        };
        match self.tile.arrays.long {
            _ if coarse == Axis::SCALAR => 0,
            Some(long) if long == fine => {
                read(&LongShardTile { whole: self.tile, long, inputs: &[] }.segment(row..row + 1, false), 0)
            }
            _ => read(self.tile, row),
        }
    }

    fn recurrence(&self, state: Node) -> Recurrence {
        self.graph.recurrence(state).expect("only a state has slots")
    }

    fn slot(&self, (state, row): Element) -> usize {
        let Recurrence { start, period, .. } = self.recurrence(state);
        period.map_or_else(|| self.refers_to(start, (state, row)), |period| row % period as usize)
    }

    /// The element that a slot of a state holds after so many steps of its scan.
    fn content(&self, state: Node, slot: usize, steps: usize) -> Element {
        let Recurrence { direction, start, next, .. } = self.recurrence(state);
        let mut earlier = (0..steps).rev().map(|step| direction.row(step, self.rows(state)));
        earlier.find(|&row| self.slot((state, row)) == slot).map_or((start, slot), |row| (next, row))
    }

    /// The first that is not finite, of the elements that decided an element's value.
    fn bad_cause(&self, (node, row): Element) -> Option<Element> {
        let causes = match self.graph.definition(node) {
            Definition::Op(Op::Ternary(Ternary::If, condition, then, otherwise)) => {
                vec![(if self.value((condition, row)) == 0.0 { otherwise } else { then }, row)]
            }
            Definition::Op(Op::Broadcast(coarse)) => vec![(coarse, self.refers_to(coarse, (node, row)))],
            Definition::Op(Op::Aggregate(_, fine)) => {
                return self.elements(fine).find(|&term| self.is_bad(term) && self.refers_to(node, term) == row);
            }
            Definition::Op(op) => op.operands().into_iter().map(|operand| (operand, row)).collect(),
            Definition::State(Recurrence { direction, .. }) => {
                vec![self.content(node, self.slot((node, row)), direction.row(row, self.rows(node)))]
            }
            Definition::Last(state) => vec![self.content(state, row, self.rows(state))],
            Definition::Placeholder => Vec::new(),
            // An operand on another axis may be NaN in rows that are masked.
            Definition::Solved(_) => {
                let is_aligned =
                    |operand: &Node| [Axis::SCALAR, self.graph.axis(node)].contains(&self.graph.axis(*operand));
                let aligned = self.graph.operands(node).into_iter().filter(is_aligned);
                aligned.map(|operand| (operand, row.min(self.rows(operand) - 1))).collect()
            }
        };
        causes.into_iter().find(|&cause| self.is_bad(cause))
    }
}
