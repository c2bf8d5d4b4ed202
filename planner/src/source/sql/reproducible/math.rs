//! `exp`, `ln`, `sin` and their like by the `libm` crate. DataFusion's call the system's library, whose last bits
//! depend on its version and on the processor.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::functions::math::functions;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use datafusion::prelude::SessionContext;

pub(in crate::source) fn use_portable_math(context: &SessionContext) {
    for function in functions().iter().filter_map(Portable::replacing) {
        context.register_udf(function);
    }
}

/// It is given a call's first and last argument. The other functions already have the same bits everywhere.
fn formula(name: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match name {
        "exp" => |_, x| libm::exp(x),
        "ln" => |_, x| libm::log(x),
        "log2" => |_, x| libm::log2(x),
        "log10" => |_, x| libm::log10(x),
        "log" => logarithm,
        "power" => power,
        "cbrt" => |_, x| libm::cbrt(x),
        "sin" => |_, x| libm::sin(x),
        "cos" => |_, x| libm::cos(x),
        "tan" => |_, x| libm::tan(x),
        "cot" => |_, x| 1.0 / libm::tan(x),
        "asin" => |_, x| libm::asin(x),
        "acos" => |_, x| libm::acos(x),
        "atan" => |_, x| libm::atan(x),
        "atan2" => libm::atan2,
        "sinh" => |_, x| libm::sinh(x),
        "cosh" => |_, x| libm::cosh(x),
        "tanh" => |_, x| libm::tanh(x),
        "asinh" => |_, x| libm::asinh(x),
        // `libm::acosh` does not check its domain.
        "acosh" => |_, x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        "atanh" => |_, x| libm::atanh(x),
        _ => return None,
    })
}

/// `libm::pow` alone would miss 0.00001 and its like by a bit. Up to 10²², a power of ten is exact.
fn power(base: f64, exponent: f64) -> f64 {
    let is_decimal_unit = base == 10.0 && exponent.fract() == 0.0 && (-22.0..0.0).contains(&exponent);
    if is_decimal_unit { 1.0 / libm::pow(base, -exponent) } else { libm::pow(base, exponent) }
}

/// The quotient alone can fall short at a whole power of the base, which `floor` would show.
fn logarithm(base: f64, x: f64) -> f64 {
    if base == 10.0 {
        return libm::log10(x);
    }
    let quotient = libm::log(x) / libm::log(base);
    let whole = quotient.round();
    if (quotient - whole).abs() < 1e-9 && libm::pow(base, whole) == x { whole } else { quotient }
}

/// The result outside a function's domain. DataFusion compares a NaN by its sign, and these are glibc's on x86-64.
fn undefined(name: &str) -> f64 {
    f64::NAN.copysign(if matches!(name, "acos" | "acosh" | "asin" | "log10") { 1.0 } else { -1.0 })
}

/// Has the names and the types of DataFusion's function.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Portable(Arc<ScalarUDF>);

impl Portable {
    fn replacing(built_in: &Arc<ScalarUDF>) -> Option<ScalarUDF> {
        let is_built_in = !built_in.inner().is::<Self>();
        (is_built_in && formula(built_in.name()).is_some()).then(|| Self(built_in.clone()).into())
    }

    fn replaced(function: &Arc<ScalarUDF>) -> Option<ScalarUDF> {
        function.inner().downcast_ref::<Self>().map(|portable| (*portable.0).clone())
    }
}

/// If `expr` is a call, puts in the `other` function, where there is one.
fn swap(expr: Expr, other: fn(&Arc<ScalarUDF>) -> Option<ScalarUDF>) -> Expr {
    match expr {
        Expr::ScalarFunction(call) if let Some(other) = other(&call.func) => other.call(call.args),
        expr => expr,
    }
}

