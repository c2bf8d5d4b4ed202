//! Takes one field of a gradient.
//!
//! DataFusion's own `get_field` would do, but the optimiser moves it down into whatever computes the struct, and so
//! computes the whole gradient again for each field.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(super) fn partial(gradient: Expr, place: usize) -> Expr {
    let signature = Signature::any(1, Volatility::Immutable);
    ScalarUDF::from(Partial { place, name: format!("adsl_partial_{place}"), signature }).call(vec![gradient])
}

/// The two sides of `operand['name']`.
pub(super) fn as_field(expr: &Expr) -> Option<(&Expr, &str)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let ("get_field", [operand, Expr::Literal(name, _)]) = (call.name(), &call.args[..]) else { return None };
    Some((operand, name.try_as_str()??))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Partial {
    place: usize,
    name: String,
    signature: Signature,
}

impl ScalarUDFImpl for Partial {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let gradient = call.args[0].to_array(call.number_rows)?;
        let field = gradient.as_struct().column(self.place).as_primitive::<Float64Type>();
        let nulls = NullBuffer::union(gradient.nulls(), field.nulls());
        Ok(ColumnarValue::Array(Arc::new(Float64Array::new(field.values().clone(), nulls))))
    }
}
