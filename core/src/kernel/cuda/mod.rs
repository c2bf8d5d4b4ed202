//! Writes kernels as CUDA C++, in which one thread runs one observation. With `--fmad=false` they have the CPU's bits.
//!
//! The text needs a number type `T`, and an `Observation` with `rows(axis)`, and with `input`, `map` and `values`, which
//! give the [`Array`] of a number, to be indexed by row.

mod dense;
mod expression;
mod function;
mod rows;

use indexmap::IndexSet;

pub use self::expression::Unsupported;
pub(crate) use self::expression::number;
pub(crate) use self::function::{Array, CudaKernel, OuterSums};
use self::function::{Function, OBSERVE, SHARE};
use super::Kernel;
use super::math::{EXP_SERIES, QUARTER_TURN};
use crate::ir::BERNOULLI;

/// What the text of any kernel calls.
pub(crate) fn prelude() -> String {
    let table = |name: &str, values: &[f64]| format!("__device__ const double {name}[] = {};\n", list(values));
    table("EXP_SERIES", &EXP_SERIES)
        + &table("QUARTER_TURN", &QUARTER_TURN)
        + &table("BERNOULLI", &BERNOULLI)
        + include_str!("math.cu")
        + include_str!("rows.cu")
}

/// Of finite numbers.
fn list(values: &[f64]) -> String {
    format!("{{{}}}", Vec::from_iter(values.iter().map(|value| format!("{value:e}"))).join(", "))
}

impl CudaKernel {
    pub fn new(kernel: &Kernel) -> Result<Self, Unsupported> {
        let mut arrays = IndexSet::new();
        let mut function = Function::new(&mut arrays);
        function.stage(0, kernel, &|_, _, _| unreachable!("only a stage of a plan has arguments"))?;
        let text =
            Function::new(&mut IndexSet::new()).finish(SHARE) + &function.finish(OBSERVE) + &dense::matrix_gradient("");
        let result = |(number, axis)| arrays.get_index_of(&Array::Result { stage: 0, number, axis });
        Ok(Self {
            text,
            results: kernel.result_axes().enumerate().map(result).collect(),
            arrays,
            outer_products: Vec::new(),
            shared: 0,
        })
    }
}
