//! What the form of a loss tells the finish, before it has seen a number.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::kinks::{sloped, sloped_operands};
use crate::ir::Binary::{Add, Div, Mul, Scale, Sub};
use crate::ir::{Aggregator, Axis, Binary, Graph, Input, Node, Op, ParameterId, Program, Ternary, Unary};
use crate::model::{Model, Place};

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// One for each trained parameter.
    pub roles: Vec<Role>,
    /// The places of parameters of which each observation loads the same row, or a vector for that row.
    pub families: Vec<Vec<usize>>,
    /// The places of two parameters that are added, where the table of the second lies below that of the first.
    pub nests: Vec<[usize; 2]>,
    /// The loss adds up functions of one linear predictor each, as in a generalised linear model.
    pub is_linear: bool,
    pub is_least_squares: bool,
    /// A hidden layer feeds another, by weights that observations share.
    pub is_network: bool,
    pub kinks: usize,
    /// Whether what multiplies the `abs` of a parameter is learned too.
    pub has_learned_weights: bool,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Role {
    pub is_bare: bool,
    /// An observation loads one of its rows.
    pub is_single: bool,
    /// It has `rate 0`, or `is_marginal`.
    pub is_held: bool,
    /// A scale that is learned by the marginal likelihood.
    pub is_marginal: bool,
    /// Its rows have a prior, and are integrated out.
    pub is_integrated: bool,
    /// It stands in an sd, or is a bare parameter in the penalty of a table.
    pub is_scale: bool,
    /// A bare parameter that is added to, or multiplies, a parameter of a table.
    pub is_intercept: bool,
    /// A bare factor of rows that have a prior around zero. It gains without end by growing as they shrink.
    pub undoes_prior: bool,
    /// The loss reads its `abs`.
    pub has_abs: bool,
}

