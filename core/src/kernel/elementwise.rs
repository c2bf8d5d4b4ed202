//! The elementwise functions on vectors of any width, and their loops, each compiled for every instruction set.

use super::math::{self, max, min, scale, select, truth};
use super::stages::{Exp, Log, Stages};
use super::walk::{Memory, Routine, Walk};
use super::{Function, LANES, Lanes, Product, Real, Simd};
use crate::ir::{Binary, Ternary, Unary};

/// Builds code around a function of three vectors of `N` lanes, which must be inlined into it.
pub(super) trait Wrapper<T: Real, const N: usize>: Sized {
    type Wrapped;

    fn wrap(self, function: impl Fn([[T; N]; 3]) -> [T; N] + Send + Sync + 'static) -> Self::Wrapped;

    fn wrap_stages<S: Stages>(self) -> Self::Wrapped {
        self.wrap_whole::<S>()
    }

    fn wrap_whole<S: Stages>(self) -> Self::Wrapped {
        self.wrap(
            #[inline(always)]
            |[x, ..]| S::whole(x),
        )
    }
}

impl<T: Real> Wrapper<T, LANES> for Simd {
    type Wrapped = Routine<T>;

    fn wrap(self, function: impl Fn([Lanes<T>; 3]) -> Lanes<T> + 'static) -> Routine<T> {
        self.compile(
            #[inline(always)]
            move |memory: &Memory<T>, walk: &Walk, outer: usize| {
                let [to, a, b, c] = walk.even_runs(memory, outer);
                for index in 0..to.len() {
                    to.at(index).set(function([a.at(index).get(), b.at(index).get(), c.at(index).get()]));
                }
            },
        )
    }
}

pub(super) fn wrapped<T: Real, const N: usize, W: Wrapper<T, N>>(function: Function, wrapper: W) -> W::Wrapped {
    macro_rules! vectors {
        (|$operands:ident| $result:expr) => {
            wrapper.wrap(
                #[inline(always)]
                move |$operands| $result,
            )
        };
    }
    macro_rules! lanes {
        ($operands:ident, |$($name:pat_param),+| $lane:expr) => {{
            let mut result = $operands[0];
            for lane in 0..N {
                let [$($name),+, ..] = [$operands[0][lane], $operands[1][lane], $operands[2][lane]];
                result[lane] = $lane;
            }
            result
        }};
    }
    macro_rules! each {
        ($($lane:tt)+) => { vectors!(|operands| lanes!(operands, $($lane)+)) };
    }
    // For a formula that holds only where the first operand is finite and positive.
    macro_rules! where_positive {
        ($($lane:tt)+) => {
            vectors!(|operands| {
                let result = lanes!(operands, $($lane)+);
                if T::are_normal(&operands[0]) { result } else { patch(function, result, &operands, is_positive) }
            })
        };
    }
    match function {
        Function::Copy | Function::Unary(Unary::Detach | Unary::Require(_) | Unary::Mark(_)) => each!(|a| a),
        Function::Unary(Unary::Neg) => each!(|a| -a),
        Function::Unary(Unary::Recip) => each!(|a| T::ONE / a),
        Function::Unary(Unary::Exp) => wrapper.wrap_stages::<Exp>(),
        Function::Unary(Unary::Log) => wrapper.wrap_stages::<Log>(),
        Function::Unary(Unary::Log1p) => each!(|a| math::log1p(a)),
        Function::Unary(Unary::Expm1) => each!(|a| math::expm1(a)),
        Function::Unary(Unary::Sqrt) => each!(|a| a.sqrt()),
        Function::Unary(Unary::Tanh) => each!(|a| math::tanh(a)),
        Function::Unary(Unary::Sigmoid) => each!(|a| math::sigmoid(a)),
        Function::Unary(Unary::Softplus) => each!(|a| math::softplus(a)),
        Function::Unary(Unary::Abs) => each!(|a| a.abs()),
        Function::Unary(Unary::Sign) => each!(|a| truth::<T>(a > T::ZERO) - truth(a < T::ZERO)),
        Function::Unary(Unary::Floor) => each!(|a| a.floor()),
        Function::Unary(Unary::Ceil) => each!(|a| -(-a).floor()),
        Function::Unary(Unary::Round) => each!(|a| a.round()),
        Function::Unary(op @ (Unary::Sin | Unary::Cos)) => vectors!(|operands| {
            let result = lanes!(operands, |a| T::of(math::sine(a.widen(), truth(op == Unary::Cos))));
            patch(function, result, &operands, math::is_moderate_angle)
        }),
        Function::Unary(Unary::Lgamma) => where_positive!(|a| math::lgamma(a)),
        Function::Unary(Unary::Polygamma(0)) => where_positive!(|a| math::digamma(a)),
        Function::Unary(Unary::Polygamma(1)) => where_positive!(|a| math::trigamma(a)),
        Function::Binary(Binary::Add) => each!(|a, b| a + b),
        Function::Binary(Binary::Sub) => each!(|a, b| a - b),
        Function::Binary(Binary::Mul) => each!(|a, b| a * b),
        Function::Binary(Binary::Scale) => each!(|a, b| scale(a, b)),
        Function::Binary(Binary::Div) => each!(|a, b| a / b),
        Function::Binary(Binary::Min) => each!(|a, b| min(a, b)),
        Function::Binary(Binary::Max) => each!(|a, b| max(a, b)),
        Function::Binary(Binary::Less) => each!(|a, b| truth(a < b)),
        Function::Binary(Binary::LessEqual) => each!(|a, b| truth(a <= b)),
        Function::Binary(Binary::Equal) => each!(|a, b| truth(a == b)),
        Function::Binary(Binary::NotEqual) => each!(|a, b| truth(a != b)),
        Function::Binary(Binary::Pow) if T::IS_SINGLE => {
            where_positive!(|a, b| T::of(math::exp(b.widen() * math::log(a.widen()))))
        }
        Function::Ternary(Ternary::If) => each!(|a, b, c| select(a != T::ZERO, b, c)),
        Function::ProductPlus(Product::Mul) => each!(|a, b, c| a * b + c),
        Function::ProductPlus(Product::Scale) => each!(|a, b, c| scale(a, b) + c),
        Function::ProductMinus(Product::Mul) => each!(|a, b, c| a * b - c),
        Function::ProductMinus(Product::Scale) => each!(|a, b, c| scale(a, b) - c),
        Function::MinusProduct(Product::Mul) => each!(|a, b, c| c - a * b),
        Function::MinusProduct(Product::Scale) => each!(|a, b, c| c - scale(a, b)),
        Function::Unary(Unary::Atan | Unary::Erf | Unary::Polygamma(_) | Unary::Probit)
        | Function::Binary(Binary::Pow)
        | Function::Ternary(Ternary::CountQuantile | Ternary::Special(_) | Ternary::Mix)
        | Function::Ternary(Ternary::Hash | Ternary::OneSidedSlope) => {
            vectors!(|operands| patch(function, operands[0], &operands, |_| false))
        }
    }
}

#[inline(always)]
fn is_positive<T: Real>(x: T) -> bool {
    (x > T::ZERO) & (x < T::of(f64::INFINITY))
}

/// Computes a function by its plain definition, in the lanes whose first operand is not `done`.
#[inline(never)]
fn patch<T: Real, const N: usize>(
    function: Function,
    mut result: [T; N],
    operands: &[[T; N]; 3],
    done: impl Fn(T) -> bool,
) -> [T; N] {
    for lane in (0..N).filter(|&lane| !done(operands[0][lane])) {
        let [a, b, c] = operands.each_ref().map(|operand| operand[lane].widen());
        result[lane] = T::of(match function {
            Function::Unary(op) => op.apply(a),
            Function::Binary(op) => op.apply(a, b),
            Function::Ternary(op) => op.apply(a, b, c),
            _ => unreachable!("copies and fused functions have vector code for every lane"),
        });
    }
    result
}
