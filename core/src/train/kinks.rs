//! The places where a loss has no derivative, and the loss with those rounded off.

use foldhash::{HashMap, HashSet};

use crate::ir::Binary::{Add, Div, Less, Max, Min, Mul, Sub};
use crate::ir::{Aggregator, Axis, Binary, Graph, Input, Node, Op, Program, Ternary, Unary};

/// Each `abs`, `min` and `max` that a slope passes through, by the number of its variable. The `abs` of a parameter
/// itself is not among them: the finish treats it exactly.
pub(super) struct Kinks(Vec<usize>);

impl Kinks {
    /// In a staged loss, every operation depends on a parameter.
    pub fn of(loss: &Program) -> Self {
        let mut found = Vec::new();
        let (graph, results) = loss.rewritten(&mut |graph, variable, op, axis| {
            let node = graph.add(op, axis);
            let is_kink = match op {
                Op::Unary(Unary::Abs, x) => !matches!(graph.op(x), Some(Op::Input(_))),
                _ => matches!(op, Op::Binary(Min | Max, ..)),
            };
            found.extend(is_kink.then_some((variable.index(), node)));
            node
        });
        let sloped = sloped(&graph, results[0]);
        Self(found.into_iter().filter(|(_, node)| sloped.contains(node)).map(|(variable, _)| variable).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The loss with a parabola in place of kink k, as far from it as [`Input::Gate`] k says, and elsewhere as it was.
    pub fn smoothed(&self, loss: &Program) -> (Graph, Vec<Node>) {
        self.rewrite(loss, |graph, gate, op, exact| {
            let (axis, gap) = (graph.axis(exact), gap(graph, op));
            let width = graph.broadcast(gate, axis);
            let (distance, square) = (graph.unary(Unary::Abs, gap), graph.binary(Mul, gap, gap));
            let (is_near, ratio) = (graph.binary(Less, distance, width), graph.binary(Div, square, width));
            let doubled = graph.binary(Add, ratio, width);
            let mut smooth = graph.binary_with(Mul, doubled, 0.5);
            if let Op::Binary(op, a, b) = op {
                let sum = graph.binary(Add, a, b);
                let doubled = graph.binary(if op == Max { Add } else { Sub }, sum, smooth);
                smooth = graph.binary_with(Mul, doubled, 0.5);
            }
            graph.conditional(is_near, smooth, exact)
        })
    }

    /// How far an observation is from the kink whose [`Input::Gate`] is 1.
    pub fn distance(&self, loss: &Program) -> (Graph, Vec<Node>) {
        let mut gaps = Vec::new();
        let (mut graph, _) = self.rewrite(loss, |graph, gate, op, exact| {
            gaps.push((gate, gap(graph, op)));
            exact
        });
        let mut sum = graph.constant(0.0, Axis::SCALAR);
        for (gate, gap) in gaps {
            let distance = graph.unary(Unary::Abs, gap);
            let is_finite = graph.binary_with(Less, distance, f64::INFINITY);
            let distance = graph.mask(is_finite, distance, 0.0);
            let farthest = graph.aggregate(Aggregator::Max, distance, Axis::SCALAR);
            let chosen = graph.binary(Mul, gate, farthest);
            sum = graph.binary(Add, sum, chosen);
        }
        (graph, vec![sum])
    }

    /// `replace` is given each kink's gate, operation and value.
    fn rewrite(
        &self,
        loss: &Program,
        mut replace: impl FnMut(&mut Graph, Node, Op<Node>, Node) -> Node,
    ) -> (Graph, Vec<Node>) {
        let gates: HashMap<usize, u32> = self.0.iter().copied().zip(0..).collect();
        loss.rewritten(&mut |graph, variable, op, axis| {
            let exact = graph.add(op, axis);
            let Some(&gate) = gates.get(&variable.index()) else { return exact };
            let gate = graph.input(Input::Gate(gate), Axis::SCALAR);
            replace(graph, gate, op, exact)
        })
    }
}

/// What is zero at a kink.
fn gap(graph: &mut Graph, op: Op<Node>) -> Node {
    match op {
        Op::Binary(_, a, b) => graph.binary(Sub, a, b),
        _ => op.operands()[0],
    }
}

/// The nodes that `loss` has a slope in.
pub(super) fn sloped(graph: &Graph, loss: Node) -> HashSet<Node> {
    let (mut seen, mut pending) = (HashSet::from_iter([loss]), vec![loss]);
    while let Some(node) = pending.pop() {
        pending.extend(sloped_operands(graph, node).into_iter().filter(|&operand| seen.insert(operand)));
    }
    seen
}

pub(super) fn sloped_operands(graph: &Graph, node: Node) -> Vec<Node> {
    match graph.op(node) {
        Some(Op::Ternary(Ternary::If, _, then, otherwise)) => vec![then, otherwise],
        Some(Op::Unary(Unary::Detach | Unary::Sign, _))
        | Some(Op::Binary(Less | Binary::LessEqual | Binary::Equal | Binary::NotEqual, ..)) => Vec::new(),
        _ => graph.operands(node),
    }
}