impl ScalarUDFImpl for Portable {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.inner().return_type(arguments)
    }

    fn is_strict(&self) -> bool {
        self.0.inner().is_strict()
    }

    /// DataFusion cancels `log` against `power`, even where that would overflow, but knows only its own.
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let built_in = arguments.iter().map(|argument| swap(argument.clone(), Self::replaced)).collect();
        let ExprSimplifyResult::Simplified(simpler) = self.0.simplify(built_in, context)? else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let portable = simpler.transform_up(|expr| Ok(Transformed::yes(swap(expr, Self::replacing))))?;
        Ok(ExprSimplifyResult::Simplified(portable.data))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (name, rows) = (self.name(), call.number_rows);
        let widen = |argument: &ColumnarValue| -> Result<Float64Array> {
            Ok(cast(&argument.to_array(rows)?, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
        };
        let (first, last) = match &call.args[..] {
            [x] if name == "log" => (Float64Array::from_value(10.0, rows), widen(x)?),
            [x] => widen(x).map(|x| (x.clone(), x))?,
            [first, last] => (widen(first)?, widen(last)?),
            _ => return exec_err!("{name} takes one or two arguments"),
        };
        let divides_by_zero = |(base, exponent)| base == Some(0.0) && matches!(exponent, Some(it) if it < 0.0);
        if name == "power" && first.iter().zip(&last).any(divides_by_zero) {
            return exec_err!("zero raised to a negative power is undefined");
        }
        let (formula, undefined) = (formula(name).expect("only those with a formula are replaced"), undefined(name));
        let results: Float64Array = binary(&first, &last, |first, last| match formula(first, last) {
            result if result.is_nan() => [first, last].into_iter().find(|it| it.is_nan()).unwrap_or(undefined),
            result => result,
        })?;
        Ok(ColumnarValue::Array(cast(&results, call.return_type())?))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::RecordBatch;
    use arrow::compute::concat_batches;

    use super::*;

    async fn run(context: &SessionContext, sql: &str) -> RecordBatch {
        let batches = context.sql(sql).await.unwrap().collect().await.unwrap();
        concat_batches(batches[0].schema_ref(), &batches).unwrap()
    }

    #[test]
    fn every_function_is_replaced_or_needs_only_exact_operations() {
        let kept = functions().into_iter().map(|it| it.name().to_owned()).filter(|name| formula(name).is_none());
        assert_eq!(
            Vec::from_iter(kept).join(" "),
            "abs ceil degrees factorial floor gcd isnan iszero lcm nanvl pi radians random signum sqrt round trunc"
        );
    }

    #[tokio::test]
    async fn they_have_datafusions_types_and_values_but_for_the_last_bits() {
        let [portable, built_in] = [(); 2].map(|()| SessionContext::new());
        use_portable_math(&portable);
        let names = functions().into_iter().map(|it| it.name().to_owned()).filter(|name| formula(name).is_some());
        let calls = names.filter(|name| !["power", "atan2"].contains(&&name[..])).map(|name| format!("{name}(x)"));
        let others = ["log(3, x)", "log(x, 7.5)", "pow(x, 1.7)", "power(1.1, x)", "atan2(x, -2)", "ln(2)", "log(null)"];
        let cancelling = ["log(2, power(2, x))", "power(2, log(2, x))", "power(ln(x), 1)"];
        let calls = Vec::from_iter(calls.chain(others.into_iter().chain(cancelling).map(String::from))).join(", ");
        let x = "case when value <> 9 then value * value * value * 0.00137 end";
        for (kind, tolerance) in [("double", 1e-13), ("float", 1e-5), ("int", 1e-13), ("decimal(12, 2)", 1e-13)] {
            let sql = format!("select {calls} from (select cast({x} as {kind}) as x from generate_series(-300, 300))");
            let (found, wanted) = (run(&portable, &sql).await, run(&built_in, &sql).await);
            for (place, field) in wanted.schema_ref().fields().iter().enumerate() {
                let own = found.schema_ref().field(place);
                assert_eq!((own.name(), own.data_type()), (field.name(), field.data_type()));
                let [found, wanted] = [&found, &wanted].map(|it| cast(it.column(place), &DataType::Float64).unwrap());
                for (found, wanted) in
                    found.as_primitive::<Float64Type>().iter().zip(wanted.as_primitive::<Float64Type>())
                {
                    let is_near = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * b.abs() || a.is_nan() && b.is_nan();
                    assert!(
                        found == wanted || found.zip(wanted).is_some_and(is_near),
                        "{field}: {found:?}, {wanted:?}"
                    );
                }
            }
        }
    }
}
