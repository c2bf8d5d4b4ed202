//! Puts a weight on each branch of the tuplings that tangents pass, so that some paths can be left out.

use std::ops::Range;

use foldhash::HashMap;

use super::program::{Statement, Var, Variable};
use super::{Axis, Binary, Input, Op, ParameterId, Program};

/// A point at which the paths from a parameter to the loss part.
#[derive(Clone, Debug)]
pub(crate) struct Fork {
    pub parameter: ParameterId,
    /// The numbers of the branches' [`Input::Gate`]s.
    pub gates: Range<usize>,
}

impl Program {
    /// No value of the program may depend on the tangents of two parameters.
    ///
    /// A scan's body is left alone. A path passes its tuplings at every row, and one draw for them all would be biased.
    pub(crate) fn gate_tuplings(&mut self) -> Vec<Fork> {
        let (mut owners, mut forks): (HashMap<Var, ParameterId>, Vec<Fork>) = Default::default();
        for statement in std::mem::take(&mut self.statements) {
            let owner = match statement {
                Statement::Assign(_, Op::Input(Input::Tangent(parameter))) => Some(parameter),
                _ => statement.reads().iter().find_map(|var| owners.get(var).copied()),
            };
            owners.extend(statement.writes().into_iter().filter_map(|var| Some((var, owner?))));
            let (Statement::Tuple { copies, source }, Some(parameter)) = (&statement, owner) else {
                self.statements.push(statement);
                continue;
            };
            let (axis, first) = (self.axis(*source), forks.last().map_or(0, |fork| fork.gates.end));
            let branches: Vec<Var> = copies.iter().map(|_| self.unnamed(axis)).collect();
            self.statements.push(Statement::Tuple { copies: branches.clone(), source: *source });
            for (gate, (&copy, branch)) in (first..).zip(copies.iter().zip(branches)) {
                let mut weight = self.compute(Op::Input(Input::Gate(gate as u32)), Axis::SCALAR);
                if axis != Axis::SCALAR {
                    weight = self.compute(Op::Broadcast(weight), axis);
                }
                self.statements.push(Statement::Assign(copy, Op::Binary(Binary::Scale, branch, weight)));
            }
            forks.push(Fork { parameter, gates: first..first + copies.len() });
        }
        debug_assert_eq!(self.verify(), Ok(()));
        forks
    }

    fn unnamed(&mut self, axis: Axis) -> Var {
        self.declare(Variable { axis, name: None, span: None })
    }

    fn compute(&mut self, op: Op<Var>, axis: Axis) -> Var {
        let var = self.unnamed(axis);
        self.statements.push(Statement::Assign(var, op));
        var
    }
}
