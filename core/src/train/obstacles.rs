//! Finds why weights that look like a layer's are not multiplied as a matrix, for `explain`.

use super::speculation::Speculation;
use crate::ir::dense::{DensePlan, Uniformity};
use crate::ir::{Input, ParameterId, Program};
use crate::model::Model;
use crate::star::{Class, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Observations load different rows of this side.
    Lookup(TableId),
    ScanOrSolver,
    NotSumsOfProducts,
    /// Either all matrices are multiplied, or none.
    AnotherMatrix,
}

/// A layer's weights are on a cross that has no upstream side, and one side that observations load whole.
pub(super) fn find(
    model: &Model,
    adjoint: &Program,
    gradient: &Speculation,
    uniformity: &Uniformity,
) -> Vec<(ParameterId, Obstacle)> {
    let (star, (graph, results)) = (&model.star, adjoint.graph());
    let has_only_operations = graph.needed(&results).into_iter().all(|node| graph.op(node).is_some());
    let obstacle = |(input, axis)| {
        let Input::Parameter(id) = input else { return None };
        let (table, factors) = (model.table_of(input)?, star.factors(axis));
        let side_of = |class: Class| factors.iter().copied().find(|&side| star.class(side) == class);
        if side_of(Class::Full).is_none() || !star.owners(table).is_empty() {
            return None;
        }
        if let Some(side) = side_of(Class::Lookup).filter(|&side| !star.carriers(side).is_empty()) {
            return Some((id, Obstacle::Lookup(side)));
        }
        let sides = *uniformity.matrices.get(&axis).filter(|_| gradient.dense.is_none())?;
        let alone = Uniformity { matrices: [(axis, sides)].into(), ..uniformity.clone() };
        let obstacle = match DensePlan::new(&graph, &results, &alone) {
            Some(_) => Obstacle::AnotherMatrix,
            None if has_only_operations => Obstacle::NotSumsOfProducts,
            None => Obstacle::ScanOrSolver,
        };
        Some((id, obstacle))
    };
    gradient.exact.inputs().filter_map(obstacle).collect()
}
