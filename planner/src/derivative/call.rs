//! The two functions as SQL sees them: their arguments and their types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Column, Result, exec_err, internal_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Function {
    Derivative,
    Gradient,
}

impl Function {
    pub fn udf(self) -> ScalarUDF {
        Declaration { function: self, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    fn usage(self) -> &'static str {
        match self {
            Self::Derivative => "derivative(e, x) takes a numeric expression and a numeric column",
            Self::Gradient => "gradient(e, x, y, …) takes a numeric expression and one or more numeric columns",
        }
    }
}

/// A use of either function.
pub(super) struct Call<'a> {
    pub function: Function,
    pub body: &'a Expr,
    pub variables: Vec<&'a Column>,
}

impl<'a> Call<'a> {
    pub fn of(expr: &'a Expr) -> Result<Option<Self>> {
        let Expr::ScalarFunction(call) = expr else { return Ok(None) };
        let Some(&Declaration { function, .. }) = call.func.inner().downcast_ref() else { return Ok(None) };
        let [body, variables @ ..] = &call.args[..] else { return plan_err!("{}", function.usage()) };
        let variables = variables.iter().map(|variable| match variable {
            Expr::Column(column) => Ok(column),
            other => plan_err!("{}, and `{}` is not a column", function.usage(), other.human_display()),
        });
        Ok(Some(Self { function, body, variables: variables.collect::<Result<_>>()? }))
    }
}

/// The fields of a gradient.
pub(super) fn partials<'a>(names: impl IntoIterator<Item = &'a str>) -> Fields {
    names.into_iter().map(|name| Field::new(name, DataType::Float64, true)).collect()
}

pub(super) fn is_number(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_number(values),
        other => other.is_numeric() || other.is_null(),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declaration {
    function: Function,
    signature: Signature,
}

impl ScalarUDFImpl for Declaration {
    fn name(&self) -> &str {
        match self.function {
            Function::Derivative => "derivative",
            Function::Gradient => "gradient",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} follows from its arguments' fields", self.name())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let usage = self.function.usage();
        if let Some(field) = arguments.arg_fields.iter().find(|field| !is_number(field.data_type())) {
            return plan_err!("{usage}, and `{}` is {}", field.name(), field.data_type());
        }
        let names: Vec<&str> = arguments.arg_fields.iter().skip(1).map(|field| field.name().as_str()).collect();
        if let Some((_, name)) = names.iter().enumerate().find(|(place, name)| names[..*place].contains(name)) {
            return plan_err!("a gradient cannot have two fields named `{name}`; rename one of the columns");
        }
        let data_type = match (self.function, names.len()) {
            (Function::Derivative, 1) => DataType::Float64,
            (Function::Gradient, 1..) => DataType::Struct(partials(names)),
            _ => return plan_err!("{usage}"),
        };
        Ok(Arc::new(Field::new(self.name(), data_type, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        exec_err!("{} can only be used in a query, where the analyzer rewrites it", self.name())
    }
}
