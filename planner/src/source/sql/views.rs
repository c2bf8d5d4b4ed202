//! `by`, `cross` and `fill`, as plans.

use arrow::datatypes::DataType;
use datafusion::common::{Column, JoinType, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{coalesce, nanvl};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::{DataFrame, Expr, ident, lit};

use crate::job::{Scalar, TableSpec};

pub(in crate::source) fn key_columns(frame: &DataFrame, key: &[String]) -> Result<DataFrame> {
    frame.clone().select(key.iter().map(ident))
}

/// Every pair of the sides' keys, with the values that `source` has for it.
pub(in crate::source) fn cross(left: DataFrame, right: DataFrame, source: Option<&DataFrame>) -> Result<DataFrame> {
    let (state, left) = left.into_parts();
    let pairs = LogicalPlanBuilder::from(left).cross_join(right.into_unoptimized_plan())?.alias("pairs")?;
    let pairs = DataFrame::new(state, pairs.build()?);
    let Some(source) = source else { return Ok(pairs) };
    let key = pairs.schema().columns();
    let given = |name: &str| Expr::from(Column::new(Some("given"), name));
    let matches: Vec<Expr> = key.iter().map(|column| Expr::from(column.clone()).eq(given(&column.name))).collect();
    let names = source.schema().fields().iter().map(|field| field.name());
    let values: Vec<Expr> =
        names.filter(|name| key.iter().all(|key| key.name != **name)).map(|name| given(name)).collect();
    let joined = pairs.join_on(source.clone().alias("given")?, JoinType::Left, matches)?;
    joined.select(key.into_iter().map(Expr::from).chain(values))
}

pub(in crate::source) fn fill(frame: DataFrame, spec: &TableSpec) -> Result<DataFrame> {
    let columns = frame.schema().fields().iter().map(|field| {
        let (name, data_type) = (field.name(), field.data_type());
        let Some(value) = spec.fill.get(name) else { return Ok(ident(name)) };
        let Some(filler) = filler(value, data_type) else {
            return plan_err!("`fill` gives `{name}` the value {value}, which does not suit its type, {data_type}");
        };
        let present = if data_type.is_floating() { nanvl(ident(name), filler.clone()) } else { ident(name) };
        Ok(coalesce(vec![present, filler]).alias(name))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    frame.select(columns)
}

fn filler(value: &Scalar, column: &DataType) -> Option<Expr> {
    let value = match value {
        // A fraction widens a column of integers.
        Scalar::Number(number) if column.is_integer() && number.fract() != 0.0 => return Some(lit(*number)),
        Scalar::Text(_) | Scalar::Date { .. } if column.is_numeric() => return None,
        Scalar::Number(number) if column.is_numeric() => ScalarValue::from(*number),
        Scalar::Boolean(truth) => ScalarValue::from(*truth),
        other => ScalarValue::from(other.to_string()),
    };
    value.cast_to(column).ok().map(lit)
}
