//! Turns stages into blocks, and gives a place in memory to each value that leaves its block.

use foldhash::HashMap;

use super::block::{Block, Call, Crossing, Loops, Statement, Value};
use super::fuse::{Stage, Work, is_crossing};
use super::layout::{Layout, Maps, Place, Port, Source};
use super::primitives::callee;
use crate::ir::{Aggregator, Axis, Definition, Graph, Node, Op, Step};
use crate::kernel::{Function, three_operands};

pub(super) fn lower(graph: &Graph, stages: Vec<Stage>, results: &[Node], lane_maps: &Maps) -> Loops {
    let ports = (0..)
        .zip(results)
        .map(|(number, &result)| Port { axis: graph.axis(result), source: Source::Result(number) })
        .collect();
    let (layout, (blocks, computed, stored, carries)) = (Layout { ports, ..Layout::default() }, Default::default());
    let mut lowerer = Lowerer { graph, lane_maps, layout, blocks, computed, stored, carries };
    for Stage { axis, direction, work } in stages {
        let steps = work.iter().filter_map(|work| if let Work::Step(step) = work { Some(step) } else { None });
        steps.flat_map(Step::nodes).for_each(|node| lowerer.prepare(node));
        lowerer.blocks.push(Block::new(axis, direction));
        for work in work {
            match work {
                Work::Step(Step::Single(node)) => lowerer.single(node),
                Work::Step(Step::Scan { states, body }) => lowerer.scan(&states, &body),
                Work::Result(number) => {
                    let value = lowerer.value(results[number]);
                    lowerer.block().write(Place::Port(number), value);
                }
            }
        }
    }
    let Lowerer { blocks, mut layout, .. } = lowerer;
    let needs =
        |(number, block): (usize, &Block)| block.needs().into_iter().map(move |(it, time)| (it, (number, time)));
    layout.share_buffers(blocks.iter().enumerate().flat_map(needs));
    Loops { blocks, layout }
}

struct Lowerer<'a> {
    graph: &'a Graph,
    lane_maps: &'a Maps,
    layout: Layout,
    blocks: Vec<Block>,
    /// The block that computes a node, and its value there.
    computed: HashMap<Node, (usize, Value)>,
    /// The nodes that are computed in memory: aggregates, crossings, and calls for a whole axis.
    stored: HashMap<Node, Place>,
    /// For each state, the slots that carry it to later rows and so end with its last values.
    carries: HashMap<Node, Place>,
}

