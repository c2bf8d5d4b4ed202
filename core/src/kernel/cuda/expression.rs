//! Spells primitives and functions in CUDA C++.

use crate::ir::{Binary, Ternary, Unary};
use crate::kernel::Function;
use crate::kernel::loops::{Primitive, Value};

/// What a kernel has that CUDA text cannot, for people.
#[derive(Debug)]
pub struct Unsupported(pub String);

/// A `double`.
pub(crate) fn number(value: f64) -> String {
    if value.is_finite() { format!("{value:e}") } else { format!("of_bits({:#x}ull)", value.to_bits()) }
}

pub(super) fn primitive(primitive: Primitive, values: &[Value]) -> String {
    let [a, b, c] = [0, 1, 2].map(|place| values.get(place).map(|value| format!("v{value}")).unwrap_or_default());
    match primitive {
        Primitive::Add => format!("{a} + {b}"),
        Primitive::Sub => format!("{a} - {b}"),
        Primitive::Mul => format!("{a} * {b}"),
        Primitive::Div => format!("{a} / {b}"),
        Primitive::Sqrt => format!("sqrt({a})"),
        Primitive::Floor => format!("floor({a})"),
        Primitive::And => format!("both({a}, {b})"),
        Primitive::AndNot => format!("and_not({a}, {b})"),
        Primitive::Or => format!("{a} || {b}"),
        Primitive::Xor => format!("flipped({a}, {b})"),
        Primitive::Less => format!("{a} < {b}"),
        Primitive::LessEqual => format!("{a} <= {b}"),
        Primitive::Equal => format!("{a} == {b}"),
        Primitive::NotEqual => format!("{a} != {b}"),
        Primitive::Blend => format!("{c} ? {b} : {a}"),
    }
}

/// One of the functions that have no primitives. A power compiles only where `T` is `float`.
pub(super) fn call(function: Function, [a, b, c]: &[String; 3]) -> Result<String, Unsupported> {
    let lacking = |what: &str| Err(Unsupported(what.to_owned()));
    Ok(match function {
        Function::Unary(Unary::Exp) => format!("own_exp({a})"),
        Function::Unary(Unary::Expm1) => format!("own_expm1({a})"),
        Function::Unary(Unary::Log) => format!("own_log({a})"),
        Function::Unary(Unary::Log1p) => format!("own_log1p({a})"),
        Function::Unary(Unary::Tanh) => format!("own_tanh({a})"),
        Function::Unary(Unary::Sigmoid) => format!("sigmoid({a})"),
        Function::Unary(Unary::Softplus) => format!("softplus({a})"),
        Function::Unary(Unary::Round) => format!("round({a})"),
        Function::Unary(Unary::Sin) => format!("T(sine({a}, 0, is_refused))"),
        Function::Unary(Unary::Cos) => format!("T(sine({a}, 1, is_refused))"),
        Function::Unary(Unary::Lgamma) => format!("log_gamma({a}, is_refused)"),
        Function::Unary(Unary::Polygamma(0)) => format!("digamma({a}, is_refused)"),
        Function::Unary(Unary::Polygamma(1)) => format!("trigamma({a}, is_refused)"),
        Function::Binary(Binary::Pow) => format!("power({a}, {b}, is_refused)"),
        Function::Ternary(Ternary::Mix) => format!("T(mixture({a}, {b}, {c}))"),
        Function::Ternary(Ternary::OneSidedSlope) => format!("T(one_sided_slope({a}, {b}, {c}))"),
        Function::Ternary(Ternary::Hash) => format!("T(draw({a}, {b}, {c}))"),
        Function::Unary(Unary::Atan) => return lacking("an `atan` of a parameter"),
        Function::Unary(Unary::Polygamma(_)) => return lacking("a third derivative of `lgamma`"),
        _ => return lacking("an `erf`, or a distribution's `cdf`, `quantile` or `random`, or a Tweedie likelihood"),
    })
}
