//! Traces a column back through SQL to the columns that it is computed from.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, Expr};

use super::reproducible::is_draw;
use crate::job::fold;
use crate::source::keys::ColumnId;

/// Marks the top of a table's plan, so that it can be told inside other plans. SQL cannot write an alias with a dot.
pub(in crate::source) fn mark(table: &str, rows: DataFrame) -> Result<DataFrame> {
    let (state, plan) = rows.into_parts();
    let marked = LogicalPlanBuilder::from(plan).alias(TableReference::partial("job", fold(table)))?;
    Ok(DataFrame::new(state, marked.build()?))
}

pub(in crate::source) struct Lineage {
    column: ColumnId,
    origins: Origins,
}

#[derive(Clone, Default)]
struct Origins {
    /// The columns of the job's tables whose values go into this one.
    columns: BTreeSet<ColumnId>,
    /// Those of them that are read from files.
    stored: BTreeSet<ColumnId>,
    /// The columns that choose the rows of an aggregate in it, as `units` does in `min(week) … where units > 0`.
    choosers: BTreeSet<ColumnId>,
}

/// The origins of each column of a plan, and the columns that chose its rows.
#[derive(Default)]
struct Flow {
    columns: Vec<Origins>,
    choosers: BTreeSet<ColumnId>,
}

impl Lineage {
    pub fn of(table: &str, rows: &DataFrame, column: &str) -> Option<Self> {
        let position = rows.schema().index_of_column_by_name(None, column)?;
        let origins = trace(rows.logical_plan()).columns.swap_remove(position);
        Some(Self { column: (fold(table), column.to_owned()), origins })
    }

    pub fn derives_from(&self, target: &Self) -> bool {
        let Origins { columns, stored, choosers } = &self.origins;
        let same_data = !target.origins.stored.is_empty() && target.origins.stored.is_subset(stored);
        columns.contains(&target.column) || choosers.contains(&target.column) || same_data
    }
}

impl<'a> FromIterator<&'a Origins> for Origins {
    fn from_iter<I: IntoIterator<Item = &'a Origins>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.columns.extend(part.columns.iter().cloned());
            all.stored.extend(part.stored.iter().cloned());
            all.choosers.extend(part.choosers.iter().cloned());
        }
        all
    }
}

/// The inputs of one node of a plan.
struct Scope<'a>(Vec<(&'a LogicalPlan, Flow)>);

impl Scope<'_> {
    fn column(&self, column: &Column) -> Option<&Origins> {
        self.0.iter().find_map(|(plan, flow)| flow.columns.get(plan.schema().maybe_index_of_column(column)?))
    }

    fn expression(&self, expression: &Expr) -> Origins {
        let mut parts = Vec::new();
        let walked = expression.apply(|part| {
            if is_draw(part) {
                return Ok(TreeNodeRecursion::Jump);
            }
            let subquery = match part {
                Expr::ScalarSubquery(subquery) => Some(subquery),
                Expr::InSubquery(test) => Some(&test.subquery),
                Expr::Exists(test) => Some(&test.subquery),
                _ => None,
            };
            if let Some(Flow { columns, choosers }) = subquery.map(|subquery| trace(&subquery.subquery)) {
                parts.extend(columns.into_iter().chain([Origins { choosers, ..Origins::default() }]));
            }
            parts.extend(part.try_as_col().and_then(|column| self.column(column)).cloned());
            Ok(TreeNodeRecursion::Continue)
        });
        walked.expect("the visitor does not fail");
        parts.iter().collect()
    }
}

fn trace(plan: &LogicalPlan) -> Flow {
    let scope = Scope(plan.inputs().into_iter().map(|input| (input, trace(input))).collect());
    let inputs = || scope.0.iter().map(|(_, flow)| flow);
    let expressions = plan.expressions();
    let mut choosers: BTreeSet<ColumnId> = inputs().flat_map(|flow| flow.choosers.iter().cloned()).collect();
    if let LogicalPlan::Filter(_) | LogicalPlan::Join(_) = plan {
        let conditions = expressions.iter().map(|condition| scope.expression(condition));
        choosers.extend(conditions.flat_map(|origins| origins.columns.into_iter().chain(origins.choosers)));
    }

    let column = |(position, column): (usize, Column)| {
        let named = |table: &TableReference| BTreeSet::from([(table.table().to_owned(), column.name.clone())]);
        let in_place = || inputs().filter_map(|flow| flow.columns.get(position)).collect::<Origins>();
        match plan {
            LogicalPlan::TableScan(scan) => {
                Origins { columns: named(&scan.table_name), stored: named(&scan.table_name), ..Origins::default() }
            }
            LogicalPlan::SubqueryAlias(view) => {
                let mut origins = in_place();
                origins.columns.extend(view.alias.schema().into_iter().flat_map(|_| named(&view.alias)));
                origins
            }
            LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => in_place(),
            LogicalPlan::Projection(projection) => scope.expression(&projection.expr[position]),
            LogicalPlan::Distinct(Distinct::On(distinct)) => scope.expression(&distinct.select_expr[position]),
            // Any other node passes columns on by name, and adds those that it computes from many rows.
            _ => scope.column(&column).cloned().unwrap_or_else(|| {
                let computed = expressions.iter().find(|computed| computed.schema_name().to_string() == column.name);
                let mut origins = computed.map(|computed| scope.expression(computed)).unwrap_or_default();
                origins.choosers.extend(choosers.iter().cloned());
                origins
            }),
        }
    };
    Flow { columns: plan.schema().columns().into_iter().enumerate().map(column).collect(), choosers }
}
