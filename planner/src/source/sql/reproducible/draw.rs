//! `random()` and `uuid()` as hashes of the seed, the call and the row. Equal rows are numbered, so that each has its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};

use super::expressions::rewrite_expressions;
use crate::job::fold;

/// How the name of a column that numbers equal rows begins.
pub(super) const ROW_NUMBER: &str = "equal row #";

/// Rewrites the calls in one table's query.
pub(super) struct Draws {
    /// Has been given the seed, the table's name, and a byte for each call so far.
    site: blake3::Hasher,
    numbered_inputs: usize,
}

impl Draws {
    pub fn new(seed: u64, table: &str) -> Self {
        let mut site = blake3::Hasher::new();
        site.update(&seed.to_le_bytes()).update(fold(table).as_bytes());
        Self { site, numbered_inputs: 0 }
    }

    pub fn rewrite(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let draws = |expr: &Expr| expr.exists(|expr| Ok(Kind::of(expr).is_some())).unwrap_or_default();
        if !node.expressions().iter().any(draws) {
            return Ok(node);
        }
        let columns = node.schema().columns();
        let node = node.map_children(|input| self.number_equal_rows(input).map(Transformed::yes)).data()?;
        let row = Vec::from_iter(node.inputs().into_iter().flat_map(comparable_columns));
        let rewritten = rewrite_expressions(node, |expr| match Kind::of(&expr) {
            Some(kind) => Ok(Transformed::yes(self.next_call(kind).call(row.clone()))),
            None => Ok(Transformed::no(expr)),
        });
        // A filter, a sort or a join passes on the numbers too, which nothing above expects.
        let node = rewritten?.recompute_schema()?;
        if node.schema().fields().len() == columns.len() {
            return Ok(node);
        }
        LogicalPlanBuilder::from(node).project(columns.into_iter().map(Expr::Column))?.build()
    }

    /// Which of some equal rows gets which number makes no difference.
    fn number_equal_rows(&mut self, input: LogicalPlan) -> Result<LogicalPlan> {
        self.numbered_inputs += 1;
        let number = row_number().partition_by(comparable_columns(&input)).build()?;
        LogicalPlanBuilder::from(input).window([number.alias(format!("{ROW_NUMBER}{}", self.numbered_inputs))])?.build()
    }

    fn next_call(&mut self, kind: Kind) -> ScalarUDF {
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
        ScalarUDF::from(Draw { kind, site: self.site.update(&[0xff]).finalize().into(), signature })
    }
}

fn comparable_columns(plan: &LogicalPlan) -> Vec<Expr> {
    let is_comparable = |field: &FieldRef| RowConverter::supports_fields(&[SortField::new(field.data_type().clone())]);
    let columns = plan.schema().iter().filter(|(_, field)| is_comparable(field));
    columns.map(|column| Expr::Column(Column::from(column))).collect()
}

/// A draw reads every column of its row, and tells nothing of any.
pub(in crate::source) fn is_draw(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Draw>())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Uniform,
    Uuid,
}

impl Kind {
    fn of(expr: &Expr) -> Option<Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        match call.name() {
            "random" => Some(Self::Uniform),
            "uuid" => Some(Self::Uuid),
            _ => None,
        }
    }

    fn data_type(self) -> DataType {
        if self == Self::Uniform { DataType::Float64 } else { DataType::Utf8 }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Draw {
    kind: Kind,
    site: [u8; 32],
    signature: Signature,
}

impl ScalarUDFImpl for Draw {
    fn name(&self) -> &str {
        "draw"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.kind.data_type())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(self.name(), self.kind.data_type(), false)))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let count = arguments.number_rows;
        let columns = arguments.args.iter().map(|column| column.to_array(count)).collect::<Result<Vec<_>>>()?;
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
        let rows = RowConverter::new(fields)?.convert_columns(&columns)?;
        let bits = (0..count).map(|row| {
            let hash = blake3::keyed_hash(&self.site, if columns.is_empty() { &[] } else { rows.row(row).data() });
            hash.as_bytes().as_chunks::<16>().0[0]
        });
        let uniform = |bits| (u128::from_le_bytes(bits) >> 75) as f64 / (1_u64 << 53) as f64;
        let uuid = |bits| uuid::Builder::from_random_bytes(bits).into_uuid().to_string();
        Ok(ColumnarValue::Array(match self.kind {
            Kind::Uniform => Arc::new(Float64Array::from_iter_values(bits.map(uniform))) as ArrayRef,
            Kind::Uuid => Arc::new(StringArray::from_iter_values(bits.map(uuid))),
        }))
    }
}
