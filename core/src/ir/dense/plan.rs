//! What the rewriting is told, and what it gives.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::{Axis, Graph, Input, Node};

/// What is the same for all observations.
#[derive(Clone, Debug, Default)]
pub(crate) struct Uniformity {
    pub inputs: BTreeSet<Input>,
    /// Of each axis that has a fixed length.
    pub rows: BTreeMap<Axis, usize>,
    /// Each from a coarse axis to a fine one.
    pub maps: BTreeSet<(Axis, Axis)>,
    /// The axes on which all parameters are shared, and which pair the rows of two sides. The second varies faster.
    pub matrices: BTreeMap<Axis, [Axis; 2]>,
}

/// It has the results of its graph but for the order of sums, provided that the `finite` values are so.
#[derive(Debug)]
pub(crate) struct DensePlan {
    pub graph: Graph,
    /// The nodes that are computed once for all observations, in order.
    pub uniform: Vec<Node>,
    /// Those of them that must be finite.
    pub finite: Vec<Node>,
    pub rows: BTreeMap<Axis, usize>,
    pub stages: Vec<Stage>,
    /// By [`Input::Argument`].
    pub arguments: Vec<Argument>,
    pub outer_products: Vec<OuterProduct>,
    pub results: Vec<Outcome>,
}

/// An ordinary program of one observation.
#[derive(Debug)]
pub(crate) struct Stage {
    pub graph: Graph,
    pub results: Vec<Node>,
    /// The results that must be finite.
    pub finite: Vec<usize>,
}

/// A result of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub stage: usize,
    pub result: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    Uniform(Node),
    Earlier(Slot),
    /// Row r is the sum over i, in order and from zero, of `matrix[r × strides[0] + i × strides[1]] × vector[i]`.
    Product {
        matrix: Node,
        strides: [usize; 2],
        vector: Slot,
    },
}

/// The sum over the observations, in order, of a row of one factor times a row of the other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OuterProduct {
    pub factors: [Slot; 2],
    /// 1 for a scalar, which stands for all rows of its side.
    pub rows: [usize; 2],
}

#[derive(Debug)]
pub(crate) enum Outcome {
    /// For each observation.
    Each(Slot),
    /// A matrix of these `sides`, for all observations together. Each term is a uniform node times an outer product.
    Summed { sides: [usize; 2], terms: Vec<(Node, usize)> },
}
