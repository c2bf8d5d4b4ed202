//! Makes a job's SQL give the same bits in every process that runs it.

mod draw;
mod expressions;
mod math;
mod row_order;
mod sum;

use chrono::Utc;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::prelude::DataFrame;

use self::draw::Draws;
pub(in crate::source) use self::draw::is_draw;
use self::expressions::rewrite_expressions;
pub(in crate::source) use self::math::use_portable_math;
pub(in crate::source) use self::row_order::depends_on_order;
pub(crate) use self::row_order::execute;
use crate::job::Job;

/// Replaces the sums of floats, the clock and the random draws in the query of `table`, whose types are settled.
pub(in crate::source) fn rewrite(query: DataFrame, table: &str, job: &Job) -> Result<DataFrame> {
    let (state, plan) = query.into_parts();
    let now = job.now.unwrap_or_else(Utc::now);
    let clock = SimplifyContext::builder().with_config_options(state.config_options().clone());
    let clock = clock.with_query_execution_start_time(Some(now)).build();
    let mut draws = Draws::new(job.train.seed, table);
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let node = draws.rewrite(node)?;
        let schema = merge_schema(&node.inputs());
        let rewrite = |expr| fix_time(expr, &clock)?.transform_data(|expr| sum::rewrite(expr, &schema));
        rewrite_expressions(node, rewrite).map(Transformed::yes)
    });
    Ok(DataFrame::new(state, rewritten.data()?))
}

/// `now()`, `current_date` and `current_time` become constants.
fn fix_time(expr: Expr, clock: &SimplifyContext) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &expr
        && call.args.is_empty()
        && call.func.signature().volatility == Volatility::Stable
        && let ExprSimplifyResult::Simplified(constant) = call.func.simplify(Vec::new(), clock)?
    {
        return Ok(Transformed::yes(constant));
    }
    Ok(Transformed::no(expr))
}
