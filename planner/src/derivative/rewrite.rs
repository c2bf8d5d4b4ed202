//! The analyzer rule that replaces every call. It runs after type coercion, and before any optimisation can fold a
//! variable into a constant.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Fields};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::adjoint::{Shape, adjoint};
use super::call::{Call, Function, partials};
use super::lower::reads;
use super::partial::{as_field, partial};

#[derive(Debug)]
pub(super) struct Differentiate;

impl AnalyzerRule for Differentiate {
    fn name(&self) -> &str {
        "differentiate"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut gradients = Vec::new();
        plan.transform_up_with_subqueries(|node| rewrite_node(node, &mut gradients)).data()
    }
}

/// For each expression that a plan node differentiates, every column that it is differentiated by.
type Variables = HashMap<Expr, Vec<Column>>;

/// `gradients` gathers the types of the gradients that this node and those below it compute.
fn rewrite_node(plan: LogicalPlan, gradients: &mut Vec<Fields>) -> Result<Transformed<LogicalPlan>> {
    let mut variables = Variables::new();
    plan.apply_expressions(|expr| {
        expr.apply(|expr| {
            let Some(call) = Call::of(expr)? else { return Ok(TreeNodeRecursion::Continue) };
            refuse_aggregates(&call, &plan)?;
            if call.function == Function::Gradient {
                gradients.push(partials(call.variables.iter().map(|variable| variable.name.as_str())));
            }
            let known = variables.entry(call.body.clone()).or_default();
            let new: Vec<&Column> = call.variables.into_iter().filter(|variable| !known.contains(variable)).collect();
            known.extend(new.into_iter().cloned());
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    if variables.is_empty() && gradients.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        // Downwards, as the outermost call takes those nested in it along.
        let rewritten = expr.transform_down(|expr| match Call::of(&expr)? {
            Some(call) => replacement(&call, &variables, &schema).map(Transformed::yes),
            None => Ok(field_of_gradient(&expr, gradients, &schema).map_or(Transformed::no(expr), Transformed::yes)),
        });
        Ok(rewritten?.update_data(|expr| name.restore(expr)))
    })
}

/// Derivatives of one expression become fields of one gradient, which DataFusion then computes once.
fn replacement(call: &Call, variables: &Variables, schema: &DFSchema) -> Result<Expr> {
    if call.function == Function::Gradient {
        let names = call.variables.iter().map(|variable| variable.name.clone());
        return adjoint(call.body, &call.variables, Shape::Struct(names.collect()), schema);
    }
    let shared: Vec<&Column> = variables.get(call.body).into_iter().flatten().collect();
    match shared.iter().position(|&variable| variable == call.variables[0]) {
        Some(place) if shared.len() > 1 && !call.body.is_volatile() => {
            let names = (0..shared.len()).map(|place| place.to_string());
            Ok(partial(adjoint(call.body, &shared, Shape::Struct(names.collect()), schema)?, place))
        }
        _ => adjoint(call.body, &call.variables, Shape::Number, schema),
    }
}

fn field_of_gradient(expr: &Expr, gradients: &[Fields], schema: &DFSchema) -> Option<Expr> {
    let (operand, name) = as_field(expr)?;
    let Ok(DataType::Struct(fields)) = operand.get_type(schema) else { return None };
    let (place, _) = fields.find(name).filter(|_| gradients.contains(&fields))?;
    Some(partial(operand.clone(), place))
}

/// By now `sum(x)` in `derivative(sum(x), x)` is a column of the node below, and would silently count as a constant.
fn refuse_aggregates(call: &Call, plan: &LogicalPlan) -> Result<()> {
    let mut below = plan;
    while let [input] = below.inputs()[..] {
        below = input;
        match below {
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {}
            LogicalPlan::Filter(_) => continue,
            _ => break,
        }
        for computed in below.expressions().iter().filter(|expr| !matches!(expr, Expr::Column(_))) {
            let name = computed.schema_name().to_string();
            if reads(computed, &call.variables) && reads(call.body, &[&Column::from_name(name)]) {
                return plan_err!(
                    "cannot differentiate through `{}`: derivatives are taken row by row, so take one before \
                     aggregating, as in sum(derivative(e, x))",
                    computed.human_display()
                );
            }
        }
    }
    Ok(())
}
