//! Writes each value on a matrix as a sum of terms, and its sums as products.

use foldhash::{HashMap, HashSet};

use super::plan::Uniformity;
use crate::ir::Binary::{Add, Div, Mul, NotEqual, Scale, Sub};
use crate::ir::{Aggregator, Axis, Graph, Input, Node, Op, Ternary, Unary};

/// Beyond these, the products would cost more than the plain loops.
const MOST_TERMS: usize = 16;

/// A graph in which no value on a matrix differs by observation.
pub(super) struct Factored<'a> {
    pub graph: Graph,
    pub uniformity: &'a Uniformity,
    /// By [`Input::Argument`].
    pub products: Vec<Product>,
    /// The coefficients and the factors. A zero need no longer meet a NaN that it would have annulled.
    pub finite: Vec<Node>,
    pub results: Vec<Written>,
    /// Of the nodes that were asked about.
    are_uniform: HashMap<Node, bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Product {
    pub matrix: Node,
    /// The side that is summed, which the vector is on.
    pub side: usize,
    pub vector: Node,
}

pub(super) enum Written {
    Plain(Node),
    /// Each coefficient, with a factor for each side that is on it or scalar.
    OuterProducts(Axis, Vec<(Node, [Node; 2])>),
}

#[derive(Clone, Copy)]
struct Term {
    /// Uniform, and on the matrix.
    coefficient: Node,
    /// On the first side, on the second, and scalar.
    factors: [Option<Node>; 3],
}

#[derive(Clone)]
enum Form {
    Plain(Node),
    Terms(Vec<Term>),
}

pub(super) fn factor<'a>(graph: Graph, results: &[Node], uniformity: &'a Uniformity) -> Option<Factored<'a>> {
    let (products, finite, written, are_uniform) = Default::default();
    let mut factored = Factored { graph, uniformity, products, finite, results: written, are_uniform };
    let mut forms = HashMap::<Node, Form>::default();
    for node in factored.graph.ordered(results) {
        let (op, axis) = (factored.graph.op(node)?, factored.graph.axis(node));
        forms.insert(node, factored.rewrite(op.map(|operand| &forms[&operand]), axis)?);
    }
    for result in results {
        let axis = factored.graph.axis(*result);
        let written = match &forms[result] {
            &Form::Plain(node) if !uniformity.matrices.contains_key(&axis) => Written::Plain(node),
            form => Written::OuterProducts(axis, terms_of(form).into_iter().map(|term| factored.outer(term)).collect()),
        };
        factored.results.push(written);
    }
    let mut seen = HashSet::default();
    factored.finite.retain(|&node| seen.insert(node));
    Some(factored)
}

fn terms_of(form: &Form) -> Vec<Term> {
    match form {
        &Form::Plain(coefficient) => vec![Term { coefficient, factors: [None; 3] }],
        Form::Terms(terms) => terms.clone(),
    }
}

