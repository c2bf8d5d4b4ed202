//! `sum` and `avg` of floats, whose results do not depend on the order of the rows or on how they are partitioned.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, Float64Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, ExprSchemable, GroupsAccumulator, Signature, Volatility,
    WindowFunctionDefinition,
};

use crate::total::Total;

const STATE_BYTES: i32 = size_of::<Total>() as i32;

/// A sliding window keeps DataFusion's function, which can take rows out again, and sees them in the window's order.
pub(super) fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (function, arguments) = match &mut expr {
        Expr::AggregateFunction(call) if !call.params.distinct => (&mut call.func, &call.params.args),
        Expr::WindowFunction(call) if !call.params.distinct && call.params.window_frame.is_ever_expanding() => {
            let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun else {
                return Ok(Transformed::no(expr));
            };
            (function, &call.params.args)
        }
        _ => return Ok(Transformed::no(expr)),
    };
    let statistic = match function.name() {
        "sum" => Statistic::Sum,
        "avg" => Statistic::Mean,
        _ => return Ok(Transformed::no(expr)),
    };
    if arguments[0].get_type(schema)? != DataType::Float64 {
        return Ok(Transformed::no(expr));
    }
    let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
    *function = Arc::new(AggregateUDF::from(ReproducibleSum { statistic, signature }));
    Ok(Transformed::yes(expr))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Statistic {
    Sum,
    Mean,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ReproducibleSum {
    statistic: Statistic,
    signature: Signature,
}

impl AggregateUDFImpl for ReproducibleSum {
    /// That of the function it replaces, by which the plan above refers to it.
    fn name(&self) -> &str {
        match self.statistic {
            Statistic::Sum => "sum",
            Statistic::Mean => "avg",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format_state_name(arguments.name, "total");
        Ok(vec![Arc::new(Field::new(name, DataType::FixedSizeBinary(STATE_BYTES), true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup { statistic: self.statistic, total: Total::default() }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups { statistic: self.statistic, totals: Vec::new() }))
    }
}

impl Statistic {
    fn of(self, total: &Total) -> Option<f64> {
        (total.terms > 0).then(|| if self == Self::Sum { total.sum() } else { total.sum() / total.terms as f64 })
    }
}

#[derive(Debug)]
struct OneGroup {
    statistic: Statistic,
    total: Total,
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        terms(values, None).for_each(|(_, term)| self.total.add(term));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        decode(states).for_each(|total| self.total.merge(&total));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::FixedSizeBinary(STATE_BYTES, Some(bytemuck::bytes_of(&self.total).to_vec()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.statistic.of(&self.total)))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Groups {
    statistic: Statistic,
    totals: Vec<Total>,
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, Total::default());
        terms(values, filter).for_each(|(row, term)| self.totals[groups[row]].add(term));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.totals.resize(group_count, Total::default());
        decode(states).zip(groups).for_each(|(total, &group)| self.totals[group].merge(&total));
        Ok(())
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut totals = vec![Total::default(); values[0].len()];
        terms(values, filter).for_each(|(row, term)| totals[row].add(term));
        Ok(encode(&totals))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(encode(&emit.take_needed(&mut self.totals)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = emit.take_needed(&mut self.totals);
        Ok(Arc::new(Float64Array::from_iter(totals.iter().map(|total| self.statistic.of(total)))))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<Total>()
    }
}

/// The values that count, each with its row.
fn terms<'a>(values: &'a [ArrayRef], filter: Option<&'a BooleanArray>) -> impl Iterator<Item = (usize, f64)> {
    let is_kept = move |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    let values = values[0].as_primitive::<Float64Type>().iter().enumerate();
    values.filter_map(move |(row, value)| Some((row, value.filter(|_| is_kept(row))?)))
}

fn encode(totals: &[Total]) -> Vec<ArrayRef> {
    let bytes = Buffer::from_slice_ref(bytemuck::cast_slice::<_, u8>(totals));
    vec![Arc::new(FixedSizeBinaryArray::new(STATE_BYTES, bytes, None))]
}

fn decode(states: &[ArrayRef]) -> impl Iterator<Item = Total> {
    states[0].as_fixed_size_binary().iter().map(|state| state.map_or(Total::default(), bytemuck::pod_read_unaligned))
}
