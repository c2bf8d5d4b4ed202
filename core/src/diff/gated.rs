//! The adjoint along chosen paths.

use crate::ir::{Axis, Fork, Input, Program};

impl Program {
    /// As [`Self::adjoint`], with each path from a parameter to the result multiplied by the gates that it passes.
    /// With every gate at 1, that is the gradient.
    pub(crate) fn gated_adjoint(&self) -> (Program, Vec<Fork>) {
        let (mut graph, results) = self.graph();
        let parameters: Vec<_> =
            graph.parameter_nodes(&results[..1]).into_iter().map(|(id, x)| (id, x, graph.axis(x))).collect();
        let mut linear = vec![results[0]];
        for &(id, parameter, axis) in &parameters {
            let seed = graph.input(Input::Tangent(id), axis);
            linear.extend(graph.tangents(&results[..1], &[(parameter, seed)]));
        }
        let mut linear = graph.program(&linear);
        let forks = linear.gate_tuplings();

        let (mut graph, mut results) = linear.graph();
        let one = graph.constant(1.0, Axis::SCALAR);
        for (&(id, _, axis), result) in parameters.iter().zip(&mut results[1..]) {
            let seed = graph.input(Input::Tangent(id), axis);
            *result = graph.transpose(*result, one, &[seed])[0];
        }
        (graph.program(&results), forks)
    }
}
