//! Writes a [`DensePlan`] as CUDA C++. Each sum keeps the order that it has in `kernel/dense`.

use std::fmt::Write;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::expression::{Unsupported, call, number, primitive};
use super::function::{Array, CudaKernel, Function, OBSERVE, OuterSums, SHARE, add_line};
use crate::ir::dense::{Argument, DensePlan, Outcome, Slot};
use crate::ir::{Aggregator, Axis, Node, Op};
use crate::kernel::loops::{Block, Place, Statement, callee};
use crate::kernel::{Dense, LANES, three_operands};

/// Where each uniform node starts in `shared`.
type Starts = HashMap<Node, usize>;

impl CudaKernel {
    pub fn of_dense(Dense { plan, kernels }: &Dense) -> Result<Self, Unsupported> {
        let (mut arrays, mut shared) = (IndexSet::new(), 0);
        let mut reserve = |len: usize| {
            shared += len;
            shared - len
        };
        let starts =
            Starts::from_iter(plan.uniform.iter().map(|&node| (node, reserve(plan.rows[&plan.graph.axis(node)]))));
        let mut share = Function::new(&mut arrays);
        plan.uniform.iter().try_for_each(|&node| share.uniform(plan, &starts, node))?;
        let share = share.finish(SHARE);

        let argument = |function: &mut Function, number: u32, row: &str| match plan.arguments[number as usize] {
            Argument::Uniform(node) => format!("shared[{} + {row}]", starts[&node]),
            Argument::Earlier(slot) => format!("{}[{row}]", function.array(result(plan, slot))),
            Argument::Product { matrix, strides: [row_stride, stride], vector } => {
                let (start, rows, vector) =
                    (starts[&matrix], plan.rows[&axis(plan, vector)], function.array(result(plan, vector)));
                format!("dot(shared + {start} + {row} * {row_stride}, {stride}, {vector}, {rows})")
            }
        };
        let mut observe = Function::new(&mut arrays);
        for (stage, kernel) in kernels.iter().enumerate() {
            observe.stage(stage, kernel, &argument)?;
            for slot in plan.stages[stage].finite.iter().map(|&result| Slot { stage, result }) {
                let (values, axis) = (observe.array(result(plan, slot)), axis(plan, slot).index());
                add_line!(observe.body, "    is_refused |= !is_finite(total({values}, o.rows({axis})));");
            }
        }
        let observe = observe.finish(OBSERVE);

        let array = |slot| arrays.get_index_of(&result(plan, slot)).expect("each stage writes its results");
        let outer_products = Vec::from_iter(plan.outer_products.iter().map(|it| OuterSums {
            factors: it.factors.map(array),
            rows: it.rows,
            start: reserve(it.rows[0] * it.rows[1]),
        }));
        let mut sums = String::new();
        for (number, outcome) in plan.results.iter().enumerate() {
            let Outcome::Summed { sides: [_, columns], terms } = outcome else { continue };
            for &(coefficient, product) in terms {
                let (OuterSums { rows: [first, second], start, .. }, coefficient) =
                    (outer_products[product], starts[&coefficient]);
                let sum =
                    format!("shared[{start} + row / {columns} % {first} * {second} + row % {columns} % {second}]");
                add_line!(sums, "    if (result == {number}) sum = sum + shared[{coefficient} + row] * {sum};");
            }
        }
        let results = plan
            .results
            .iter()
            .map(|it| if let Outcome::Each(slot) = *it { Some(array(slot)) } else { None })
            .collect();
        Ok(Self {
            text: [include_str!("dense.cu"), &share, &observe, &matrix_gradient(&sums)].concat(),
            arrays,
            results,
            outer_products,
            shared,
        })
    }
}

pub(super) fn matrix_gradient(body: &str) -> String {
    format!(
        "\n__device__ T matrix_gradient(u32 result, u32 row, const T *shared) {{\n    T sum = T(0);\n{body}    return sum;\n}}\n"
    )
}

fn axis(plan: &DensePlan, Slot { stage, result }: Slot) -> Axis {
    plan.graph.axis(plan.stages[stage].results[result])
}

fn result(plan: &DensePlan, slot: Slot) -> Array {
    Array::Result { stage: slot.stage, number: slot.result, axis: axis(plan, slot) }
}

impl Function<'_> {
    fn uniform(&mut self, plan: &DensePlan, starts: &Starts, node: Node) -> Result<(), Unsupported> {
        let (graph, mut steps) = (&plan.graph, String::new());
        let (op, axis) = (graph.op(node).expect("there is no scan"), graph.axis(node));
        let at = |operand: Node, row: &str| format!("shared[{} + {row}]", starts[&operand]);
        let value = match (op, callee(op)) {
            (Op::Constant(bits), _) => format!("T({})", number(f64::from_bits(bits))),
            (Op::Input(input), _) => format!("{}[row]", self.array(Array::Input(input, axis))),
            (Op::Position, _) => "T(row)".to_owned(),
            (Op::Broadcast(from), _) => at(from, &self.referred(graph.axis(from), axis, "row")),
            (Op::Aggregate(aggregator, terms), _) => {
                let (is_sum, rows) = (aggregator == Aggregator::Sum, plan.rows[&graph.axis(terms)]);
                let terms_at = format!("shared + {}, {rows}", starts[&terms]);
                match axis {
                    Axis::SCALAR => format!("aggregate_all<{is_sum}, {LANES}>({terms_at})"),
                    coarse => {
                        let map = self.array(Array::Map { coarse, fine: graph.axis(terms) });
                        format!("aggregate<{is_sum}>({terms_at}, {map}, row)")
                    }
                }
            }
            (_, Some(function)) => call(function, &three_operands(&op.operands()).map(|operand| at(operand, "row")))?,
            _ => {
                let mut block = Block::new(axis, None);
                // A cell of its number stands for each operand.
                let op = op.map(|operand| block.read(Place::Cell(operand.index())));
                let value = block.spell(op);
                for (place, statement) in block.statements.iter().enumerate() {
                    let expression = match *statement {
                        Statement::Read(Place::Cell(operand)) => at(Node::new(operand), "row"),
                        Statement::Constant(bits) => format!("T({})", number(f64::from_bits(bits))),
                        Statement::Apply(how, ref values) => primitive(how, values),
                        _ => unreachable!("an operation is spelled in primitives"),
                    };
                    add_line!(steps, "        const auto v{place} = {expression};");
                }
                format!("v{value}")
            }
        };
        add_line!(self.body, "    for (u32 row = threadIdx.x; row < {}; row += blockDim.x) {{", plan.rows[&axis]);
        add_line!(self.body, "{steps}        {} = {value};", at(node, "row"));
        if plan.finite.contains(&node) {
            add_line!(self.body, "        is_refused |= !is_finite({});", at(node, "row"));
        }
        add_line!(self.body, "    }}\n    __syncthreads();");
        Ok(())
    }
}
