//! Differentiation inside SQL: `derivative(e, x)` and `gradient(e, x, y, …)`.
//!
//! While a query is planned, `e` is lowered to Adsl and differentiated by the rules that training uses. The call is
//! then replaced by one function that computes the adjoint. Spelling the adjoint out as SQL would turn its graph into
//! a tree, which grows exponentially with each layer or order.

mod adjoint;
mod call;
mod functions;
mod kernel;
mod lower;
mod partial;
mod rewrite;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use datafusion::prelude::SessionContext;

/// Adds `derivative` and `gradient` to a DataFusion session.
///
/// ```no_run
/// # async fn example() -> datafusion::error::Result<()> {
/// let context = datafusion::prelude::SessionContext::new();
/// adsl_planner::derivative::register(&context);
/// context.sql("select derivative(sin(x * x), x) from (values (0.5)) t(x)").await?.show().await
/// # }
/// ```
pub fn register(context: &SessionContext) {
    for function in [call::Function::Derivative, call::Function::Gradient] {
        context.register_udf(function.udf());
    }
    context.add_analyzer_rule(Arc::new(rewrite::Differentiate));
}
