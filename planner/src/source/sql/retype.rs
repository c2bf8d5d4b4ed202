//! Gives the columns of a query the names and types that a stored table's would have, by the same strict rules.

use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::prelude::{DataFrame, Expr};

use crate::job::TableSpec;
use crate::source::cells::Spelling;
use crate::source::convert::convert;
use crate::source::failure::{carry, within};

pub(in crate::source) fn retype(table: &str, spec: &TableSpec, frame: DataFrame, to: &Schema) -> Result<DataFrame> {
    let columns = frame.schema().iter().zip(to.fields()).map(|(from, to)| {
        let mut value = Expr::from(from);
        if from.1.data_type() != to.data_type() {
            let function = Convert {
                table: table.to_owned(),
                column: to.name().clone(),
                to: to.data_type().clone(),
                spelling: Spelling::stated(spec),
                signature: Signature::any(1, Volatility::Immutable),
            };
            value = ScalarUDF::from(function).call(vec![value]);
        }
        value.alias(to.name())
    });
    let columns: Vec<Expr> = columns.collect();
    frame.select(columns)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Convert {
    table: String,
    column: String,
    to: DataType,
    spelling: Spelling,
    signature: Signature,
}

impl ScalarUDFImpl for Convert {
    fn name(&self) -> &str {
        "convert"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let converted = convert(&call.args[0].to_array(call.number_rows)?, &self.to, &self.spelling);
        converted
            .map(ColumnarValue::Array)
            .map_err(|error| carry(&self.table, within(format_args!("column `{}`", self.column), error)))
    }
}