impl Shape {
    pub(super) fn new(model: &Model, loss: &Program, trained: &[ParameterId], kinks: usize) -> Self {
        let (mut graph, results) = loss.graph();
        let (loss, nodes) = (results[0], BTreeMap::from_iter(graph.parameter_nodes(&results)));
        let is_bare = |id: ParameterId| model.parameters[id.index()].table.is_none();
        let ([sums, products], sloped) =
            ([[Add, Sub], [Mul, Div]].map(|it| joined(&graph, loss, it)), sloped(&graph, loss));
        let beside_tables = sums.iter().chain(&products).filter(|members| !members.iter().copied().all(is_bare));
        let intercepts = HashSet::from_iter(beside_tables.flatten().copied().filter(|&id| is_bare(id)));
        let mut role = |id: &ParameterId| {
            let (id, is_fixed) = (*id, model.parameters[id.index()].rate == Some(0.0));
            let is_integrated = model.learns_priors()
                && model.prior(id).is_some_and(|prior| !is_bare(id) || model.is_learned(prior.sd));
            let is_centred = |other: &ParameterId| {
                model.prior(*other).is_some_and(|it| model.graph.as_constant(it.mean) == Some(0.0))
            };
            let is_unchecked =
                !is_fixed && !model.is_penalized(id) && model.parameters[id.index()].bounds[1].is_infinite();
            let spreads = model.stands_only_in(id, &[Place::Scale, Place::Dispersion, Place::PriorScale]);
            let is_marginal = model.learns_priors() && spreads && !is_integrated && !is_fixed;
            let mut of_tables = model.statistics.penalties.iter().filter(|penalty| penalty.table.is_some());
            let weighs = is_bare(id) && of_tables.any(|penalty| model.parameters_in(penalty.value).contains(&id));
            Role {
                is_bare: is_bare(id),
                is_single: graph.axis(nodes[&id]) == Axis::SCALAR,
                is_held: is_fixed || is_marginal,
                is_marginal,
                is_integrated: is_integrated && !is_fixed,
                is_scale: model.stands_only_in(id, &[Place::Scale, Place::PriorScale])
                    || weighs && model.parameters[id.index()].bounds[0] >= 0.0,
                is_intercept: intercepts.contains(&id),
                undoes_prior: is_bare(id)
                    && is_unchecked
                    && products.iter().any(|it| it.contains(&id) && it.iter().any(is_centred)),
                has_abs: sloped.contains(&graph.unary(Unary::Abs, nodes[&id])),
            }
        };
        let roles = Vec::from_iter(trained.iter().map(&mut role));

        let mut families = BTreeMap::<_, Vec<usize>>::new();
        for (place, id) in trained.iter().enumerate().filter(|(place, _)| !roles[*place].is_held) {
            if !model.star.is_ragged(graph.axis(nodes[id])) {
                let owners = model.parameters[id.index()].table.map(|table| model.star.owners(table));
                families.entry(owners.unwrap_or_default()).or_default().push(place);
            }
        }
        let (terms, table) =
            (joined(&graph, loss, [Add; 2]), |place: usize| model.parameters[trained[place].index()].table);
        let is_nest = |&[coarse, fine]: &[usize; 2]| {
            let is_above = |(coarse, fine)| coarse != fine && model.star.relations.routes_from(fine).reaches(coarse);
            [coarse, fine].iter().all(|&place| roles[place].is_single && !roles[place].is_held)
                && table(coarse).zip(table(fine)).is_some_and(is_above)
                && model.is_penalized(trained[fine])
                && terms.iter().any(|terms| [coarse, fine].iter().all(|&place| terms.contains(&trained[place])))
        };
        let pairs = (0..trained.len()).flat_map(|coarse| (0..trained.len()).map(move |fine| [coarse, fine]));
        let nests = pairs.filter(is_nest).collect();
        let moves = |(_, role): &(_, &Role)| !role.is_held && !role.is_scale;
        let predictors = HashSet::from_iter(trained.iter().zip(&roles).filter(moves).map(|(id, _)| nodes[id]));
        let absolute = Vec::from_iter(nodes.values().map(|&node| graph.unary(Unary::Abs, node)));
        let weights = graph.gradient(loss, &absolute);
        Self {
            is_linear: is_linear(&graph, loss, &predictors),
            is_network: is_network(model, &graph, loss),
            is_least_squares: squares(&graph, loss).is_some(),
            has_learned_weights: !graph.parameter_nodes(&weights).is_empty(),
            families: families.into_values().collect(),
            nests,
            roles,
            kinks,
        }
    }

    /// Whether any scale is learned by the marginal likelihood.
    pub(super) fn learns_scales(&self) -> bool {
        self.roles.iter().any(|role| role.is_marginal)
    }

    /// Whether each observation reads one row of one table, and no other parameter.
    pub fn is_separable(&self) -> bool {
        self.families.len() <= 1 && self.roles.iter().all(|role| role.is_held || role.is_single)
    }
}

/// The operands that a node has a slope in and that are `learned`, and whether it is linear in them.
fn linearity(graph: &Graph, node: Node, learned: &HashSet<Node>) -> (Vec<Node>, bool) {
    let operands = Vec::from_iter(sloped_operands(graph, node).into_iter().filter(|it| learned.contains(it)));
    let is_linear = match graph.op(node) {
        Some(Op::Binary(Mul | Scale, ..)) => operands.len() == 1,
        Some(Op::Binary(Div, _, fixed) | Op::Ternary(Ternary::If, fixed, ..)) => !learned.contains(&fixed),
        Some(Op::Binary(Add | Sub, ..) | Op::Unary(Unary::Neg | Unary::Require(_), _)) => true,
        op => matches!(op, Some(Op::Input(_) | Op::Broadcast(_) | Op::Aggregate(Aggregator::Sum, _))),
    };
    (operands, is_linear)
}

