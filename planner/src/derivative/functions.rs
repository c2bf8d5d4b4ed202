//! DataFusion's smooth functions, in terms of Adsl's primitives. Their derivatives follow from the primitives' rules.

use std::f64::consts::{FRAC_PI_2, LOG2_E, LOG10_E, PI};

use adsl_core::ir::Binary::{Add, Div, Less, Mul, Pow, Sub};
use adsl_core::ir::Unary::{Abs, Atan, Cos, Exp, Expm1, Log, Log1p, Neg, Sign, Sin, Sqrt, Tanh};
use adsl_core::ir::{Axis, Binary, Graph, Node, Unary};

type Definition = fn(&mut Graph, &[Node]) -> Node;

pub(super) fn definition(name: &str, arity: usize) -> Option<Definition> {
    Some(match (name, arity) {
        ("abs", 1) => |g, x| g.unary(Abs, x[0]),
        ("signum", 1) => |g, x| g.unary(Sign, x[0]),
        ("power", 2) => |g, x| g.binary(Pow, x[0], x[1]),
        ("sqrt", 1) => |g, x| g.unary(Sqrt, x[0]),
        ("cbrt", 1) => |g, x| odd(g, x[0], |g, x| g.binary_with(Pow, x, 1.0 / 3.0)),
        ("exp", 1) => |g, x| g.unary(Exp, x[0]),
        ("ln", 1) => |g, x| g.unary(Log, x[0]),
        ("log2", 1) => |g, x| scaled(g, Log, x[0], LOG2_E),
        ("log10" | "log", 1) => |g, x| scaled(g, Log, x[0], LOG10_E),
        ("log", 2) => |g, x| ratio(g, (Log, x[1]), (Log, x[0])),
        ("degrees", 1) => |g, x| g.binary_with(Mul, x[0], 180.0 / PI),
        ("radians", 1) => |g, x| g.binary_with(Mul, x[0], PI / 180.0),
        ("sin", 1) => |g, x| g.unary(Sin, x[0]),
        ("cos", 1) => |g, x| g.unary(Cos, x[0]),
        ("tan", 1) => |g, x| ratio(g, (Sin, x[0]), (Cos, x[0])),
        ("cot", 1) => |g, x| ratio(g, (Cos, x[0]), (Sin, x[0])),
        ("asin", 1) => |g, x| asin(g, x[0]),
        ("acos", 1) => |g, x| acos(g, x[0]),
        ("atan", 1) => |g, x| g.unary(Atan, x[0]),
        ("atan2", 2) => |g, x| atan2(g, x[0], x[1]),
        ("sinh", 1) => |g, x| half(g, Expm1, Sub, x[0]),
        ("cosh", 1) => |g, x| half(g, Exp, Add, x[0]),
        ("tanh", 1) => |g, x| g.unary(Tanh, x[0]),
        ("asinh", 1) => |g, x| odd(g, x[0], |g, x| area(g, x, 1.0)),
        ("acosh", 1) => |g, x| area(g, x[0], -1.0),
        ("atanh", 1) => |g, x| half(g, Log1p, Sub, x[0]),
        _ => return None,
    })
}

/// k f(x)
fn scaled(g: &mut Graph, f: Unary, x: Node, k: f64) -> Node {
    let y = g.unary(f, x);
    g.binary_with(Mul, y, k)
}

/// f(a) / h(b)
fn ratio(g: &mut Graph, (f, a): (Unary, Node), (h, b): (Unary, Node)) -> Node {
    let (numerator, denominator) = (g.unary(f, a), g.unary(h, b));
    g.binary(Div, numerator, denominator)
}

/// (f(x) ± f(−x)) / 2
fn half(g: &mut Graph, f: Unary, combine: Binary, x: Node) -> Node {
    let opposite = g.unary(Neg, x);
    let (here, there) = (g.unary(f, x), g.unary(f, opposite));
    let both = g.binary(combine, here, there);
    g.binary_with(Mul, both, 0.5)
}

/// −1 below zero and else 1, so that unlike `Sign` it keeps a slope at zero.
fn side(g: &mut Graph, x: Node) -> Node {
    let (is_negative, minus_one) = (g.binary_with(Less, x, 0.0), g.constant(-1.0, Axis::SCALAR));
    g.mask(is_negative, minus_one, 1.0)
}

/// The odd function that is f from zero up.
fn odd(g: &mut Graph, x: Node, f: fn(&mut Graph, Node) -> Node) -> Node {
    let side = side(g, x);
    let magnitude = g.binary(Mul, side, x);
    let y = f(g, magnitude);
    g.binary(Mul, side, y)
}

/// √(k + sign x²)
fn root(g: &mut Graph, k: f64, sign: f64, x: Node) -> Node {
    let square = g.binary(Mul, x, x);
    let signed = g.binary_with(Mul, square, sign);
    let sum = g.binary_with(Add, signed, k);
    g.unary(Sqrt, sum)
}

/// log(x + √(x² + k))
fn area(g: &mut Graph, x: Node, k: f64) -> Node {
    let root = root(g, k, 1.0, x);
    let sum = g.binary(Add, x, root);
    g.unary(Log, sum)
}

/// 2 atan(y / (r + x)): the angle of the point (x, y), at distance r from the origin.
fn angle(g: &mut Graph, y: Node, x: Node, r: Node) -> Node {
    let sum = g.binary(Add, r, x);
    let tangent = g.binary(Div, y, sum);
    scaled(g, Atan, tangent, 2.0)
}

fn asin(g: &mut Graph, x: Node) -> Node {
    let (cosine, one) = (root(g, 1.0, -1.0, x), g.constant(1.0, Axis::SCALAR));
    angle(g, x, cosine, one)
}

fn acos(g: &mut Graph, x: Node) -> Node {
    let (right_angle, asin) = (g.constant(FRAC_PI_2, Axis::SCALAR), asin(g, x));
    g.binary(Sub, right_angle, asin)
}

/// Left of the y axis, r + x would cancel. There the angle is ±π less that of the point's mirror image.
fn atan2(g: &mut Graph, y: Node, x: Node) -> Node {
    let (xx, yy) = (g.binary(Mul, x, x), g.binary(Mul, y, y));
    let rr = g.binary(Add, xx, yy);
    let (r, x_side, y_side) = (g.unary(Sqrt, rr), side(g, x), side(g, y));
    let width = g.binary(Mul, x_side, x);
    let (right, half_turn) = (angle(g, y, width, r), g.binary_with(Mul, y_side, PI));
    let (is_left, left) = (g.binary_with(Less, x, 0.0), g.binary(Sub, half_turn, right));
    g.conditional(is_left, left, right)
}
