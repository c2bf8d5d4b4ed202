//! Runs an adjoint over columns with the kernels of training. Each row is an observation.

use std::hash::{Hash, Hasher};

use adsl_core::ir::{Axis, Graph, Input, Node, Op};
use adsl_core::kernel::{Frame, Kernel, LANES, Lanes, RowMap, Tile};

#[derive(Debug)]
pub(super) struct ColumnKernel {
    kernel: Kernel,
    /// What the kernel computes. DataFusion shares the work of calls that are equal.
    steps: Vec<(Node, Option<Op<Node>>)>,
    results: Vec<Node>,
}

impl ColumnKernel {
    pub fn compile(graph: &Graph, results: Vec<Node>) -> Self {
        let steps = graph.ordered(&results).into_iter().map(|node| (node, graph.op(node))).collect();
        Self { kernel: Kernel::of_nodes(graph, &results), steps, results }
    }

    pub fn run(&self, columns: &[&[f64]], rows: usize) -> Vec<Vec<f64>> {
        // A large expression outgrows the cache anyway, and a tile of one group would not pay for its instructions.
        let (mut frame, tile_size) = (Frame::double(&self.kernel), self.kernel.tile_size(|_| 1).max(4 * LANES));
        let mut results: Vec<Vec<f64>> = self.results.iter().map(|_| Vec::with_capacity(rows)).collect();
        for start in (0..rows).step_by(tile_size) {
            let len = tile_size.min(rows - start);
            frame.evaluate(&Rows { columns, start, len });
            for (index, result) in results.iter_mut().enumerate() {
                result.extend_from_slice(&frame.result(index).as_flattened()[..len]);
            }
        }
        results
    }
}

impl PartialEq for ColumnKernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.steps, &self.results) == (&other.steps, &other.results)
    }
}

impl Eq for ColumnKernel {}

impl Hash for ColumnKernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.steps, &self.results).hash(state);
    }
}

struct Rows<'a> {
    columns: &'a [&'a [f64]],
    start: usize,
    len: usize,
}

impl Tile<f64> for Rows<'_> {
    fn groups(&self) -> usize {
        self.len.div_ceil(LANES)
    }

    fn rows(&self, _: Axis) -> usize {
        1
    }

    fn map(&self, _: Axis, _: Axis) -> RowMap<'_> {
        unreachable!("SQL is lowered to scalars")
    }

    fn load(&self, input: Input, into: &mut [Lanes<f64>]) {
        let Input::Data(id) = input else { unreachable!("SQL reads only columns, not {input:?}") };
        into.as_flattened_mut()[..self.len].copy_from_slice(&self.columns[id.index()][self.start..][..self.len]);
    }
}