impl Lowerer<'_> {
    fn block(&mut self) -> &mut Block {
        self.blocks.last_mut().expect("the first stage needs no preparing")
    }

    /// Gives a state or an aggregate its start, before its loop.
    fn prepare(&mut self, node: Node) {
        match self.graph.definition(node) {
            Definition::State(recurrence) => {
                let slots = self.graph.axis(recurrence.start);
                self.blocks.push(Block::new(slots, None));
                let start = self.value(recurrence.start);
                let carry = self.store(start, slots);
                self.carries.insert(node, carry);
            }
            Definition::Op(Op::Aggregate(aggregator, _)) => {
                self.blocks.push(Block::new(self.graph.axis(node), None));
                let identity = self.block().constant(aggregator.identity());
                let total = self.store(identity, self.graph.axis(node));
                self.stored.insert(node, total);
            }
            _ => {}
        }
    }

    fn single(&mut self, node: Node) {
        let value = match self.graph.op(node).map(|op| (op, callee(op))) {
            Some((op, _)) if is_crossing(self.graph, node, self.lane_maps) => return self.cross(node, op),
            Some((Op::Aggregate(aggregator, terms), _)) => return self.aggregate(node, aggregator, terms),
            Some((op, Some(function))) if self.graph.axis(node) != self.block().axis => {
                let from = op.map(|operand| self.place(operand));
                let to = self.call(function, self.graph.axis(node), from);
                self.stored.insert(node, to);
                return;
            }
            Some((op, Some(function))) => {
                let from = op.map(|operand| self.value(operand)).map(|value| self.store(value, Axis::SCALAR));
                let to = self.call(function, Axis::SCALAR, from);
                self.block().read(to)
            }
            Some((op, None)) if op.is_elementwise() => {
                let op = op.map(|operand| self.value(operand));
                self.block().spell(op)
            }
            _ => self.value(node),
        };
        self.computed.insert(node, (self.blocks.len() - 1, value));
    }

    fn scan(&mut self, states: &[Node], body: &[Node]) {
        let slot = |state: &Node| match (self.carries[state], self.graph.recurrence(*state).and_then(|it| it.period)) {
            (Place::Temporary(slots), Some(period)) => Place::Cyclic(slots, period),
            (carry, _) => carry,
        };
        let carries: Vec<Place> = states.iter().map(slot).collect();
        for (&state, &carry) in states.iter().zip(&carries) {
            let value = self.block().read(carry);
            self.computed.insert(state, (self.blocks.len() - 1, value));
        }
        body.iter().for_each(|&node| self.single(node));
        for (recurrence, carry) in states.iter().filter_map(|&state| self.graph.recurrence(state)).zip(carries) {
            let next = self.value(recurrence.next);
            self.block().write(carry, next);
        }
    }

    fn aggregate(&mut self, node: Node, aggregator: Aggregator, terms: Node) {
        let (place, term) = (self.stored[&node], self.value(terms));
        let block = self.block();
        let total = block.read(place);
        let total = block.spell(Op::Binary(aggregator.combiner(), total, term));
        block.write(place, total);
    }

    fn cross(&mut self, node: Node, op: Op<Node>) {
        let (operand, own) = (op.operands()[0], self.graph.axis(node));
        let (from, other) = (self.place(operand), self.graph.axis(operand));
        let to = *self.stored.entry(node).or_insert_with(|| self.layout.reserve(own));
        let crossing = match op {
            Op::Aggregate(aggregator, _) => {
                Crossing { aggregator: Some(aggregator), coarse: own, fine: other, to, from }
            }
            _ => Crossing { aggregator: None, coarse: other, fine: own, to, from },
        };
        self.block().add(Statement::Crossing(crossing));
    }

    fn call(&mut self, function: Function, axis: Axis, op: Op<Place>) -> Place {
        let (to, from) = (self.layout.reserve(axis), three_operands(&op.operands()));
        self.block().add(Statement::Call(Call { function, axis, to, from }));
        to
    }

    fn store(&mut self, value: Value, axis: Axis) -> Place {
        let place = self.layout.reserve(axis);
        self.block().write(place, value);
        place
    }

    /// A node's value in the current block.
    fn value(&mut self, node: Node) -> Value {
        let axis = self.graph.axis(node);
        let place = match (self.computed.get(&node), self.graph.definition(node)) {
            (Some(&(block, value)), _) if block == self.blocks.len() - 1 => return value,
            (_, Definition::Op(Op::Constant(bits))) => return self.block().add(Statement::Constant(bits)),
            (_, Definition::Op(Op::Input(input))) => self.layout.port(axis, Source::Input(input)),
            (_, Definition::Op(Op::Position)) => self.layout.port(axis, Source::Position),
            (_, Definition::Op(Op::Broadcast(source))) if self.graph.axis(source) == Axis::SCALAR => {
                return self.value(source);
            }
            (_, Definition::Op(Op::Broadcast(source))) if !self.stored.contains_key(&node) => self.place(source),
            _ => self.place(node),
        };
        self.block().read(place)
    }

    /// Where an earlier block leaves all rows of a node.
    fn place(&mut self, node: Node) -> Place {
        if let Definition::Last(state) = self.graph.definition(node) {
            return self.carries[&state];
        }
        let Some(&(block, value)) = self.computed.get(&node) else { return self.stored[&node] };
        *self.blocks[block].kept.entry(value).or_insert_with(|| self.layout.reserve(self.graph.axis(node)))
    }
}
