//! The compiled forms of a model's loss.

use std::sync::OnceLock;

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

use super::assembly::Term;
use super::inlining::Inlined;
use super::kinks::Kinks;
use super::paths::Gated;
use super::speculation::Speculation;
use super::{Obstacle, Pass, Pattern, Plan, Shape, Trained, obstacles, uniformity};
use crate::ir::dense::{DensePlan, Uniformity};
use crate::ir::{Axis, Input, Node, Op, ParameterId, Program};
use crate::kernel::{Dense, Kernel, Segments};
use crate::model::{Model, Staged, StagedLoss};
use crate::settings::{Paths, Precision, Train};
use crate::star::TableId;

pub struct Objective {
    /// An observation's loss.
    pub loss: Program,
    /// The loss, then its gradient in each of `trained`.
    pub adjoint: Program,
    /// The parameters that the loss depends on.
    pub trained: Vec<Trained>,
    /// By parameter, how many of `trained` come before it.
    places: Vec<usize>,
    /// The data that the programs read.
    pub staged: Vec<Staged>,
    pub precision: Precision,
    pub shape: Shape,
    kinks: Kinks,
    uniformity: Uniformity,
    pub(super) cluster: Option<[Op<Node>; 2]>,
    pub(super) gradient: Speculation,
    /// What steps run in place of `gradient`, if they follow only some paths.
    pub(super) gated: Option<Gated>,
    /// Likewise, if they load some lookups onto finer axes.
    pub(super) inlined: Option<Inlined>,
    /// By [`Pass`], of the loss as it is and with its kinks smoothed.
    passes: [[OnceLock<Speculation>; 2]; Pass::KINDS],
    assemblies: [OnceLock<(Speculation, Vec<Term>)>; 2],
}

impl Objective {
    /// `rows` gives the size of a table that every observation loads whole.
    pub fn new(model: &mut Model, train: &Train, rows: &dyn Fn(TableId) -> usize) -> Self {
        let StagedLoss { program: loss, columns: staged, cluster } = model.stage_loss();
        let ((adjoint, parameters), precision, kinks) = (loss.adjoint(), model.precision(train), Kinks::of(&loss));
        let shape = Shape::new(model, &loss, &parameters, kinks.len());
        let trained = |(id, role): (ParameterId, &super::Role)| {
            let parameter = &model.parameters[id.index()];
            let [low, high] = precision.narrow(parameter.bounds);
            Trained { id, rate: if role.is_held { 0.0 } else { parameter.rate.unwrap_or(train.rate) }, low, high }
        };
        let place = |index: usize| parameters.partition_point(|id| id.index() < index);
        let places = (0..model.parameters.len()).map(place).collect();
        let trained = parameters.into_iter().zip(&shape.roles).map(trained).collect();
        let (gated, (graph, results)) = ((train.paths != Paths::All).then(|| Gated::new(&loss)), adjoint.graph());
        let mut gradient = Speculation::new((graph.clone(), results.clone()), &Uniformity::default());
        let uniformity = uniformity::find(model, &staged, &gradient.exact, rows);
        gradient.dense = DensePlan::new(&graph, &results, &uniformity).map(Dense::new);
        let (passes, assemblies) = Default::default();
        Self {
            loss,
            adjoint,
            trained,
            places,
            staged,
            precision,
            shape,
            kinks,
            uniformity,
            cluster,
            gradient,
            gated,
            inlined: None,
            passes,
            assemblies,
        }
    }

    /// Lets steps load ragged lookups onto the finer axes that read them. `most_rows` gives the length of the fine axis in the
    /// longest observation, for a `(coarse, fine)` map from such a lookup.
    pub fn inline_lookups(&mut self, most_rows: impl Fn(Axis, Axis) -> Option<usize>) {
        // No gradient can be on an axis that is taken in segments, and the memory must not decide the order of sums.
        let suits = |coarse, fine| most_rows(coarse, fine).is_some_and(|rows| rows <= Segments::NEVER_CUT);
        if self.gated.is_none() && self.gradient.dense.is_none() {
            self.inlined = Inlined::new(&self.loss, suits);
        }
    }

    /// The `(coarse, fine)` maps by which lookups are inlined.
    pub fn inlined_maps(&self) -> &[(Axis, Axis)] {
        self.inlined.as_ref().map_or(&[], |inlined| &inlined.maps)
    }

