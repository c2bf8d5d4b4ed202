//! What only the sources can tell of the columns that a model reads.

use std::collections::BTreeSet;

use adsl_core::ir::{Input, Node, Op};
use adsl_core::model::{Model, Source, Target};
use adsl_core::star::TableId;
use arrow::datatypes::DataType;

use crate::source::Sources;

#[derive(Default)]
pub struct Lineage {
    /// A warning for each feature that SQL computes from the target.
    pub leaks: Vec<String>,
    pub times_are_dates: bool,
}

impl Lineage {
    pub fn new(model: &Model, sources: &Sources) -> Self {
        let Some(target) = &model.target else { return Self::default() };
        let name = |table: TableId| model.star.catalog()[table].name.as_str();
        let leaks = features(model, target).into_iter().filter(|&(table, column)| {
            sources.derived_from((name(table), column), (name(target.table), target.column.as_str()))
        });
        let warning = |(table, column)| {
            format!(
                "the job's SQL computes `{}` from the target `{}`, and SQL sees held-out rows too, so scores may be too good; compute it in the model, or from earlier times than any forecast's origin",
                model.qualified(Some(table), column),
                model.qualified(Some(target.table), &target.column),
            )
        };
        let is_date = |(table, column): (TableId, &str)| {
            let schema = sources.schema(name(table));
            let kind = schema.field_with_name(column).map(|field| field.data_type());
            matches!(kind, Ok(DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)))
        };
        let times_are_dates = target.clock.and_then(|clock| column(model, clock)).is_some_and(is_date);
        Self { leaks: leaks.map(warning).collect(), times_are_dates }
    }
}

/// The column that a node is, if it is nothing more.
fn column(model: &Model, node: Node) -> Option<(TableId, &str)> {
    match model.graph.op(node)? {
        Op::Broadcast(coarse) => column(model, coarse),
        Op::Input(Input::Data(id)) => match model.source(id) {
            Source::Column { table, name, .. } => Some((*table, name.as_str())),
            _ => None,
        },
        _ => None,
    }
}

/// The columns that the prediction reads, besides the target and what says where the target is known.
fn features<'a>(model: &'a Model, target: &Target) -> BTreeSet<(TableId, &'a str)> {
    let mut features = columns_read(model, target.prediction, Some(target.actual.known));
    features.retain(|&feature| feature != (target.table, target.column.as_str()));
    features
}

/// The columns that `node` is computed from, start values included, other than through `skipped`.
pub fn columns_read(model: &Model, node: Option<Node>, skipped: Option<Node>) -> BTreeSet<(TableId, &str)> {
    let (mut columns, mut seen, mut pending) = (BTreeSet::new(), BTreeSet::from_iter(skipped), Vec::from_iter(node));
    while let Some(node) = pending.pop() {
        if !seen.insert(node) {
            continue;
        }
        columns.extend(column(model, node));
        match model.graph.op(node) {
            Some(Op::Input(Input::Parameter(id))) => pending.push(model.parameters[id.index()].start.value),
            Some(Op::Input(Input::Data(id))) => {
                if let Source::Group { value, .. } | Source::Staged(value) = model.source(id) {
                    pending.push(*value);
                }
            }
            _ => pending.extend(model.graph.operands(node)),
        }
    }
    columns
}
