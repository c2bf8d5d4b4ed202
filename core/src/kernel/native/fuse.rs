//! Loop fusion: each step of a graph joins the first loop over its axis in which its operands are ready.

use foldhash::{HashMap, HashSet};

use super::primitives::callee;
use crate::ir::{Axis, Definition, Direction, Graph, Node, Op, Step};

/// A loop, or on the scalar axis the straight code between two loops.
pub(super) struct Stage {
    pub axis: Axis,
    /// `None` while any order will do.
    pub direction: Option<Direction>,
    pub work: Vec<Work>,
}

pub(super) enum Work {
    Step(Step),
    /// Writes the result with this number.
    Result(usize),
}

/// The stages alternate, and the first and the last are straight.
pub(super) fn fuse(graph: &Graph, results: &[Node]) -> Vec<Stage> {
    let steps = graph.schedule(results);
    let whole: HashSet<Node> = steps.iter().flat_map(|step| whole_operands(graph, step)).collect();
    let mut stages = vec![Stage::new(Axis::SCALAR)];
    // For each node, the first stage that may read it.
    let mut ready: HashMap<Node, usize> = HashMap::default();
    for step in steps {
        let nodes = step.nodes();
        let operands = nodes.iter().flat_map(|&node| graph.operands(node));
        let earliest = operands.filter_map(|operand| ready.get(&operand).copied()).max().unwrap_or(0);
        let node = nodes[0];
        let join = |axis, direction| join(&mut stages, earliest, axis, direction, Work::Step(step));
        let stage = match graph.definition(node) {
            Definition::Last(_) => earliest + 1,
            // These are read where they are used.
            Definition::Op(Op::Constant(_) | Op::Input(_) | Op::Position | Op::Broadcast(_))
                if !whole.contains(&node) =>
            {
                earliest
            }
            Definition::Op(Op::Aggregate(_, terms)) => join(graph.axis(terms), Some(Direction::Ascending)) + 1,
            // One call for all rows overlaps their long chains of arithmetic, and leaves the loops their registers.
            Definition::Op(op) if callee(op).is_some() => join(Axis::SCALAR, None),
            _ => join(graph.axis(node), graph.recurrence(node).map(|recurrence| recurrence.direction)),
        };
        ready.extend(nodes.into_iter().map(|node| (node, stage)));
    }
    for (number, result) in results.iter().enumerate() {
        join(&mut stages, ready[result], graph.axis(*result), None, Work::Result(number));
    }
    stages
}

/// The operands of which a step needs all rows at once, in a temporary.
fn whole_operands(graph: &Graph, step: &Step) -> Vec<Node> {
    let Step::Single(node) = *step else { return Vec::new() };
    let op = graph.op(node).filter(|&op| matches!(op, Op::Broadcast(_)) || callee(op).is_some());
    op.into_iter().flat_map(Op::operands).filter(|&operand| graph.axis(operand) != Axis::SCALAR).collect()
}

fn join(stages: &mut Vec<Stage>, earliest: usize, axis: Axis, direction: Option<Direction>, work: Work) -> usize {
    let fits = |stage: &Stage| stage.axis == axis && stage.direction.zip(direction).is_none_or(|(a, b)| a == b);
    let place = (earliest..stages.len()).find(|&place| fits(&stages[place])).unwrap_or_else(|| {
        stages.extend([axis, Axis::SCALAR].map(Stage::new));
        stages.len() - 2
    });
    let stage = &mut stages[place];
    stage.direction = stage.direction.or(direction);
    stage.work.push(work);
    place
}

impl Stage {
    fn new(axis: Axis) -> Self {
        Self { axis, direction: None, work: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Aggregator, Binary, DataId, Input};

    #[test]
    fn a_loop_ends_only_where_a_total_is_needed() {
        let (mut graph, week) = (Graph::default(), Axis::new(1));
        let x = graph.input(Input::Data(DataId::new(0)), week);
        let square = graph.binary(Binary::Mul, x, x);
        let [sum, squares] = [x, square].map(|terms| graph.aggregate(Aggregator::Sum, terms, Axis::SCALAR));
        let everywhere = graph.broadcast(sum, week);
        let share = graph.binary(Binary::Div, x, everywhere);
        let loops = |results: &[Node]| fuse(&graph, results).iter().filter(|stage| stage.axis == week).count();
        assert_eq!([loops(&[sum, squares, square]), loops(&[squares, share])], [1, 2]);
    }
}