    #[inline(always)]
    pub(super) fn trained_place(&self, id: ParameterId) -> usize {
        self.places[id.index()]
    }

    /// Runs `adjoint`.
    pub fn kernel(&self) -> &Kernel {
        &self.gradient.exact
    }

    /// Whether its matrices are multiplied for many observations at once.
    pub fn has_matrix_products(&self) -> bool {
        self.gradient.dense.is_some()
    }

    /// The weights that look like a layer's, but are not multiplied so.
    pub fn obstacles_to_products(&self, model: &Model) -> Vec<(ParameterId, Obstacle)> {
        obstacles::find(model, &self.adjoint, &self.gradient, &self.uniformity)
    }

    /// How many observations to lay out side by side, given the mean `rows` of each axis, and whether they differ in those.
    pub fn tile_size(&self, plan: &Plan, rows: impl Fn(Axis) -> usize, is_ragged: bool) -> usize {
        /// A pass sums each of its many results once a tile, which then costs more than the second-level cache does.
        const LEAST_FOR_PASSES: usize = 128;
        /// Their kernels have no value on a matrix, so more observations fit in the cache.
        const FOR_MATRIX_PRODUCTS: usize = 32;
        let kernel = self.kernel();
        if self.has_matrix_products() {
            FOR_MATRIX_PRODUCTS
        } else if plan.epochs == 0 && kernel.axes() == [Axis::SCALAR] {
            kernel.tile_size(rows).max(LEAST_FOR_PASSES)
        } else if is_ragged {
            // A larger tile has more padding.
            kernel.tile_size(rows)
        } else {
            kernel.generated_tile_size(rows)
        }
    }

    /// The axis to read in segments, if a tile of so many `groups` of lanes would otherwise take over `bytes`.
    pub fn long_axis(&self, bytes: usize, groups: usize, rows: impl Fn(Axis) -> usize) -> Option<Axis> {
        let long = self.kernel().segmented_within(bytes, groups, rows)?.long;
        // Parameters are gathered and scattered whole.
        // Segments would also sum in another order than matrix products do.
        (self.kernel().result_axes().all(|axis| axis != long) && self.gradient.dense.is_none()).then_some(long)
    }

    pub(super) fn kernels_of(&self, pass: Pass, is_smoothed: bool) -> &Speculation {
        self.passes[pass as usize][usize::from(is_smoothed)].get_or_init(|| {
            // As a program and back, the graph has only what is needed, in order.
            let (graph, results) = pass.derive(&self.loss, &self.kinks, self.cluster, is_smoothed);
            let mut uniformity =
                if self.gradient.dense.is_some() { self.uniformity.clone() } else { Uniformity::default() };
            for id in self.trained.iter().map(|trained| trained.id).filter(|_| pass.has_direction()) {
                uniformity
                    .inputs
                    .extend(uniformity.inputs.contains(&Input::Parameter(id)).then_some(Input::Tangent(id)));
            }
            Speculation::new(graph.program(&results).graph(), &uniformity)
        })
    }

    /// A fit has one `pattern`.
    pub(super) fn assembly_kernels(&self, pattern: &Pattern, is_smoothed: bool) -> &(Speculation, Vec<Term>) {
        self.assemblies[usize::from(is_smoothed)].get_or_init(|| {
            let (mut graph, loss) = if is_smoothed { self.kinks.smoothed(&self.loss) } else { self.loss.graph() };
            let values = Vec::from_iter(graph.parameter_nodes(&loss).into_iter().map(|(_, node)| node));
            let slopes = graph.gradient(loss[0], &values);
            let (results, terms) = pattern.derive(&mut graph, &values, &slopes);
            (Speculation::new(graph.program(&results).graph(), &Uniformity::default()), terms)
        })
    }

    /// The `(coarse, fine)` maps that any of the kernels may ask for. Where `kernel` goes through an axis in between,
    /// another may have nothing to do there, and take both steps at once.
    pub fn maps(&self) -> Vec<(Axis, Axis)> {
        let steps = DiGraphMap::<Axis, ()>::from_edges(self.kernel().maps());
        let from = |coarse| Dfs::new(&steps, coarse).iter(&steps).skip(1).map(move |fine| (coarse, fine));
        steps.nodes().flat_map(from).collect()
    }
}
