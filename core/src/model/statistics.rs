//! What a model says beside its loss: its penalties and priors, and the part that each parameter plays in a density.

use crate::ir::{Node, ParameterId};
use crate::settings::Errors;
use crate::star::TableId;

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// Priors too.
    pub penalties: Vec<Penalty>,
    pub priors: Vec<Prior>,
    pub(super) places: Vec<(ParameterId, Place)>,
    /// The standard errors that the job asks for, and the two halves of the name of an observation's cluster.
    pub errors: Option<Errors>,
    pub cluster: Option<[Node; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    pub table: Option<TableId>,
    /// For each row of the table.
    pub value: Node,
}

#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub parameter: ParameterId,
    pub mean: Node,
    pub sd: Node,
}

/// An argument of a density.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Mean,
    /// The sd of a `loglik`.
    Scale,
    Dispersion,
    PriorScale,
}
