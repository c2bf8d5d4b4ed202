//! Runs the elementwise part of Adsl over columns, a tile of rows at a time, so that no intermediate value becomes an
//! array or leaves the cache.

use std::collections::HashMap;

use adsl_core::ir::{Binary, Graph, Input, Node, Op, Ternary, Unary};

const TILE: usize = 256;

/// Step i writes register i, and reads only earlier ones.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Kernel {
    steps: Vec<Op<usize>>,
    results: Vec<usize>,
}

/// Calls `$each` with the operation as a constant if it is one of those listed, so that its loop is vectorised.
macro_rules! specialised {
    ($op:ident is $($cheap:path)|+ => $each:expr) => {
        match $op {
            $($cheap => {
                let $op = || $cheap;
                $each
            })+
            _ => {
                let $op = || $op;
                $each
            }
        }
    };
}

impl Kernel {
    pub fn compile(graph: &Graph, results: &[Node]) -> Self {
        let mut registers = HashMap::new();
        let steps = graph.ordered(results).into_iter().enumerate().map(|(register, node)| {
            registers.insert(node, register);
            graph.op(node).expect("SQL has no scans").map(|operand| registers[&operand])
        });
        Self { steps: steps.collect(), results: results.iter().map(|result| registers[result]).collect() }
    }

    pub fn run(&self, inputs: &[&[f64]], rows: usize) -> Vec<Vec<f64>> {
        let mut registers = vec![0.0; self.steps.len() * rows.min(TILE)];
        let mut results: Vec<Vec<f64>> = self.results.iter().map(|_| Vec::with_capacity(rows)).collect();
        for start in (0..rows).step_by(TILE) {
            let width = TILE.min(rows - start);
            for (register, &step) in self.steps.iter().enumerate() {
                let (earlier, later) = registers.split_at_mut(register * width);
                let out = &mut later[..width];
                match step.map(|operand| &earlier[operand * width..][..width]) {
                    Op::Constant(bits) => out.fill(f64::from_bits(bits)),
                    Op::Input(Input::Data(id)) => out.copy_from_slice(&inputs[id.index()][start..][..width]),
                    Op::Unary(op, a) => specialised!(op is Unary::Neg | Unary::Recip | Unary::Sqrt | Unary::Abs => {
                        out.iter_mut().zip(a).for_each(|(out, &a)| *out = op().apply(a))
                    }),
                    Op::Binary(op, a, b) => specialised!(
                        op is Binary::Add | Binary::Sub | Binary::Mul | Binary::Scale | Binary::Div | Binary::Equal => {
                            out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = op().apply(a, b))
                        }
                    ),
                    Op::Ternary(op, a, b, c) => specialised!(op is Ternary::If => {
                        out.iter_mut().zip(a).zip(b).zip(c).for_each(|(((out, &a), &b), &c)| *out = op().apply(a, b, c))
                    }),
                    other => unreachable!("SQL is lowered to elementwise operations, not {other:?}"),
                }
            }
            for (result, register) in results.iter_mut().zip(&self.results) {
                result.extend_from_slice(&registers[register * width..][..width]);
            }
        }
        results
    }
}