impl Factored<'_> {
    pub fn is_uniform(&mut self, node: Node) -> bool {
        if let Some(&known) = self.are_uniform.get(&node) {
            return known;
        }
        let is_uniform = self.graph.op(node).is_some_and(|op| self.is_uniform_op(op, self.graph.axis(node)));
        self.are_uniform.insert(node, is_uniform);
        is_uniform
    }

    fn is_uniform_op(&mut self, op: Op<Node>, axis: Axis) -> bool {
        let Uniformity { inputs, rows, maps, .. } = self.uniformity;
        let is_shared = |coarse: Axis, fine: Axis| coarse == Axis::SCALAR || maps.contains(&(coarse, fine));
        let is_alike = match op {
            Op::Input(input) => matches!(input, Input::Epoch | Input::Gate(_)) || inputs.contains(&input),
            Op::Broadcast(coarse) => is_shared(self.graph.axis(coarse), axis),
            Op::Aggregate(_, fine) => is_shared(axis, self.graph.axis(fine)),
            _ => true,
        };
        is_alike && rows.contains_key(&axis) && op.operands().into_iter().all(|operand| self.is_uniform(operand))
    }

    fn rewrite(&mut self, op: Op<&Form>, axis: Axis) -> Option<Form> {
        let plain = op.map(|form| if let Form::Plain(node) = *form { Some(node) } else { None });
        if !plain.operands().contains(&None) {
            let op = plain.map(|node| node.expect("all are plain"));
            let node = self.graph.add(op, axis);
            let Some(sides) = self.uniformity.matrices.get(&axis).filter(|_| !self.is_uniform(node)) else {
                let is_on_matrix = |operand: &Node| self.uniformity.matrices.contains_key(&self.graph.axis(*operand));
                let spreads_matrix = op.operands().iter().any(is_on_matrix) && !self.is_uniform(node);
                return (!spreads_matrix).then_some(Form::Plain(node));
            };
            let Op::Broadcast(source) = op else { return None };
            let place = [sides[0], sides[1], Axis::SCALAR].iter().position(|&side| side == self.graph.axis(source))?;
            let factors = std::array::from_fn(|own| (own == place).then_some(source));
            return Some(Form::Terms(vec![Term { coefficient: self.graph.constant(1.0, axis), factors }]));
        }
        let terms = match op {
            Op::Aggregate(Aggregator::Sum, terms) => return self.sum(terms_of(terms), axis).map(Form::Plain),
            Op::Unary(Unary::Detach | Unary::Require(_) | Unary::Mark(_), a) => terms_of(a),
            Op::Unary(Unary::Neg, a) => self.negated(a),
            Op::Binary(Add, a, b) => [terms_of(a), terms_of(b)].concat(),
            Op::Binary(Sub, a, b) => [terms_of(a), self.negated(b)].concat(),
            Op::Binary(Mul | Scale, a, b) => self.times(a, b),
            Op::Binary(Div, a, &Form::Plain(divisor)) => {
                let divide =
                    |term: Term| Term { coefficient: self.graph.binary(Div, term.coefficient, divisor), ..term };
                terms_of(a).into_iter().map(divide).collect()
            }
            Op::Ternary(Ternary::If, condition, then, &Form::Plain(zero))
                if self.graph.as_constant(zero) == Some(0.0) =>
            {
                let mask = self.mask(condition)?;
                self.times(&mask, then)
            }
            _ => return None,
        };
        let terms = self.collect_alike(terms);
        (terms.len() <= MOST_TERMS).then_some(Form::Terms(terms))
    }

    fn negated(&mut self, form: &Form) -> Vec<Term> {
        let negate = |term: Term| Term { coefficient: self.graph.unary(Unary::Neg, term.coefficient), ..term };
        terms_of(form).into_iter().map(negate).collect()
    }

    /// 1 where a condition holds, and else 0.
    fn mask(&mut self, condition: &Form) -> Option<Form> {
        let [Term { coefficient, factors }] = terms_of(condition)[..] else { return None };
        let mut holds = |node: Node| self.graph.binary_with(NotEqual, node, 0.0);
        Some(Form::Terms(vec![Term { coefficient: holds(coefficient), factors: factors.map(|it| it.map(&mut holds)) }]))
    }

    fn times(&mut self, a: &Form, b: &Form) -> Vec<Term> {
        let mut terms = Vec::new();
        for (a, b) in terms_of(a).into_iter().flat_map(|a| terms_of(b).into_iter().map(move |b| (a, b))) {
            let factors = std::array::from_fn(|place| self.product(a.factors[place], b.factors[place]));
            terms.push(Term { coefficient: self.graph.binary(Mul, a.coefficient, b.coefficient), factors });
        }
        terms
    }

    fn product(&mut self, a: Option<Node>, b: Option<Node>) -> Option<Node> {
        let Some((a, b)) = a.zip(b) else { return a.or(b) };
        let (a, b) = if self.graph.axis(a) == Axis::SCALAR { (b, a) } else { (a, b) };
        let b = self.graph.broadcast(b, self.graph.axis(a));
        Some(self.graph.binary(Mul, a.min(b), a.max(b)))
    }

    fn collect_alike(&mut self, terms: Vec<Term>) -> Vec<Term> {
        let mut distinct = Vec::<Term>::new();
        for term in terms {
            match distinct.iter_mut().find(|known| known.factors == term.factors) {
                Some(known) => known.coefficient = self.graph.binary(Add, known.coefficient, term.coefficient),
                None => distinct.push(term),
            }
        }
        distinct
    }

    fn sum(&mut self, terms: Vec<Term>, to: Axis) -> Option<Node> {
        let mut total = self.graph.constant(0.0, to);
        for Term { coefficient: matrix, factors } in terms {
            let sides = self.uniformity.matrices[&self.graph.axis(matrix)];
            let kept = match sides.iter().position(|&side| side == to) {
                Some(kept) => kept,
                None => (to == Axis::SCALAR).then_some(usize::from(factors[1].is_some()))?,
            };
            let sums = match factors[1 - kept] {
                Some(vector) => self.multiply(Product { matrix, side: 1 - kept, vector }, sides[kept]),
                None if factors[kept].is_none() => self.graph.aggregate(Aggregator::Sum, matrix, to),
                None => self.graph.aggregate(Aggregator::Sum, matrix, sides[kept]),
            };
            self.finite.extend(factors.into_iter().flatten().chain([matrix]));
            let weighted = self.product(Some(sums), factors[kept])?;
            let sum = self.graph.aggregate(Aggregator::Sum, weighted, to);
            let term = self.product(Some(sum), factors[2])?;
            total = self.graph.binary(Add, total, term);
        }
        Some(total)
    }

    fn multiply(&mut self, product: Product, axis: Axis) -> Node {
        let number = self.products.iter().position(|known| *known == product).unwrap_or_else(|| {
            self.products.push(product);
            self.products.len() - 1
        });
        self.graph.input(Input::Argument(number as u32), axis)
    }

    fn outer(&mut self, Term { coefficient, factors: [first, second, scalar] }: Term) -> (Node, [Node; 2]) {
        let factors = match second {
            Some(_) => [first, self.product(second, scalar)],
            None => [self.product(first, scalar), None],
        };
        self.finite.extend(factors.into_iter().flatten().chain([coefficient]));
        (coefficient, factors.map(|factor| factor.unwrap_or_else(|| self.graph.constant(1.0, Axis::SCALAR))))
    }
}
