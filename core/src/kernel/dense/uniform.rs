//! Computes the values that all observations share, with lanes along their rows.

use std::cell::Cell;

use foldhash::HashMap;

use crate::ir::dense::DensePlan;
use crate::ir::{Aggregator, Axis, Input, Node, Op};
use crate::kernel::elementwise::wrapped;
use crate::kernel::tile::DenseTile;
use crate::kernel::walk::{Routine, Track, Walk};
use crate::kernel::{Function, LANES, Lanes, Real, RowMap, Simd, math, three_operands};

pub(super) struct UniformValues<'k, T> {
    plan: &'k DensePlan,
    simd: Simd,
    places: HashMap<Node, Place>,
    memory: Vec<Lanes<T>>,
    /// After the first run, only those that follow from a parameter.
    steps: Vec<Step<T>>,
}

#[derive(Clone, Copy)]
struct Place {
    /// In vectors.
    start: usize,
    rows: usize,
}

struct Step<T> {
    node: Node,
    is_learned: bool,
    elementwise: Option<(Routine<T>, Walk)>,
}

impl<'k, T: Real> UniformValues<'k, T> {
    pub fn new(plan: &'k DensePlan, simd: Simd) -> Self {
        let (graph, mut places, mut steps, mut end) =
            (&plan.graph, HashMap::<_, Place>::default(), Vec::<Step<T>>::new(), 0);
        for &node in &plan.uniform {
            let (op, rows) = (graph.op(node).expect("there is no scan"), plan.rows[&graph.axis(node)]);
            places.insert(node, Place { start: end, rows });
            end += rows.div_ceil(LANES);
            let operands = op.operands();
            let elementwise = Function::of(op).map(|function| {
                let track =
                    |node| Track { start: places[&node].start, outer_stride: 0, stride: 1, len: rows.div_ceil(LANES) };
                let [a, b, c] = three_operands(&operands);
                (wrapped(function, simd), Walk::new([node, a, b, c].map(track), 1))
            });
            let is_learned = matches!(op, Op::Input(Input::Parameter(_)))
                || steps.iter().any(|step| step.is_learned && operands.contains(&step.node));
            steps.push(Step { node, is_learned, elementwise });
        }
        Self { plan, simd, places, memory: vec![[T::ONE; LANES]; end], steps }
    }

    #[inline(always)]
    pub fn of(&self, node: Node) -> &[T] {
        let Place { start, rows } = self.places[&node];
        &self.memory[start..].as_flattened()[..rows]
    }

    /// Returns whether those that must be are finite.
    pub fn compute(&mut self, tile: &dyn DenseTile<T>) -> bool {
        let mut steps = std::mem::take(&mut self.steps);
        for Step { node, elementwise, .. } in &steps {
            match elementwise {
                Some((routine, walk)) => routine(Cell::from_mut(&mut self.memory[..]).as_slice_of_cells(), walk, 0),
                None => self.simd.run(
                    #[inline(always)]
                    || self.step(*node, tile),
                ),
            }
        }
        steps.retain(|step| step.is_learned);
        self.steps = steps;
        let is_finite = |&node: &Node| {
            self.simd.run(
                #[inline(always)]
                || math::are_finite(self.of(node)),
            )
        };
        self.plan.finite.iter().all(is_finite)
    }

    #[inline(always)]
    fn step(&mut self, node: Node, tile: &dyn DenseTile<T>) {
        let (graph, Place { start, rows }) = (&self.plan.graph, self.places[&node]);
        let (earlier, own) = self.memory.split_at_mut(start);
        let (to, axis) = (&mut own.as_flattened_mut()[..rows], graph.axis(node));
        let of = |operand: Node| &earlier[self.places[&operand].start..].as_flattened()[..self.places[&operand].rows];
        let map = |coarse, fine| match tile.map(coarse, fine) {
            RowMap::Shared(map) => map,
            RowMap::PerLane(_) => unreachable!("a uniform value follows from shared maps"),
        };
        match graph.op(node).expect("there is no scan") {
            Op::Constant(bits) => to.fill(T::of(f64::from_bits(bits))),
            Op::Input(input) => tile.load_uniform(input, to),
            Op::Broadcast(from) if graph.axis(from) == Axis::SCALAR => to.fill(of(from)[0]),
            Op::Broadcast(from) => {
                let (values, map) = (of(from), map(graph.axis(from), axis));
                to.iter_mut().zip(map).for_each(|(to, &row)| *to = values[row as usize]);
            }
            Op::Aggregate(aggregator, terms) => {
                let (map, identity) =
                    ((axis != Axis::SCALAR).then(|| map(axis, graph.axis(terms))), T::of(aggregator.identity()));
                match aggregator {
                    Aggregator::Sum => aggregate(to, of(terms), map, identity, |a, b| a + b),
                    Aggregator::Max => aggregate(to, of(terms), map, identity, math::max),
                }
            }
            _ => (0..).zip(to).for_each(|(row, to)| *to = T::of(row.into())),
        }
    }
}

/// To a scalar, the whole vectors are combined first, then the lanes of that, and then the terms that are left.
#[inline(always)]
fn aggregate<T: Real>(to: &mut [T], terms: &[T], map: Option<&[u32]>, identity: T, combine: impl Fn(T, T) -> T + Copy) {
    to.fill(identity);
    if let Some(map) = map {
        return terms.iter().zip(map).for_each(|(&term, &row)| to[row as usize] = combine(to[row as usize], term));
    }
    let ((vectors, rest), mut lanes) = (terms.as_chunks(), [identity; LANES]);
    for &vector in vectors {
        lanes = math::zip(lanes, vector, combine);
    }
    to[0] = lanes.iter().chain(rest).fold(identity, |total, &term| combine(total, term));
}
