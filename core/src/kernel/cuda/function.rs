//! Writes a kernel's loops as the body of a function.

use std::fmt::Write;

use indexmap::IndexSet;

use super::expression::{Unsupported, call, number, primitive};
use super::rows::Loop;
use crate::ir::{Axis, Direction, Input};
use crate::kernel::Kernel;
use crate::kernel::loops::{Block, Call, Layout, Loops, Place, Source, Statement};

/// The memory that an observation reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Array {
    Input(Input, Axis),
    Map { coarse: Axis, fine: Axis },
    Buffer { stage: usize, number: usize, axis: Axis },
    Result { stage: usize, number: usize, axis: Axis },
}

impl Array {
    /// That has a row for each of its elements.
    pub fn axis(self) -> Axis {
        let (Self::Input(_, axis)
        | Self::Map { fine: axis, .. }
        | Self::Buffer { axis, .. }
        | Self::Result { axis, .. }) = self;
        axis
    }
}

/// Three functions, of which the first and the last do nothing without matrix products:
///
/// - `share(o, shared)` computes the uniform values, with all threads of a block.
/// - `observe(o, shared)` computes one observation's results. Like `share`, it returns whether it met a value that only
///   the CPU can take.
/// - `matrix_gradient(result, row, shared)` gives a row of a result that is only summed, once the caller has left the
///   outer products in `shared`.
pub(crate) struct CudaKernel {
    pub text: String,
    pub arrays: IndexSet<Array>,
    /// The array of each result, unless it is only summed.
    pub results: Vec<Option<usize>>,
    pub outer_products: Vec<OuterSums>,
    /// How many numbers `shared` must have.
    pub shared: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct OuterSums {
    /// The arrays of the two factors, and their rows.
    pub factors: [usize; 2],
    pub rows: [usize; 2],
    /// In `shared`. The second factor's row varies faster.
    pub start: usize,
}

/// Adds a line to some text.
macro_rules! add_line {
    ($text:expr, $($format:tt)+) => { _ = writeln!($text, $($format)+) };
}
pub(super) use add_line;

pub(super) const SHARE: &str = "share(const Observation &o, T *shared)";
pub(super) const OBSERVE: &str = "observe(const Observation &o, const T *shared)";

/// Gives the expression for a row of an [`Input::Argument`].
pub(super) type Arguments<'a> = &'a dyn Fn(&mut Function, u32, &str) -> String;

/// The body of one function, and the arrays that it names.
pub(super) struct Function<'a> {
    pub arrays: &'a mut IndexSet<Array>,
    used: IndexSet<usize>,
    pub body: String,
}

impl<'a> Function<'a> {
    pub fn new(arrays: &'a mut IndexSet<Array>) -> Self {
        Self { arrays, used: IndexSet::new(), body: String::new() }
    }

    pub fn finish(self, signature: &str) -> String {
        let mut text = format!("\n__device__ bool {signature} {{\n    bool is_refused = false;\n");
        for &number in &self.used {
            let kind = match self.arrays[number] {
                Array::Input(..) => "input",
                Array::Map { .. } => "map",
                Array::Buffer { .. } | Array::Result { .. } => "values",
            };
            add_line!(text, "    const auto a{number} = o.{kind}({number});");
        }
        text + &self.body + "    return is_refused;\n}\n"
    }

    pub fn array(&mut self, array: Array) -> String {
        let (number, _) = self.arrays.insert_full(array);
        self.used.insert(number);
        format!("a{number}")
    }

    /// The row of `coarse` that a `row` of `fine` refers to.
    pub fn referred(&mut self, coarse: Axis, fine: Axis, row: &str) -> String {
        match coarse {
            Axis::SCALAR => "0".to_owned(),
            _ if coarse == fine => row.to_owned(),
            _ => format!("{}[{row}]", self.array(Array::Map { coarse, fine })),
        }
    }

