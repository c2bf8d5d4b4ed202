//! Turns the work on a matrix that all observations share into matrix products.
//!
//! As the graph has it, each observation loads the matrix, and computes a value for each of its entries. But such a
//! value is a short sum of terms c[i, j] a[i] b[j], in which only a and b differ by observation. So
//!
//! - its sum over one side is a product of c with a vector,
//! - its sum over the observations, as for a gradient, is c times a sum of outer products, and
//! - c itself, as for a penalty, is computed once for them all.
//!
//! `terms` rewrites the graph so, and `stages` cuts what is left at the products.

mod plan;
mod stages;
mod terms;

pub(crate) use self::plan::{Argument, DensePlan, Outcome, Slot, Uniformity};
use super::{Graph, Node};

impl DensePlan {
    /// `None` if there is no matrix, or a scan or a solver, or a value on a matrix that is no short sum of terms.
    /// Results on a matrix must be wanted only as sums.
    pub fn new(graph: &Graph, results: &[Node], uniformity: &Uniformity) -> Option<Self> {
        let needed = graph.needed(results);
        let has_matrix = needed.iter().any(|&node| uniformity.matrices.contains_key(&graph.axis(node)));
        has_matrix.then(|| terms::factor(graph.clone(), results, uniformity))?.map(stages::cut)
    }
}
