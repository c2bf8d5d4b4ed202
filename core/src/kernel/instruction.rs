//! The vector operations that a kernel is made of.

use crate::ir::{Aggregator, Axis, Binary, Direction, Input, Method, Op, Ternary, Unary};

pub(super) type Register = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    Constant(f64),
    /// A scalar register serves as an operand on any axis, so broadcasting it costs nothing.
    Vector(Axis),
}

#[derive(Clone, Debug)]
pub(super) enum Instruction {
    Load {
        to: Register,
        input: Input,
    },
    Position {
        to: Register,
    },
    Elementwise(Axis, Elementwise),
    Broadcast {
        to: Register,
        from: Register,
        coarse: Axis,
        fine: Axis,
    },
    Aggregate {
        to: Register,
        from: Register,
        coarse: Axis,
        fine: Axis,
        aggregator: Aggregator,
    },
    /// The sum of products over a whole axis.
    Dot {
        to: Register,
        from: [Register; 2],
        axis: Axis,
        product: Product,
    },
    Scan {
        axis: Axis,
        direction: Direction,
        body: Vec<Elementwise>,
        slotted: Vec<SlottedState>,
    },
    Solve {
        to: Register,
        operands: Vec<(Register, Axis)>,
        method: Method,
        /// Among the kernel's.
        body: usize,
    },
}

/// A state with several slots. Each row reads one into `current` before the scan's body, and writes `next` to it after.
#[derive(Clone, Copy, Debug)]
pub(super) struct SlottedState {
    pub slots: Register,
    pub current: Register,
    pub next: Register,
    pub choice: SlotChoice,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SlotChoice {
    /// The row of this axis that the scan's row refers to.
    Referred(Axis),
    Period(u32),
}

/// Operands that the function does not read repeat the first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Elementwise {
    pub function: Function,
    pub to: Register,
    pub from: [Register; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Copy,
    Unary(Unary),
    Binary(Binary),
    Ternary(Ternary),
    /// a × b + c
    ProductPlus(Product),
    /// a × b − c
    ProductMinus(Product),
    /// c − a × b
    MinusProduct(Product),
}

/// A [`Function`] is always given three operands. Those that it does not read repeat the first.
pub(crate) fn three_operands<V: Copy>(operands: &[V]) -> [V; 3] {
    std::array::from_fn(|place| *operands.get(place).unwrap_or(&operands[0]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Product {
    Mul,
    Scale,
}

impl Function {
    /// That of an elementwise operation.
    pub fn of<V>(op: Op<V>) -> Option<Self> {
        match op {
            Op::Unary(op, _) => Some(Self::Unary(op)),
            Op::Binary(op, ..) => Some(Self::Binary(op)),
            Op::Ternary(op, ..) => Some(Self::Ternary(op)),
            _ => None,
        }
    }
}

impl Instruction {
    pub fn slotted(&self) -> &[SlottedState] {
        if let Self::Scan { slotted, .. } = self { slotted } else { &[] }
    }

    pub fn solver_operands(&self) -> &[(Register, Axis)] {
        if let Self::Solve { operands, .. } = self { operands } else { &[] }
    }

    pub fn steps(&self) -> &[Elementwise] {
        match self {
            Self::Elementwise(_, step) => std::slice::from_ref(step),
            Self::Scan { body, .. } => body,
            _ => &[],
        }
    }
}
