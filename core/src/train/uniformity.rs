//! Finds what a loss reads that is the same for all observations.

use std::collections::BTreeSet;

use crate::ir::dense::Uniformity;
use crate::ir::{Axis, Input};
use crate::kernel::Kernel;
use crate::model::{Home, Model, Staged};
use crate::star::TableId;

/// A smaller matrix is quicker within the loops of an ordinary kernel.
const LEAST_ENTRIES: usize = 64;

/// `kernel` gives the gradient. `rows` is asked only of tables that every observation loads whole.
pub(super) fn find(model: &Model, staged: &[Staged], kernel: &Kernel, rows: &dyn Fn(TableId) -> usize) -> Uniformity {
    let star = &model.star;
    let is_uniform = |&(input, axis): &(Input, Axis)| match input {
        Input::Parameter(_) => {
            !star.is_ragged(axis) && model.table_of(input).is_none_or(|it| star.owners(it).is_empty())
        }
        Input::Data(id) => {
            staged.iter().any(|it| it.id == id && matches!(&it.home, Home::Upstream(of) if of.is_empty()))
        }
        _ => false,
    };
    let fixed = Vec::from_iter(kernel.axes().into_iter().filter(|&axis| !star.is_ragged(axis)));
    let mut uniformity = Uniformity {
        inputs: kernel.inputs().filter(is_uniform).map(|(input, _)| input).collect(),
        rows: fixed.iter().map(|&axis| (axis, star.factors(axis).iter().map(|&it| rows(it)).product())).collect(),
        maps: kernel.maps().into_iter().filter(|&(coarse, fine)| star.is_shared(coarse, fine)).collect(),
        ..Uniformity::default()
    };
    let parameters = kernel.inputs().filter(|(input, _)| matches!(input, Input::Parameter(_)));
    for matrix in BTreeSet::from_iter(parameters.map(|(_, axis)| axis)) {
        let sides = Vec::from_iter(uniformity.maps.iter().filter(|it| it.1 == matrix).map(|&(coarse, _)| coarse));
        let mut pairs = sides.iter().flat_map(|&first| sides.iter().map(move |&second| [first, second]));
        let sides = pairs.find(|sides| sides.map(|side| star.factors(side)).concat() == star.factors(matrix));
        let is_shared = kernel.inputs().filter(|it| it.1 == matrix).all(|it| is_uniform(&it));
        uniformity.matrices.extend(
            sides.filter(|_| is_shared && uniformity.rows[&matrix] >= LEAST_ENTRIES).map(|sides| (matrix, sides)),
        );
    }
    uniformity
}
