//! Cuts a graph along one axis, so that it can be run on a few of that axis's rows at a time.
//!
//! Every aggregate over the axis becomes a scan, so states are all that passes from one row to another. Each then starts
//! from an argument, and whoever read its last value reads another. Sums keep their order, and so their bits.

use foldhash::HashMap;

use super::{Axis, Definition, Direction, Graph, Input, Node, Op, Recurrence};

pub(crate) struct Cut {
    pub graph: Graph,
    pub states: Vec<CutState>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CutState {
    /// A sweep takes the rows in one direction, and reads only its own states and those of earlier sweeps.
    pub sweep: usize,
    /// Its slots before the first of all rows. A delay has one number for them all.
    pub start: Node,
    /// Its slots after the rows at hand.
    pub end: Node,
    pub period: Option<u32>,
}

/// What a cut graph reads beside the inputs of the whole one. States go by their place in [`Cut::states`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum CutInput {
    /// Of each row at hand, among all.
    Position,
    /// A state before the rows at hand.
    Carried(usize),
    /// A state after all rows.
    Last(usize),
}

impl CutInput {
    pub fn of(input: Input) -> Option<Self> {
        if let Input::Argument(number) = input { Some(Self::of_argument(number as usize)) } else { None }
    }

    pub fn of_argument(number: usize) -> Self {
        match number {
            0 => Self::Position,
            odd if odd % 2 == 1 => Self::Carried(odd / 2),
            even => Self::Last(even / 2 - 1),
        }
    }

    fn input(self) -> Input {
        Input::Argument(match self {
            Self::Position => 0,
            Self::Carried(state) => 2 * state as u32 + 1,
            Self::Last(state) => 2 * state as u32 + 2,
        })
    }
}

pub(crate) fn sweep_direction(sweep: usize) -> Direction {
    if sweep.is_multiple_of(2) { Direction::Ascending } else { Direction::Descending }
}

impl Graph {
    /// `None` if a finer axis or a solver reads the `long` one, or a delay has more than a constant to start from.
    pub(crate) fn cut(&self, results: &[Node], long: Axis) -> Option<Cut> {
        let is_long = |node: &Node| self.axis(*node) == long;
        let (mut graph, mut states) = (self.clone(), Vec::<(Node, usize)>::new());
        // For each node, the first sweep that may read it.
        let mut ready = HashMap::<Node, usize>::default();
        for step in self.schedule(results) {
            let nodes = step.nodes();
            let (node, operands) = (nodes[0], Vec::from_iter(nodes.iter().flat_map(|&node| self.operands(node))));
            let earliest = operands.iter().filter_map(|operand| ready.get(operand).copied()).max().unwrap_or(0);
            let first_sweep = |direction| earliest + usize::from(sweep_direction(earliest) != direction);
            let ready_from = match self.definition(node) {
                Definition::State(recurrence) if is_long(&node) => {
                    let sweep = first_sweep(recurrence.direction);
                    states.extend(nodes.iter().filter(|&&it| self.recurrence(it).is_some()).map(|&it| (it, sweep)));
                    sweep
                }
                Definition::Last(state) if is_long(&state) && !is_long(&node) => {
                    let place = states.iter().position(|&(known, _)| known == state)?;
                    graph.redefine(node, Op::Input(CutInput::Last(place).input()));
                    earliest + 1
                }
                Definition::Op(Op::Aggregate(aggregator, terms)) if is_long(&terms) => {
                    let (start, total) =
                        (graph.constant(aggregator.identity(), self.axis(node)), graph.placeholder(long));
                    let (direction, next) = (Direction::Ascending, graph.binary(aggregator.combiner(), total, terms));
                    graph.tie(total, Recurrence { direction, start, next, period: None });
                    graph.redefine(node, Op::Input(CutInput::Last(states.len()).input()));
                    states.push((total, first_sweep(direction)));
                    first_sweep(direction) + 1
                }
                Definition::Op(Op::Position) if is_long(&node) => {
                    graph.redefine(node, Op::Input(CutInput::Position.input()));
                    0
                }
                Definition::Op(op) if is_long(&node) && !matches!(op, Op::Aggregate(..)) => earliest,
                _ if self.goes_over(node, long) || operands.iter().any(is_long) => return None,
                _ => earliest,
            };
            ready.extend(nodes.into_iter().map(|node| (node, ready_from)));
        }
        let states = states.into_iter().enumerate().map(|(place, (state, sweep))| graph.carry(state, place, sweep));
        let states = states.collect::<Option<_>>()?;
        Some(Cut { graph, states })
    }

    fn goes_over(&self, node: Node, axis: Axis) -> bool {
        let within = |solution: &super::Solution| solution.solver.body.graph().0.axes().contains(&axis);
        self.axis(node) == axis || self.solution(node).is_some_and(within)
    }

    fn carry(&mut self, state: Node, place: usize, sweep: usize) -> Option<CutState> {
        let recurrence @ Recurrence { mut start, period, .. } = self.recurrence(state)?;
        let slots = self.axis(start);
        if period.is_some() {
            start = self.as_constant(start).map(|value| self.constant(value, Axis::SCALAR))?;
        }
        let carried = self.input(CutInput::Carried(place).input(), slots);
        self.retie(state, Recurrence { start: carried, ..recurrence });
        Some(CutState { sweep, start, end: self.last(state, slots), period })
    }
}