fn is_linear(graph: &Graph, loss: Node, parameters: &HashSet<Node>) -> bool {
    #[derive(Clone, Copy)]
    struct Form {
        /// The one linear predictor that the value is a function of.
        predictor: Option<Node>,
        is_affine: bool,
    }
    let (learned, mut forms) = (graph.dependents(&[loss], |node| parameters.contains(&node)), HashMap::default());
    for node in graph.ordered(&[loss]).into_iter().filter(|node| learned.contains(node)) {
        let (operands, is_linear) = linearity(graph, node, &learned);
        let Some(operands) = operands.iter().map(|it| forms.get(it).copied()).collect::<Option<Vec<Form>>>() else {
            return false;
        };
        let is_affine = is_linear && operands.iter().all(|form| form.is_affine);
        let first = operands.first().map_or(Some(node), |form| form.predictor);
        let shared = first.filter(|_| operands.iter().all(|form| form.predictor == first));
        if !is_linear && shared.is_none() {
            return false;
        }
        forms.insert(node, Form { predictor: shared.or(is_affine.then_some(node)), is_affine });
    }
    true
}

fn is_network(model: &Model, graph: &Graph, loss: Node) -> bool {
    let star = &model.star;
    // The weights' table and the inputs, if a node is a weighted sum.
    let layer = |node: Node| {
        let Op::Aggregate(Aggregator::Sum, terms) = graph.op(node)? else { return None };
        let terms = if let Op::Ternary(Ternary::If, _, present, _) = graph.op(terms)? { present } else { terms };
        let Op::Binary(Mul, a, b) = graph.op(terms)? else { return None };
        [[a, b], [b, a]].into_iter().find_map(|[weights, inputs]| {
            let weights = if let Op::Broadcast(source) = graph.op(weights)? { source } else { weights };
            let Op::Input(input @ Input::Parameter(_)) = graph.op(weights)? else { return None };
            Some((model.table_of(input).filter(|&table| star.owners(table).is_empty())?, inputs))
        })
    };
    let is_hidden = |node: Node| {
        graph.axis(node) != Axis::SCALAR && layer(node).is_some_and(|(table, _)| star.catalog()[table].cross.is_some())
    };
    let after_hidden = graph.dependents(&[loss], is_hidden);
    let is_activation = |node: Node| after_hidden.contains(&node) && !linearity(graph, node, &after_hidden).1;
    let activated = graph.dependents(&[loss], is_activation);
    graph.needed(&[loss]).into_iter().filter_map(layer).any(|(_, inputs)| activated.contains(&inputs))
}

/// The squares that a loss adds up, each with its root, if it is linear in all else.
pub(super) fn squares(graph: &Graph, loss: Node) -> Option<Vec<(Node, Node)>> {
    let learned = graph.dependents(&[loss], |node| matches!(graph.op(node), Some(Op::Input(Input::Parameter(_)))));
    let (mut squares, mut seen, mut pending) = (Vec::new(), HashSet::default(), vec![loss]);
    while let Some(node) = pending.pop() {
        match (graph.op(node), linearity(graph, node, &learned)) {
            (_, (operands, true)) => pending.extend(operands.into_iter().filter(|&operand| seen.insert(operand))),
            (Some(Op::Binary(Mul, a, b)), _) if a == b => squares.push((node, a)),
            _ => return None,
        }
    }
    Some(squares)
}

/// The parameters that stand as they are in each chain of some operations.
fn joined(graph: &Graph, loss: Node, joins: [Binary; 2]) -> Vec<BTreeSet<ParameterId>> {
    let mut members = BTreeMap::<Node, BTreeSet<ParameterId>>::new();
    for node in graph.ordered(&[loss]) {
        let of = |operand| members.get(&operand).cloned().unwrap_or_default();
        let own = match graph.op(node) {
            Some(Op::Input(Input::Parameter(id))) => BTreeSet::from([id]),
            Some(Op::Broadcast(operand)) => of(operand),
            Some(Op::Binary(op, a, b)) if joins.contains(&op) => &of(a) | &of(b),
            _ => continue,
        };
        members.insert(node, own);
    }
    members.into_values().collect()
}
