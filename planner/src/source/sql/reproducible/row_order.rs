//! Runs a query on one partition if its result depends on the order in which rows arrive.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use datafusion::prelude::DataFrame;

use super::draw::ROW_NUMBER;

/// The aggregates that give the same for rows in any order.
const ORDER_FREE: [&str; 15] = [
    "approx_distinct",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "count",
    "grouping",
    "max",
    "median",
    "min",
    "percentile_cont",
    "regr_count",
    "sum",
];

/// The query's rows, as streams to drain side by side.
pub(crate) async fn execute(query: DataFrame) -> Result<Vec<SendableRecordBatchStream>> {
    let (mut state, plan) = query.into_parts();
    if depends_on_order(&plan)? {
        state.config_mut().options_mut().execution.target_partitions = 1;
    }
    DataFrame::new(state, plan).execute_stream_partitioned().await
}

pub(in crate::source) fn depends_on_order(plan: &LogicalPlan) -> Result<bool> {
    let search =
        |node: &LogicalPlan| Ok(if reads_order(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(plan.apply_with_subqueries(search)? == TreeNodeRecursion::Stop)
}

/// An `order by` is trusted to leave no ties that matter.
fn reads_order(node: &LogicalPlan) -> bool {
    let is_unordered = |expr: &Expr| match expr {
        Expr::AggregateFunction(call) => call.params.order_by.is_empty() && !ORDER_FREE.contains(&call.func.name()),
        Expr::WindowFunction(call) => call.params.order_by.is_empty() && !ORDER_FREE.contains(&call.fun.name()),
        _ => false,
    };
    match node {
        LogicalPlan::Limit(limit) => !is_sorted(&limit.input),
        LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.sort_expr.is_none(),
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => (node.expressions().iter())
            .filter(|expr| !matches!(expr, Expr::Alias(alias) if alias.name.starts_with(ROW_NUMBER)))
            .any(|expr| expr.exists(|expr| Ok(is_unordered(expr))).unwrap_or_default()),
        _ => false,
    }
}

fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_sorted(&projection.input),
        other => matches!(other, LogicalPlan::Sort(_)),
    }
}
