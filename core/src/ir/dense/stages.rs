//! Cuts a factored graph at its products. Each value is computed in the first stage that has its operands.

use foldhash::{HashMap, HashSet};

use super::plan::{Argument, DensePlan, Outcome, OuterProduct, Slot, Stage};
use super::terms::{Factored, Product, Written};
use crate::ir::{Axis, Input, Node, Op};

struct Cutter<'a> {
    factored: Factored<'a>,
    stage_of: HashMap<Node, usize>,
    /// The uniform nodes that lie on a matrix, or follow from one. Other uniform ones are too cheap to share.
    shared: HashSet<Node>,
    /// By stage.
    results: Vec<Vec<Node>>,
    arguments: Vec<Argument>,
    outer_products: Vec<OuterProduct>,
}

pub(super) fn cut(mut factored: Factored) -> DensePlan {
    let [products, finite] = [factored.products.len(), factored.finite.len()];
    let written = std::mem::take(&mut factored.results);
    let (stage_of, shared, results, arguments, outer_products) = Default::default();
    let mut cutter = Cutter { factored, stage_of, shared, results, arguments, outer_products };
    (0..products).for_each(|number| cutter.product(number));
    let results = Vec::from_iter(written.into_iter().map(|written| cutter.outcome(written)));
    let finite = Vec::from_iter((0..finite).map(|place| cutter.factored.finite[place]));
    let (finite, own): (Vec<Node>, Vec<Node>) = finite.into_iter().partition(|&node| cutter.factored.is_uniform(node));
    let own = Vec::from_iter(own.into_iter().map(|node| cutter.slot(node)));
    // A later stage adds to the results of those before it.
    let mut stages = Vec::from_iter((0..cutter.results.len()).rev().map(|stage| cutter.stage(stage, &own)));
    stages.reverse();

    let Cutter { factored: Factored { graph, uniformity, .. }, arguments, outer_products, .. } = cutter;
    let read = arguments.iter().filter_map(|it| if let Argument::Uniform(node) = *it { Some(node) } else { None });
    let uniform = graph.ordered(&Vec::from_iter(read.chain(finite.iter().copied())));
    DensePlan { graph, uniform, finite, rows: uniformity.rows.clone(), stages, arguments, outer_products, results }
}

impl Cutter<'_> {
    fn sides(&self, matrix: Axis) -> [usize; 2] {
        self.factored.uniformity.matrices[&matrix].map(|side| self.factored.uniformity.rows[&side])
    }

    fn product(&mut self, number: usize) {
        let Product { matrix, side, vector } = self.factored.products[number];
        let [_, columns] = self.sides(self.factored.graph.axis(matrix));
        let (strides, vector) = (if side == 0 { [1, columns] } else { [columns, 1] }, self.slot(vector));
        self.arguments.push(Argument::Product { matrix, strides, vector });
    }

    fn outcome(&mut self, written: Written) -> Outcome {
        let (sides, terms) = match written {
            Written::Plain(node) => return Outcome::Each(self.slot(node)),
            Written::OuterProducts(matrix, terms) => (self.sides(matrix), terms),
        };
        let term = |(coefficient, factors): (Node, [Node; 2])| {
            let rows = factors.map(|factor| self.factored.uniformity.rows[&self.factored.graph.axis(factor)]);
            let factors = factors.map(|factor| self.slot(factor));
            let known = self.outer_products.iter().position(|known| known.factors == factors);
            self.outer_products.extend(known.is_none().then_some(OuterProduct { factors, rows }));
            (coefficient, known.unwrap_or(self.outer_products.len() - 1))
        };
        Outcome::Summed { sides, terms: terms.into_iter().map(term).collect() }
    }

    /// Makes a node a result of its stage.
    fn slot(&mut self, node: Node) -> Slot {
        self.place(node);
        let stage = self.stage_of[&node];
        self.results.resize(self.results.len().max(stage + 1), Vec::new());
        let results = &mut self.results[stage];
        if !results.contains(&node) {
            results.push(node);
        }
        Slot { stage, result: results.iter().take_while(|&&result| result != node).count() }
    }

    /// Finds the stage of a node, and of all that it needs. The products that it reads are among the arguments by now.
    fn place(&mut self, last: Node) {
        for node in self.factored.graph.ordered(&[last]) {
            let (graph, operands) = (&self.factored.graph, self.factored.graph.operands(node));
            let stage = match graph.op(node) {
                Some(Op::Input(Input::Argument(number)))
                    if let Argument::Product { vector, .. } = self.arguments[number as usize] =>
                {
                    vector.stage + 1
                }
                _ => operands.iter().map(|operand| self.stage_of[operand]).max().unwrap_or(0),
            };
            self.stage_of.insert(node, stage);
            let is_costly = self.factored.uniformity.matrices.contains_key(&graph.axis(node))
                || operands.iter().any(|operand| self.shared.contains(operand));
            self.shared.extend((is_costly && self.factored.is_uniform(node)).then_some(node));
        }
    }

    fn stage(&mut self, stage: usize, finite: &[Slot]) -> Stage {
        let (mut graph, results) = (self.factored.graph.clone(), self.results[stage].clone());
        let (mut pending, mut seen) = (results.clone(), HashSet::from_iter(results.iter().copied()));
        while let Some(node) = pending.pop() {
            let is_free =
                matches!(graph.op(node), Some(Op::Constant(_) | Op::Input(_) | Op::Position | Op::Broadcast(_)));
            let argument = match () {
                () if self.shared.contains(&node) => Argument::Uniform(node),
                () if self.stage_of[&node] < stage && !is_free => Argument::Earlier(self.slot(node)),
                () => {
                    pending.extend(graph.operands(node).into_iter().filter(|&operand| seen.insert(operand)));
                    continue;
                }
            };
            graph.redefine(node, Op::Input(Input::Argument(self.arguments.len() as u32)));
            self.arguments.push(argument);
        }
        let finite = finite.iter().filter(|slot| slot.stage == stage).map(|slot| slot.result).collect();
        Stage { graph, results, finite }
    }
}
