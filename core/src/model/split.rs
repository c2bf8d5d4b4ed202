//! Splits the loss in two: what depends only on data is computed once, and the rest at every step.

use foldhash::HashMap;

use super::{Model, Source};
use crate::ir::{DataId, Definition, Input, Node, Op, Program};
use crate::star::TableId;

pub struct StagedLoss {
    /// An observation's loss, from parameters and the staged columns alone.
    pub program: Program,
    pub columns: Vec<Staged>,
    /// The inputs or constants that name an observation's cluster.
    pub cluster: Option<[Op<Node>; 2]>,
}

#[derive(Clone, Debug)]
pub struct Staged {
    pub id: DataId,
    pub value: Node,
    pub home: Home,
}

/// The rows with which a staged column is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// Once for each row of these upstream tables, or just once if there are none.
    /// A shard that reaches many such rows, each seldom, stores them with its observations after all.
    Upstream(Vec<TableId>),
    Observation,
}

impl Model {
    pub fn stage_loss(&mut self) -> StagedLoss {
        let varies = |node| self.is_parameter(node) || self.graph.op(node) == Some(Op::Input(Input::Epoch));
        let learned = self.graph.dependents(&[self.loss], varies);
        let mut frontier: Vec<Node> = (learned.iter().flat_map(|&node| self.graph.operands(node)).chain([self.loss]))
            .chain(self.statistics.cluster.into_iter().flatten())
            .filter(|node| !learned.contains(node) && self.graph.as_constant(*node).is_none())
            // A broadcast is cheaper to repeat than to store.
            .map(|node| if let Some(Op::Broadcast(source)) = self.graph.op(node) { source } else { node })
            .collect();
        frontier.sort_unstable();
        frontier.dedup();

        let (mut columns, mut replacements) = (Vec::new(), HashMap::default());
        for value in frontier {
            self.graph.current_span = self.graph.span(value);
            let input = self.data(Source::Staged(value), self.graph.axis(value));
            if let Some(Op::Input(Input::Data(id))) = self.graph.op(input) {
                columns.push(Staged { id, value, home: self.home(value) });
            }
            replacements.insert(value, input);
        }
        let loss = self.graph.substitute(&[self.loss], &replacements);
        let staged = |half| self.graph.op(*replacements.get(&half).unwrap_or(&half)).expect("an input or a constant");
        let cluster = self.statistics.cluster.map(|halves| halves.map(staged));
        StagedLoss { program: self.graph.program(&loss), columns, cluster }
    }

    fn home(&self, value: Node) -> Home {
        let needed = self.graph.needed(&[value]);
        let owners = |node: &Node| match self.graph.definition(*node) {
            Definition::Op(Op::Input(input)) => self.table_of(input).map(|table| self.star.owners(table)),
            _ => None,
        };
        let is_ragged = needed.iter().any(|&node| self.star.is_ragged(self.graph.axis(node)));
        let fits = |root: &Vec<TableId>| {
            !is_ragged
                && !self.star.relations.routes(root).reaches(self.star.observed)
                && self.is_function_of(root, &[value])
        };
        [Vec::new()]
            .into_iter()
            .chain(needed.iter().filter_map(owners))
            .find(fits)
            .map_or(Home::Observation, Home::Upstream)
    }
}
