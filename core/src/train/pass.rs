//! The sums over all observations that the finish asks for, each derived from the loss.

use super::kinks::Kinks;
use super::shape::squares;
use crate::ir::Binary::{Less, Mul, Scale};
use crate::ir::{Axis, Graph, Input, Node, Op, ParameterId, Program, Ternary, Unary};

/// A pass gives a total, and up to two sums for each parameter row. Some take a direction v.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The objective and its gradient, which must be finite.
    Checked,
    /// The objective; the gradient, and the losses of the observations that load a row.
    Gradient,
    /// The Hessian's diagonal, and the squares of the observations' gradients.
    ///
    /// Where an observation loads a vector, the diagonal is Hutchinson's estimate z ⊙ Hz. Its random signs z differ by
    /// observation, so that the errors cancel.
    Diagonal,
    /// Hv.
    Product,
    /// Hv, without the curvature of what is squared.
    GaussNewton,
    /// The gradient of vᵀHv.
    Third,
    /// The slope in the `abs` of a parameter.
    Weights,
    /// The distances from one kink, in all.
    Distance,
    /// Σ (v·g)², over the gradients g of the observations or of the clusters.
    Sandwich,
    /// Σ ±g likewise, with random signs that the first gate chooses.
    SandwichDraw,
}

impl Pass {
    pub(super) const KINDS: usize = Self::SandwichDraw as usize + 1;

    pub fn has_direction(self) -> bool {
        matches!(self, Self::Product | Self::GaussNewton | Self::Third | Self::Sandwich)
    }

    /// The results are the total's term, the first sum's for each parameter, and the second's. A clustered sandwich has
    /// v·g, and the name of the cluster.
    pub(super) fn derive(
        self,
        loss: &Program,
        kinks: &Kinks,
        cluster: Option<[Op<Node>; 2]>,
        is_smoothed: bool,
    ) -> (Graph, Vec<Node>) {
        let (mut graph, results) = match self {
            Self::Distance => return kinks.distance(loss),
            _ if is_smoothed => kinks.smoothed(loss),
            _ => loss.graph(),
        };
        let (loss, zero, parameters) = (results[0], graph.constant(0.0, Axis::SCALAR), graph.parameter_nodes(&results));
        let values = Vec::from_iter(parameters.iter().map(|&(_, node)| node));
        let directions =
            Vec::from_iter(parameters.iter().map(|&(id, node)| graph.input(Input::Tangent(id), graph.axis(node))));
        let seeds = Vec::from_iter(values.iter().copied().zip(directions.iter().copied()));
        let cluster = cluster.map(|halves| halves.map(|half| graph.add(half, Axis::SCALAR)));
        let gradient = graph.gradient(loss, &values);
        let results = match self {
            Self::Checked | Self::Distance => [vec![loss], gradient].concat(),
            Self::Gradient => {
                let shares = values.iter().map(|&value| graph.broadcast(loss, graph.axis(value)));
                [vec![loss], gradient, shares.collect()].concat()
            }
            Self::Diagonal => {
                let entries = gradient.iter().zip(&seeds).map(|(&slope, &seed)| diagonal(&mut graph, slope, seed));
                let entries = Vec::from_iter(entries);
                [vec![zero], entries, gradient.iter().map(|&slope| graph.binary(Mul, slope, slope)).collect()].concat()
            }
            Self::Product => [vec![zero], graph.tangents(&gradient, &seeds)].concat(),
            Self::GaussNewton => {
                let (squares, roots): (Vec<_>, Vec<_>) = squares(&graph, loss).into_iter().flatten().unzip();
                let moves = graph.tangents(&roots, &seeds);
                let moves =
                    Vec::from_iter(squares.into_iter().zip(moves).map(|(at, by)| (at, graph.binary(Mul, by, by))));
                let form = graph.tangents(&[loss], &moves)[0];
                [vec![zero], graph.gradient(form, &directions)].concat()
            }
            Self::Third => {
                let slope = graph.tangents(&[loss], &seeds);
                let form = graph.tangents(&slope, &seeds)[0];
                [vec![zero], graph.gradient(form, &values)].concat()
            }
            Self::Weights => {
                let absolute = Vec::from_iter(values.iter().map(|&value| graph.unary(Unary::Abs, value)));
                [vec![zero], graph.gradient(loss, &absolute)].concat()
            }
            Self::Sandwich => match (graph.tangents(&[loss], &seeds)[0], cluster) {
                (score, Some([high, low])) => vec![score, high, low],
                (score, None) => vec![graph.binary(Mul, score, score)],
            },
            Self::SandwichDraw => {
                let sign = random_sign(&mut graph, cluster, parameters.last().map_or(0, |(id, _)| id.index() + 1));
                [vec![zero], graph.pullback(loss, sign, &values)].concat()
            }
        };
        (graph, results)
    }
}

/// In a pass without a direction, a tangent reads as random signs.
fn diagonal(graph: &mut Graph, slope: Node, (value, signs): (Node, Node)) -> Node {
    let signs = if graph.axis(value) == Axis::SCALAR { graph.constant(1.0, Axis::SCALAR) } else { signs };
    let product = graph.tangents(&[slope], &[(value, signs)])[0];
    graph.binary(Scale, signs, product)
}

/// For each cluster, or else for each observation. No parameter has the number `unused`.
fn random_sign(graph: &mut Graph, cluster: Option<[Node; 2]>, unused: usize) -> Node {
    let Some([high, low]) = cluster else { return graph.input(Input::Tangent(ParameterId::new(unused)), Axis::SCALAR) };
    let draw = graph.input(Input::Gate(0), Axis::SCALAR);
    let uniform = graph.add(Op::Ternary(Ternary::Hash, draw, high, low), Axis::SCALAR);
    let (is_low, one) = (graph.binary_with(Less, uniform, 0.5), graph.constant(1.0, Axis::SCALAR));
    graph.mask(is_low, one, -1.0)
}
