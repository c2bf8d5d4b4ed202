//! The compiled forms of a model's loss.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

use super::Trained;
use super::paths::Gated;
use crate::ir::{Axis, Binary, Input, ParameterId, Program};
use crate::kernel::Kernel;
use crate::model::{Model, Staged, StagedLoss};
use crate::settings::{Paths, Train};

pub struct Objective {
    /// An observation's loss.
    pub loss: Program,
    /// The loss, then its gradient in each of `trained`.
    pub adjoint: Program,
    pub kernel: Kernel,
    /// The parameters that the loss depends on.
    pub trained: Vec<Trained>,
    /// The data that the programs read.
    pub staged: Vec<Staged>,
    /// What steps run in place of `kernel`, if they follow only some paths.
    pub(super) gated: Option<Gated>,
    /// `kernel` with weak zeros, and whether that has given NaN where `kernel` does not.
    speculative: Kernel,
    needs_strong_zeros: AtomicBool,
    curvature: OnceLock<Kernel>,
}

impl Objective {
    pub fn new(model: &mut Model, train: &Train) -> Self {
        let StagedLoss { program: loss, columns: staged } = model.stage_loss();
        let (adjoint, parameters) = loss.adjoint();
        let trained = |id: ParameterId| {
            let parameter = &model.parameters[id.index()];
            let [low, high] = train.precision.narrow(parameter.bounds);
            Trained { id, rate: parameter.rate.unwrap_or(train.rate), low, high }
        };
        let trained = parameters.into_iter().map(trained).collect();
        let gated = (train.paths != Paths::All).then(|| Gated::new(&loss));
        let (graph, results) = adjoint.graph();
        let kernel = Kernel::of_nodes(&graph, &results);
        let speculative = Kernel::of_nodes(&graph.with_weak_zeros(&results), &results);
        let (needs_strong_zeros, curvature) = Default::default();
        Self { loss, adjoint, kernel, trained, staged, gated, speculative, needs_strong_zeros, curvature }
    }

    /// The `(coarse, fine)` maps that any of the kernels may ask for. Where `kernel` goes through an axis in between,
    /// another may have nothing to do there, and take both steps at once.
    pub fn maps(&self) -> Vec<(Axis, Axis)> {
        let steps = DiGraphMap::<Axis, ()>::from_edges(self.kernel.maps());
        let from = |coarse| Dfs::new(&steps, coarse).iter(&steps).skip(1).map(move |fine| (coarse, fine));
        steps.nodes().flat_map(from).collect()
    }

    /// Gives what `run` makes of `kernel`, but tries a quicker one first, which can err only by giving NaN.
    /// `run` also says whether all of its result is finite.
    pub(super) fn speculate<T>(&self, run: impl Fn(&Kernel) -> (T, bool)) -> (T, bool) {
        if self.needs_strong_zeros.load(Ordering::Relaxed) {
            return run(&self.kernel);
        }
        Some(run(&self.speculative)).filter(|(_, is_finite)| *is_finite).unwrap_or_else(|| {
            let (result, is_finite) = run(&self.kernel);
            self.needs_strong_zeros.fetch_or(is_finite, Ordering::Relaxed);
            (result, is_finite)
        })
    }

    /// Like `kernel`, with the Hessian's diagonal in place of the gradient.
    ///
    /// For a parameter of which an observation loads one row, that is exact. For a vector it is Hutchinson's
    /// estimate z ⊙ Hz, whose random signs z differ by observation, so that the errors cancel.
    pub(super) fn curvature(&self) -> &Kernel {
        self.curvature.get_or_init(|| {
            let (mut graph, mut results) = self.adjoint.graph();
            let inputs = graph.inputs(&results);
            for (trained, result) in self.trained.iter().zip(&mut results[1..]) {
                let axis = graph.axis(*result);
                let signs = if axis == Axis::SCALAR {
                    graph.constant(1.0, axis)
                } else {
                    graph.input(Input::Tangent(trained.id), axis)
                };
                let parameter = inputs.iter().filter(|(input, _)| *input == Input::Parameter(trained.id));
                let product =
                    graph.tangents(&[*result], &parameter.map(|&(_, node)| (node, signs)).collect::<Vec<_>>())[0];
                *result = graph.binary(Binary::Scale, signs, product);
            }
            Kernel::new(&graph.program(&results))
        })
    }
}
