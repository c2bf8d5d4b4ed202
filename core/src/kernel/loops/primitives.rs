//! Spells the cheap elementwise operations in primitives. Each must give the bits of its twin in `elementwise`.

use super::block::{Block, Primitive, Statement, Value};
use crate::ir::{Binary, Op, Ternary, Unary};
use crate::kernel::Function;

/// The function to call for an operation that is not spelled here.
pub(crate) fn callee<V>(op: Op<V>) -> Option<Function> {
    use Unary::{Abs, Ceil, Detach, Floor, Mark, Neg, Recip, Require, Sign, Sqrt};
    match op {
        Op::Unary(Detach | Require(_) | Mark(_) | Neg | Abs | Recip | Sqrt | Floor | Ceil | Sign, _)
        | Op::Ternary(Ternary::If, ..) => None,
        Op::Unary(op, _) => Some(Function::Unary(op)),
        Op::Binary(op @ Binary::Pow, ..) => Some(Function::Binary(op)),
        Op::Ternary(op, ..) => Some(Function::Ternary(op)),
        _ => None,
    }
}

impl Block {
    /// An elementwise operation that has no [`callee`].
    pub fn spell(&mut self, op: Op<Value>) -> Value {
        match op {
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(op, a, b) => self.binary(op, a, b),
            Op::Ternary(Ternary::If, condition, then, otherwise) => {
                let holds = self.is_not_zero(condition);
                self.apply(Primitive::Blend, [otherwise, then, holds])
            }
            _ => unreachable!("{op:?} has no primitives"),
        }
    }

    fn unary(&mut self, op: Unary, a: Value) -> Value {
        let [zero, one, sign] = [0.0, 1.0, -0.0].map(|number| self.constant(number));
        match op {
            Unary::Detach | Unary::Require(_) | Unary::Mark(_) => a,
            Unary::Neg => self.apply(Primitive::Xor, [a, sign]),
            Unary::Abs => self.apply(Primitive::AndNot, [sign, a]),
            Unary::Recip => self.apply(Primitive::Div, [one, a]),
            Unary::Sqrt => self.apply(Primitive::Sqrt, [a]),
            Unary::Floor => self.apply(Primitive::Floor, [a]),
            Unary::Ceil => [Unary::Neg, Unary::Floor, Unary::Neg].into_iter().fold(a, |a, op| self.unary(op, a)),
            Unary::Sign => {
                let sides = [[zero, a], [a, zero]].map(|operands| self.truth(Primitive::Less, operands));
                self.apply(Primitive::Sub, sides)
            }
            _ => unreachable!("{op:?} is a call"),
        }
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        match op {
            Binary::Add => self.apply(Primitive::Add, [a, b]),
            Binary::Sub => self.apply(Primitive::Sub, [a, b]),
            Binary::Mul => self.apply(Primitive::Mul, [a, b]),
            Binary::Div => self.apply(Primitive::Div, [a, b]),
            Binary::Scale => [a, b].into_iter().fold(self.apply(Primitive::Mul, [a, b]), |product, factor| {
                let counts = self.is_not_zero(factor);
                self.apply(Primitive::And, [product, counts])
            }),
            Binary::Min | Binary::Max => {
                let wins = self.apply(Primitive::LessEqual, if op == Binary::Min { [a, b] } else { [b, a] });
                let is_nan = self.apply(Primitive::NotEqual, [a, a]);
                let is_chosen = self.apply(Primitive::Or, [wins, is_nan]);
                self.apply(Primitive::Blend, [b, a, is_chosen])
            }
            Binary::Less => self.truth(Primitive::Less, [a, b]),
            Binary::LessEqual => self.truth(Primitive::LessEqual, [a, b]),
            Binary::Equal => self.truth(Primitive::Equal, [a, b]),
            Binary::NotEqual => self.truth(Primitive::NotEqual, [a, b]),
            Binary::Pow => unreachable!("a power is a call"),
        }
    }

    fn is_not_zero(&mut self, a: Value) -> Value {
        let zero = self.constant(0.0);
        self.apply(Primitive::NotEqual, [a, zero])
    }

    /// A comparison, as 0 or 1.
    fn truth(&mut self, comparison: Primitive, operands: [Value; 2]) -> Value {
        let (mask, one) = (self.apply(comparison, operands), self.constant(1.0));
        self.apply(Primitive::And, [mask, one])
    }

    fn apply<const N: usize>(&mut self, primitive: Primitive, operands: [Value; N]) -> Value {
        self.add(Statement::Apply(primitive, operands.to_vec()))
    }
}
