//! `at(values, position)`: a function of an integer, with a slope that lets its position be learned.

use super::call::expect_arguments;
use super::value::Value;
use super::{Checked, Checker};
use crate::ir::Binary::{Add, Div, Equal, Less, Max, Min, Mul, Scale, Sub};
use crate::ir::Unary::{Detach, Floor};
use crate::ir::{Aggregator, Axis, Graph, Node, Op, Ternary};
use crate::syntax::ast::Call;
use crate::syntax::{Diagnostic, Span};

impl<'a> Checker<'a> {
    pub(super) fn at(&mut self, call: &'a Call, span: Span) -> Checked<Value> {
        expect_arguments(call, &["values", "position"], span)?;
        let (values, position) = (self.number(&call.arguments[0])?, self.number(&call.arguments[1])?);
        let axis = self.axis(&values);
        if axis == Axis::SCALAR || self.axis(&position) != Axis::SCALAR {
            return Err(Diagnostic::new(span, "`at` takes several values and one position for each observation")
                .help("write `at(Table.column, position)`, where an observation loads several rows of the table")
                .into());
        }
        Self::require_known(&values, "a value to look up", call.arguments[0].span)?;
        self.refuse_open_state(&values, "`at`", span).and(self.refuse_open_state(&position, "`at`", span))?;
        self.note_direct_read(Some(values.node), axis, Axis::SCALAR)?;

        let present = self.counted(&values);
        let node = look_up(self.graph(), values.node, present, position.node);
        Ok(Value { known: position.known, ..Value::number(node, [self.star().observed]) })
    }
}

/// f(n), for n = ⌊position⌋ within the rows that are present.
fn look_up(graph: &mut Graph, values: Node, present: Node, position: Node) -> Node {
    let (axis, frozen) = (graph.axis(values), graph.unary(Detach, position));
    let rows = graph.aggregate(Aggregator::Sum, present, Axis::SCALAR);
    let (last, floor) = (graph.binary_with(Sub, rows, 1.0), graph.unary(Floor, frozen));
    let clamp = |graph: &mut Graph, row| {
        let row = graph.binary(Min, row, last);
        graph.binary_with(Max, row, 0.0)
    };
    let here = clamp(graph, floor);
    let [before, after] = [-1.0, 1.0].map(|step| {
        let neighbour = graph.binary_with(Add, here, step);
        clamp(graph, neighbour)
    });
    let [value, value_before, value_after] = [here, before, after].map(|row| {
        let (wanted, numbers) = (graph.broadcast(row, axis), graph.add(Op::Position, axis));
        let is_wanted = graph.binary(Equal, numbers, wanted);
        let is_chosen = graph.binary(Scale, is_wanted, present);
        let chosen = graph.mask(is_chosen, values, 0.0);
        graph.aggregate(Aggregator::Sum, chosen, Axis::SCALAR)
    });

    let (left, right) = (graph.binary(Sub, value, value_before), graph.binary(Sub, value_after, value));
    let (rise, run) = (graph.binary(Add, left, right), graph.binary(Sub, after, before));
    let run = graph.binary_with(Max, run, 1.0);
    let central = graph.binary(Div, rise, run);
    let turn = graph.binary(Mul, left, right);
    let is_extremum = graph.binary_with(Less, turn, 0.0);
    let is_peak = graph.binary_with(Less, right, 0.0);
    // From an extremum, the only way to go is towards the neighbour that differs more.
    let [left_size, right_size] = [left, right].map(|slope| graph.binary(Mul, slope, slope));
    let goes_left = graph.binary(Less, right_size, left_size);
    let (steeper, zero) = (graph.conditional(goes_left, left, right), graph.constant(0.0, Axis::SCALAR));
    let [to_lower, to_raise] = [[steeper, zero], [zero, steeper]].map(|[at_peak, in_trough]| {
        let at_extremum = graph.conditional(is_peak, at_peak, in_trough);
        let slope = graph.conditional(is_extremum, at_extremum, central);
        graph.unary(Detach, slope)
    });
    // This is zero, and has the position's tangent.
    let moved = graph.binary(Sub, position, frozen);
    let sloped = graph.add(Op::Ternary(Ternary::OneSidedSlope, moved, to_lower, to_raise), Axis::SCALAR);
    graph.binary(Add, value, sloped)
}
