//! Adsl, the intermediate language, and the expression graph in which passes rewrite it.
//!
//! A program describes one observation. Each value is a vector over an [`Axis`]; broadcasts and aggregators move
//! values between axes, and scans carry a state along one.

mod cut;
pub(crate) mod dense;
mod gates;
mod graph;
mod interpret;
mod method;
mod op;
mod print;
mod program;
mod schedule;
mod simplify;
mod single_access;
mod solution;
mod special;
mod structure;
mod verify;
mod weak_zeros;

pub(crate) use cut::{Cut, CutInput, CutState, sweep_direction};
pub(crate) use gates::Fork;
pub use graph::{Definition, Graph, Node, Recurrence, Solution};
pub use interpret::Observation;
pub(crate) use method::Elements;
pub use method::Method;
pub use op::{Aggregator, Axis, Binary, DataId, Direction, Domain, Input, Op, ParameterId, Ternary, Unary};
pub use print::Names;
pub use program::{Program, Solver};
pub(crate) use schedule::Step;
pub(crate) use special::BERNOULLI;
pub use special::{Family, Quantity, Side, Special};
