//! Finds why weights that look like a layer's are not multiplied as a matrix, for `explain`.

use super::speculation::Speculation;
use super::uniformity::LEAST_ENTRIES;
use crate::ir::dense::Uniformity;
use crate::ir::{Input, ParameterId, Program};
use crate::model::Model;
use crate::star::{Class, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Each observation has its own rows of this table, which name the rows of one side.
    Incomplete(TableId),
    ScanOrSolver,
    NotSumsOfProducts,
}

/// A layer's weights are on a cross that has no upstream side, and one side that observations load whole.
pub(super) fn find(
    model: &Model,
    loss: &Program,
    gradient: &Speculation,
    uniformity: &Uniformity,
) -> Vec<(ParameterId, Obstacle)> {
    let (star, (graph, results)) = (&model.star, loss.graph());
    let has_only_operations = graph.needed(&results).into_iter().all(|node| graph.op(node).is_some());
    let obstacle = |(input, axis)| {
        let Input::Parameter(id) = input else { return None };
        let (table, factors) = (model.table_of(input)?, star.factors(axis));
        let (full, ragged): (Vec<TableId>, Vec<_>) = factors.iter().partition(|&&it| star.class(it) == Class::Full);
        if factors.len() < 2 || full.is_empty() || !star.owners(table).is_empty() {
            return None;
        }
        if let Some(&side) = ragged.first() {
            return Some((id, Obstacle::Incomplete(*star.carriers(side).first()?)));
        }
        let is_multiplied = gradient.dense.is_some() && uniformity.matrices.contains_key(&axis);
        let obstacle = if has_only_operations { Obstacle::NotSumsOfProducts } else { Obstacle::ScanOrSolver };
        (uniformity.rows[&axis] >= LEAST_ENTRIES && !is_multiplied).then_some((id, obstacle))
    };
    gradient.exact.inputs().filter_map(obstacle).collect()
}
