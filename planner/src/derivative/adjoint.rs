//! The function that takes a call's place in the plan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::call::partials;
use super::kernel::ColumnKernel;
use super::lower::{Lowering, place_of};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    /// The only partial derivative.
    Number,
    /// Each partial derivative, under these names.
    Struct(Vec<String>),
}

/// An expression for the gradient of `body`. A partial derivative is NULL where the body or its variable is.
pub(super) fn adjoint(body: &Expr, variables: &[&Column], shape: Shape, schema: &DFSchema) -> Result<Expr> {
    let mut lowering = Lowering::new(schema);
    let gradient = lowering.gradient(body, variables)?;
    let Lowering { graph, inputs: mut arguments, null_with, .. } = lowering;
    let mut place = |expr: Expr| place_of(expr, &mut arguments);
    let adjoint = Adjoint {
        kernel: ColumnKernel::compile(&graph, gradient),
        null_with: null_with.into_iter().map(&mut place).collect(),
        variables: variables.iter().map(|&variable| place(variable.clone().into())).collect(),
        shape,
        signature: Signature::variadic_any(Volatility::Immutable),
    };
    Ok(ScalarUDF::from(adjoint).call(arguments))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Adjoint {
    /// Its inputs are the first arguments.
    kernel: ColumnKernel,
    /// The arguments whose NULLs are the body's.
    null_with: Vec<usize>,
    /// The argument that is each partial derivative's variable.
    variables: Vec<usize>,
    shape: Shape,
    signature: Signature,
}

impl ScalarUDFImpl for Adjoint {
    fn name(&self) -> &str {
        "adsl_adjoint"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match &self.shape {
            Shape::Number => DataType::Float64,
            Shape::Struct(names) => DataType::Struct(partials(names.iter().map(String::as_str))),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let number = |argument: &ColumnarValue| Ok(cast(&argument.to_array(call.number_rows)?, &DataType::Float64)?);
        let arguments = call.args.iter().map(number).collect::<Result<Vec<_>>>()?;
        // Whatever lies under a NULL reaches only a result that is NULL, or a branch that is not taken.
        let inputs: Vec<&[f64]> =
            arguments.iter().map(|array| &array.as_primitive::<Float64Type>().values()[..]).collect();
        let nulls = |place: usize| arguments[place].nulls();
        let body = self.null_with.iter().fold(None, |all, &place| NullBuffer::union(all.as_ref(), nulls(place)));

        let gradient = self.kernel.run(&inputs, call.number_rows).into_iter().zip(&self.variables);
        let gradient = gradient.map(|(values, &variable)| {
            Arc::new(Float64Array::new(values.into(), NullBuffer::union(body.as_ref(), nulls(variable)))) as ArrayRef
        });
        let mut gradient: Vec<ArrayRef> = gradient.collect();
        Ok(ColumnarValue::Array(match call.return_type() {
            DataType::Struct(fields) => Arc::new(StructArray::try_new(fields.clone(), gradient, None)?),
            _ => gradient.remove(0),
        }))
    }
}
