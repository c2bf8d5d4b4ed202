//! Loop fusion: each step of a graph joins a loop over its axis in which its operands are ready, if there is one.

use foldhash::{HashMap, HashSet};

use super::layout::Maps;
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

/// The even stages are straight, and so is the last.
pub(super) fn fuse(graph: &Graph, results: &[Node], lane_maps: &Maps) -> Vec<Stage> {
    let steps = graph.schedule(results);
    let whole: HashSet<Node> = steps.iter().flat_map(|step| whole_operands(graph, step, lane_maps)).collect();
    let mut stages = vec![Stage::new(Axis::SCALAR)];
    // For each node, the first stage that may read it.
    let mut ready: HashMap<Node, usize> = HashMap::default();
    for step in steps {
        let nodes = step.nodes();
        let operands = nodes.iter().flat_map(|&node| graph.operands(node));
        // The slots of a state are filled before its loop, so not from a value that the same loop computes.
        let starts = nodes.iter().filter_map(|&node| graph.recurrence(node)).filter(|it| it.period.is_some());
        let after_starts = starts.map(|recurrence| ready[&recurrence.start] + 1);
        let earliest =
            operands.filter_map(|operand| ready.get(&operand).copied()).chain(after_starts).max().unwrap_or(0);
        let node = nodes[0];
        // Any loop from `earliest` on would do, but the last keeps the fewest temporaries alive.
        let mut last = |axis, direction| fit(&mut stages, axis, direction, |len| (earliest..len).rev());
        let (stage, ready_from) = match graph.definition(node) {
            _ if is_crossing(graph, node, lane_maps) => {
                let stage = last(Axis::SCALAR, None);
                (Some(stage), stage)
            }
            // These are read where they are used.
            Definition::Last(_) => (None, earliest + 1),
            Definition::Op(Op::Constant(_) | Op::Input(_) | Op::Position | Op::Broadcast(_))
                if !whole.contains(&node) =>
            {
                (None, earliest)
            }
            Definition::Op(Op::Aggregate(_, terms)) => {
                let stage = last(graph.axis(terms), Some(Direction::Ascending));
                (Some(stage), stage + 1)
            }
            definition => {
                let stage = match (graph.axis(node), definition) {
                    (Axis::SCALAR, _) => earliest.next_multiple_of(2),
                    // One call for all rows overlaps their long chains of arithmetic, and spares a loop's registers.
                    (_, Definition::Op(op)) if callee(op).is_some() => last(Axis::SCALAR, None),
                    (axis, _) => last(axis, graph.recurrence(node).map(|recurrence| recurrence.direction)),
                };
                (Some(stage), stage)
            }
        };
        ready.extend(nodes.into_iter().map(|node| (node, ready_from)));
        if let Some(stage) = stage {
            stages[stage].work.push(Work::Step(step));
        }
    }
    for (number, result) in results.iter().enumerate() {
        let stage = fit(&mut stages, graph.axis(*result), None, |len| ready[result]..len);
        stages[stage].work.push(Work::Result(number));
    }
    stages
}

/// Whether a node is a broadcast or an aggregate by one of the `lane_maps`.
pub(super) fn is_crossing(graph: &Graph, node: Node, lane_maps: &Maps) -> bool {
    match graph.op(node) {
        Some(Op::Broadcast(coarse)) => lane_maps.contains(&(graph.axis(coarse), graph.axis(node))),
        Some(Op::Aggregate(_, fine)) => lane_maps.contains(&(graph.axis(node), graph.axis(fine))),
        _ => false,
    }
}

/// The operands of which a step needs all rows at once, in a temporary.
fn whole_operands(graph: &Graph, step: &Step, lane_maps: &Maps) -> Vec<Node> {
    let Step::Single(node) = *step else { return Vec::new() };
    let needs_all =
        |&op: &Op<Node>| matches!(op, Op::Broadcast(_)) || callee(op).is_some() || is_crossing(graph, node, lane_maps);
    let op = graph.op(node).filter(needs_all);
    op.into_iter().flat_map(Op::operands).filter(|&operand| graph.axis(operand) != Axis::SCALAR).collect()
}

/// The first of the `candidates`, given the number of stages, that can take some work; or else a new loop.
fn fit<I: Iterator<Item = usize>>(
    stages: &mut Vec<Stage>,
    axis: Axis,
    direction: Option<Direction>,
    candidates: impl FnOnce(usize) -> I,
) -> usize {
    let fits = |stage: &Stage| stage.axis == axis && stage.direction.zip(direction).is_none_or(|(a, b)| a == b);
    let place = candidates(stages.len()).find(|&place| fits(&stages[place])).unwrap_or_else(|| {
        stages.extend([axis, Axis::SCALAR].map(Stage::new));
        stages.len() - 2
    });
    stages[place].direction = stages[place].direction.or(direction);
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
        let loops = |results: &[Node]| fuse(&graph, results, &[]).iter().filter(|stage| stage.axis == week).count();
        assert_eq!([loops(&[sum, squares, square]), loops(&[squares, share])], [1, 2]);
    }
}
