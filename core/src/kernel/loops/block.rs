//! The form between the graph and machine code: primitive operations on one row, in single assignment.

use foldhash::HashMap;

use super::layout::{Layout, Place};
use crate::ir::{Aggregator, Axis, Direction};
use crate::kernel::Function;

/// Statements that run for each row of an axis. A place is written at most once, and never read afterwards.
pub(crate) struct Block {
    pub axis: Axis,
    pub direction: Direction,
    pub statements: Vec<Statement>,
    /// The values that later blocks read, and where.
    pub kept: HashMap<Value, Place>,
    /// So that no statement is repeated.
    known: HashMap<Statement, Value>,
}

/// The number of a statement in its block.
pub(crate) type Value = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Statement {
    /// A number that is the same in every lane, as the bits of an `f64`.
    Constant(u64),
    Read(Place),
    Write(Place, Value),
    Apply(Primitive, Vec<Value>),
    Call(Call),
    Crossing(Crossing),
}

/// A comparison gives a mask, which has all bits set where it holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    Floor,
    And,
    /// ¬a ∧ b
    AndNot,
    Or,
    Xor,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    /// b where the mask c holds, and else a.
    Blend,
}

/// Applies a function to cells, or to all rows of temporaries on `axis`. Its result may be read afterwards.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub function: Function,
    pub axis: Axis,
    pub to: Place,
    /// Operands that the function does not read repeat the first.
    pub from: [Place; 3],
}

/// Takes all rows of a temporary to another axis, by a map that differs from lane to lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Crossing {
    /// That combines the fine rows into the coarse ones. Without one, the coarse rows are broadcast.
    pub aggregator: Option<Aggregator>,
    pub coarse: Axis,
    pub fine: Axis,
    pub to: Place,
    pub from: Place,
}

impl Primitive {
    pub fn arity(self) -> usize {
        match self {
            Self::Sqrt | Self::Floor => 1,
            Self::Blend => 3,
            _ => 2,
        }
    }
}

impl Block {
    pub fn new(axis: Axis, direction: Option<Direction>) -> Self {
        let (statements, kept, known) = Default::default();
        Self { axis, direction: direction.unwrap_or(Direction::Ascending), statements, kept, known }
    }

    pub fn add(&mut self, statement: Statement) -> Value {
        *self.known.entry(statement).or_insert_with_key(|statement| {
            self.statements.push(statement.clone());
            self.statements.len() - 1
        })
    }

    pub fn constant(&mut self, number: f64) -> Value {
        self.add(Statement::Constant(number.to_bits()))
    }

    pub fn read(&mut self, place: Place) -> Value {
        self.add(Statement::Read(place))
    }

    pub fn write(&mut self, place: Place, value: Value) {
        self.add(Statement::Write(place, value));
    }

    pub fn is_read(&self, place: Place) -> bool {
        self.known.contains_key(&Statement::Read(place))
    }

    /// The places that the block reads, and then writes for the next row.
    pub fn updated(&self) -> impl Iterator<Item = Place> {
        self.statements.iter().filter_map(|statement| match *statement {
            Statement::Write(place, _) if self.is_read(place) => Some(place),
            _ => None,
        })
    }

    /// When each place is needed: statement n reads at time 2n, and writes at 2n + 1. A value may be read again
    /// wherever it is used. Each turn of a loop has its own row of a temporary on its axis, so the times of one turn
    /// stand for all. Only cyclic slots are needed by later turns too.
    pub fn needs(&self) -> Vec<(Place, usize)> {
        let (mut needs, end) = (Vec::new(), 2 * self.statements.len());
        for (at, statement) in self.statements.iter().enumerate() {
            let (reading, writing) = (2 * at, 2 * at + 1);
            let source = |&value: &Value| match self.statements[value] {
                Statement::Read(place) => Some((place, reading)),
                _ => None,
            };
            match *statement {
                Statement::Constant(_) => {}
                Statement::Read(place @ Place::Cyclic(..)) => needs.extend([(place, 0), (place, end)]),
                Statement::Read(place) => needs.push((place, reading)),
                Statement::Write(place, ref value) => needs.extend(source(value).into_iter().chain([(place, writing)])),
                Statement::Apply(_, ref values) => needs.extend(values.iter().filter_map(source)),
                Statement::Call(Call { to, from: [a, b, c], .. }) => {
                    needs.extend([to, a, b, c].map(|it| (it, reading)))
                }
                Statement::Crossing(Crossing { to, from, .. }) => needs.extend([to, from].map(|it| (it, reading))),
            }
            needs.extend(self.kept.get(&at).map(|&place| (place, writing)));
        }
        needs
    }
}

pub(crate) struct Loops {
    pub blocks: Vec<Block>,
    pub layout: Layout,
}

impl Loops {
    /// Whether some loop hands a value on from row to row.
    pub fn has_chain(&self) -> bool {
        self.blocks.iter().any(|block| block.axis != Axis::SCALAR && block.updated().next().is_some())
    }

    pub fn has_crossing(&self) -> bool {
        self.blocks.iter().flat_map(|block| &block.statements).any(|it| matches!(it, Statement::Crossing(_)))
    }
}
