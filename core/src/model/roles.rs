//! The part that each parameter plays, and what a fit then needs.

use foldhash::HashMap;

use super::{Model, Place, Prior};
use crate::ir::{Binary, Input, Node, Op, ParameterId, Ternary, Unary};
use crate::settings::{Precision, Train};

impl Model {
    pub fn parameters_in(&self, node: Node) -> Vec<ParameterId> {
        self.graph.parameter_nodes(&[node]).into_iter().map(|(id, _)| id).collect()
    }

    pub(crate) fn note_places(&mut self, argument: Node, place: Place) {
        self.statistics.places.extend(self.parameters_in(argument).into_iter().map(|id| (id, place)));
    }

    /// Whether a parameter stands in one of some `places`, and in no mean.
    pub fn stands_only_in(&self, id: ParameterId, places: &[Place]) -> bool {
        let stands_in = |place: &Place| self.statistics.places.contains(&(id, *place));
        places.iter().any(stands_in) && !stands_in(&Place::Mean)
    }

    pub fn prior(&self, id: ParameterId) -> Option<&Prior> {
        self.statistics.priors.iter().find(|prior| prior.parameter == id)
    }

    pub fn is_penalized(&self, id: ParameterId) -> bool {
        self.statistics.penalties.iter().any(|penalty| self.parameters_in(penalty.value).contains(&id))
    }

    /// Whether rows are integrated out: some prior has a scale to learn.
    pub fn learns_priors(&self) -> bool {
        let is_learned = |id: ParameterId| self.parameters[id.index()].rate != Some(0.0);
        self.statistics.places.iter().any(|&(id, place)| place == Place::PriorScale && is_learned(id))
    }

    /// Whether epochs alone would not do.
    pub fn needs_optimum(&self) -> bool {
        self.statistics.errors.is_some() || self.learns_priors()
    }

    /// By default, single precision is only for a job that asks for epochs.
    pub fn precision(&self, train: &Train) -> Precision {
        let is_exact = train.epochs.is_none_or(|epochs| epochs == 0 && train.finish > Some(0)) || self.needs_optimum();
        train.precision.unwrap_or(if is_exact { Precision::F64 } else { Precision::F32 })
    }

    /// Whether the bounds of the parameters allow a value below zero. Data are taken on trust.
    pub(crate) fn can_be_negative(&self, value: Node) -> bool {
        let (graph, learned) = (&self.graph, self.graph.dependents(&[value], |node| self.is_parameter(node)));
        let mut negative = HashMap::default();
        for node in graph.ordered(&[value]) {
            let can = |operand: Node| negative.get(&operand).copied().unwrap_or(true);
            let can = match graph.op(node) {
                _ if !learned.contains(&node) => graph.as_constant(node).is_some_and(|constant| constant < 0.0),
                Some(Op::Input(Input::Parameter(id))) => self.parameters[id.index()].bounds[0] < 0.0,
                Some(Op::Unary(Unary::Exp | Unary::Sqrt | Unary::Abs | Unary::Sigmoid | Unary::Softplus, _)) => false,
                Some(Op::Unary(Unary::Recip | Unary::Log1p | Unary::Expm1 | Unary::Tanh | Unary::Mark(_), x))
                | Some(Op::Broadcast(x) | Op::Aggregate(_, x) | Op::Binary(Binary::Pow, x, _)) => can(x),
                Some(Op::Binary(Binary::Mul, a, b)) if a == b => false,
                Some(Op::Binary(Binary::Max, a, b)) => can(a) && can(b),
                Some(Op::Binary(Binary::Add | Binary::Mul | Binary::Scale | Binary::Div | Binary::Min, a, b))
                | Some(Op::Ternary(Ternary::If, _, a, b)) => can(a) || can(b),
                _ => true,
            };
            negative.insert(node, can);
        }
        negative[&value]
    }
}