    pub fn stage(&mut self, stage: usize, kernel: &Kernel, arguments: Arguments) -> Result<(), Unsupported> {
        // A thread has maps of its own, so none needs a crossing.
        let loops = Loops::new(&kernel.graph, &kernel.nodes, &[]);
        let Loops { blocks, layout } = loops.ok_or_else(|| Unsupported("a solver".to_owned()))?;
        let cells = String::from_iter((0..layout.cells).map(|cell| format!(" T c{cell};")));
        add_line!(self.body, "    {{{cells}");
        blocks
            .iter()
            .filter(|it| !it.statements.is_empty())
            .try_for_each(|it| self.block(it, (stage, &layout), arguments))?;
        add_line!(self.body, "    }}");
        Ok(())
    }

    fn block(
        &mut self,
        block: &Block,
        (stage, layout): (usize, &Layout),
        arguments: Arguments,
    ) -> Result<(), Unsupported> {
        let mut text = Loop::new(block.axis, block.direction);
        let place = |function: &mut Self, text: &mut Loop, place: Place| {
            let mut row_of = |function: &mut Self, own: Axis| match function.referred(own, text.axis, "row") {
                referred if own == Axis::SCALAR || own == text.axis => referred,
                referred => text.read_ahead(format!("r{}", own.index()), referred),
            };
            match place {
                Place::Cell(cell) => format!("c{cell}"),
                Place::Port(port) => {
                    let own = layout.ports[port].axis;
                    let row = row_of(function, own);
                    match layout.ports[port].source {
                        Source::Result(number) => {
                            format!("{}[{row}]", function.array(Array::Result { stage, number, axis: own }))
                        }
                        Source::Input(Input::Argument(number)) => arguments(function, number, &row),
                        Source::Input(input) => format!("{}[{row}]", function.array(Array::Input(input, own))),
                        Source::Position => format!("T({row})"),
                    }
                }
                Place::Temporary(at) | Place::Cyclic(at, _) => {
                    let (number, own) = (layout.temporaries[at], layout.buffers[layout.temporaries[at]]);
                    let row = match place {
                        Place::Cyclic(_, period) => format!("row % {period}"),
                        _ => row_of(function, own),
                    };
                    format!("{}[{row}]", function.array(Array::Buffer { stage, number, axis: own }))
                }
            }
        };
        let updated = Vec::from_iter(block.updated());
        // Straight code reads what its own calls have just written.
        let is_settled =
            |place: Place| block.axis != Axis::SCALAR && !matches!(place, Place::Cell(_)) && !updated.contains(&place);
        for (at, statement) in block.statements.iter().enumerate() {
            let line = match *statement {
                Statement::Constant(bits) => format!("const T v{at} = T({});", number(f64::from_bits(bits))),
                Statement::Read(from) if is_settled(from) => {
                    let value = place(self, &mut text, from);
                    text.read_ahead(format!("v{at}"), value);
                    String::new()
                }
                Statement::Read(from) => format!("const T v{at} = {};", place(self, &mut text, from)),
                Statement::Write(to, value) => format!("{} = v{value};", place(self, &mut text, to)),
                Statement::Apply(how, ref values) => format!("const auto v{at} = {};", primitive(how, values)),
                Statement::Call(Call { function, axis, to, from }) => {
                    let mut inner = Loop::new(axis, Direction::Ascending);
                    let from = [0, 1, 2].map(|operand| {
                        let value = place(self, &mut inner, from[operand]);
                        inner.read_ahead(format!("x{operand}"), value)
                    });
                    let to = place(self, &mut inner, to);
                    inner.lines.push(format!("{to} = {};", call(function, &from)?));
                    inner.finish()
                }
                Statement::Crossing(_) => unreachable!("no map is a lane's own"),
            };
            let kept = block.kept.get(&at).map(|&kept| format!("{} = v{at};", place(self, &mut text, kept)));
            text.lines.extend([line].into_iter().chain(kept).filter(|line| !line.is_empty()));
        }
        add_line!(self.body, "        {}", text.finish().replace('\n', "\n        "));
        Ok(())
    }
}
