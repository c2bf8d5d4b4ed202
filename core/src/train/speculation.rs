//! Tries plain products before those for which zero times anything is zero.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::ir::dense::{DensePlan, Uniformity};
use crate::ir::{Graph, Node};
use crate::kernel::{Dense, Kernel};

pub struct Speculation {
    pub exact: Kernel,
    /// `exact` with weak zeros, and whether that has given NaN where `exact` does not.
    quick: Kernel,
    needs_strong_zeros: AtomicBool,
    /// What runs in place of either, on each tile that it can.
    pub(super) dense: Option<Dense>,
}

impl Speculation {
    pub(super) fn new((graph, results): (Graph, Vec<Node>), uniformity: &Uniformity) -> Self {
        let dense = DensePlan::new(&graph, &results, uniformity).map(Dense::new);
        let exact = Kernel::of_nodes(&graph, &results);
        let quick = Kernel::of_nodes(&graph.with_weak_zeros(&results), &results);
        Self { exact, quick, needs_strong_zeros: AtomicBool::new(false), dense }
    }

    /// Gives what `run` makes of `exact`, but tries a quicker kernel first, which can err only by giving NaN.
    /// `run` also says whether all of its result is finite.
    pub(super) fn run<T>(&self, run: impl Fn(&Kernel) -> (T, bool)) -> (T, bool) {
        if self.needs_strong_zeros.load(Ordering::Relaxed) {
            return run(&self.exact);
        }
        Some(run(&self.quick)).filter(|(_, is_finite)| *is_finite).unwrap_or_else(|| {
            let (result, is_finite) = run(&self.exact);
            self.needs_strong_zeros.fetch_or(is_finite, Ordering::Relaxed);
            (result, is_finite)
        })
    }
}
