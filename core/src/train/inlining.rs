//! Loads a ragged lookup's parameters straight onto the rows that read them, such as the lines of an order.
//!
//! An observation otherwise loads each of its distinct rows once, and then broadcasts them. The finish needs that, as its
//! diagonals must not meet a row twice. A step does not, and saves the crossing between the two axes in both directions.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::speculation::Speculation;
use crate::ir::dense::Uniformity;
use crate::ir::{Axis, Input, Node, Op, Program};

pub(super) struct Inlined {
    /// The axis of each such lookup, and the one that it is loaded on.
    pub maps: Vec<(Axis, Axis)>,
    pub gradient: Speculation,
}

impl Inlined {
    /// Takes each axis whose parameters are only broadcast, and all by one `(coarse, fine)` map that `suits`.
    pub fn new(loss: &Program, suits: impl Fn(Axis, Axis) -> bool) -> Option<Self> {
        let (mut graph, results) = loss.graph();
        let (needed, parameters) = (graph.needed(&results[..1]), graph.parameter_nodes(&results[..1]));
        let mut readers = BTreeMap::<Axis, Vec<(Input, Node)>>::new();
        for &(id, parameter) in &parameters {
            let own = needed.iter().filter(|&&node| graph.operands(node).contains(&parameter));
            readers.entry(graph.axis(parameter)).or_default().extend(own.map(|&node| (Input::Parameter(id), node)));
        }
        let (mut maps, mut loads) = (Vec::new(), HashMap::default());
        for (coarse, readers) in readers {
            let Some(fine) = readers.first().map(|&(_, node)| graph.axis(node)) else { continue };
            let is_broadcast = |node| matches!(graph.op(node), Some(Op::Broadcast(_))) && graph.axis(node) == fine;
            if readers.iter().all(|&(_, node)| is_broadcast(node)) && suits(coarse, fine) {
                maps.push((coarse, fine));
                loads.extend(readers.into_iter().map(|(input, node)| (node, graph.input(input, fine))));
            }
        }
        if maps.is_empty() {
            return None;
        }
        let results = graph.substitute(&results[..1], &loads);
        let (adjoint, trained) = graph.program(&results).adjoint();
        // Simplifying may have cancelled a parameter, whose gradient would then be missing.
        (trained.len() == parameters.len())
            .then(|| Self { maps, gradient: Speculation::new(adjoint.graph(), &Uniformity::default()) })
    }
}
