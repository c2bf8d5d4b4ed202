//! Parameter rows that no training observation reaches.

use std::collections::{BTreeMap, BTreeSet};

use adsl_core::ir::{Binary, Input, Node, ParameterId};
use adsl_core::model::Model;
use adsl_core::star::TableId;
use adsl_planner::bound::{BoundModel, Piece};
use adsl_planner::error::Result;
use adsl_planner::star_scan::{Evaluated, Evaluator, Inputs, State};

/// Some rows of a parameter, in rising order.
pub(crate) type RowsOf = (ParameterId, Vec<u32>);

/// For each of the `untrained` rows, the value at which the penalties of its table are least, given all others.
pub(crate) fn penalty_minima(bound: &BoundModel, untrained: &[RowsOf], state: &State) -> Result<Vec<Vec<f64>>> {
    /// One parameter's minimum may depend on another's.
    const MOST_SWEEPS: usize = 30;
    let mut state = state.to_vec();
    for _ in 0..if untrained.len() > 1 { MOST_SWEEPS } else { 1 } {
        let before = state.clone();
        for rows in untrained {
            minimize_penalty(bound, rows, &mut state)?;
        }
        if state == before {
            break;
        }
    }
    Ok(untrained.iter().map(|(id, rows)| rows.iter().map(|&row| state[id.index()][row as usize]).collect()).collect())
}

fn minimize_penalty(bound: &BoundModel, (id, rows): &RowsOf, state: &mut State) -> Result<()> {
    const MOST_STEPS: usize = 200;
    let (mut model, parameter) = (bound.model.clone(), &bound.model.parameters[id.index()]);
    let Some(table) = parameter.table else { return Ok(()) };
    let penalties = bound.model.statistics.penalties.iter().filter(|penalty| penalty.table == Some(table));
    let (value, slope) = slope_of(&mut model, *id, table, penalties.map(|penalty| penalty.value));
    let nodes = [slope, model.graph.gradient(slope, &[value])[0]];
    let Some(root) = model.root(Some(table), &nodes) else { return Ok(()) };

    let (start, [low, high]) = (state[id.index()].clone(), parameter.bounds);
    let mut searches = Vec::from_iter(rows.iter().map(|_| Bracket { low, high, has_signs: [false; 2], is_open: true }));
    for _ in 0..MOST_STEPS {
        let mut values = state[id.index()].to_vec();
        for (place, [slope, curvature]) in evaluate_at(bound, &model, &root, (table, rows), nodes, state)? {
            let value = &mut values[rows[place] as usize];
            *value = searches[place].next(*value, slope, curvature);
        }
        if state[id.index()] == values {
            return Ok(());
        }
        state[id.index()] = values.into();
    }
    // Those penalties have no minimum.
    let mut values = state[id.index()].to_vec();
    rows.iter()
        .zip(searches)
        .filter(|(_, it)| it.is_open && it.has_signs != [true; 2])
        .for_each(|(&row, _)| values[row as usize] = start[row as usize]);
    state[id.index()] = values.into();
    Ok(())
}

/// Where the zero of a slope lies.
struct Bracket {
    low: f64,
    high: f64,
    /// Whether the slope has been seen at each end.
    has_signs: [bool; 2],
    is_open: bool,
}

impl Bracket {
    /// Newton's step where it stays inside. Otherwise zero, where an `abs` has its kink, or else the middle.
    fn next(&mut self, value: f64, slope: f64, curvature: f64) -> f64 {
        if !self.is_open || slope == 0.0 || slope.is_nan() {
            self.is_open = false;
            return value;
        }
        *(if slope > 0.0 { &mut self.high } else { &mut self.low }) = value;
        self.has_signs[usize::from(slope > 0.0)] = true;
        let (newton, leap) = (value - slope / curvature, value - slope.signum() * value.abs().max(1.0));
        let is_inside = |value: &f64| self.low < *value && *value < self.high;
        let otherwise =
            if self.has_signs == [true; 2] { (self.low + self.high) / 2.0 } else { leap.clamp(self.low, self.high) };
        let next = if newton == value { value } else { [newton, 0.0].into_iter().find(is_inside).unwrap_or(otherwise) };
        self.is_open = (next - value).abs() > 1e-15 * value.abs();
        next
    }
}

/// Those of the `untrained` rows in which some output has a slope.
pub(crate) fn read_by_outputs(bound: &BoundModel, untrained: &[RowsOf], state: &State) -> Result<Vec<Vec<u32>>> {
    let read = |(id, rows): &RowsOf| {
        let (mut model, mut read) = (bound.model.clone(), BTreeSet::new());
        let Some(table) = model.parameters[id.index()].table else { return Ok(Vec::new()) };
        for output in bound.model.outputs.iter().filter(|it| bound.model.parameters_in(it.column.value).contains(id)) {
            let column = output.column;
            let (root, known) = (
                bound.root_for(Some(output.table), &[column.value, column.known]),
                model.graph.mask(column.known, column.value, 0.0),
            );
            let (_, slope) = slope_of(&mut model, *id, table, [known]);
            // A count's quantile has no slope, and reads all that it loads.
            let slope = if model.graph.as_constant(slope) == Some(0.0) {
                model.graph.constant(1.0, model.star.axis(table))
            } else {
                slope
            };
            let found = evaluate_at(bound, &model, &root, (table, rows), [slope], state)?;
            read.extend(found.into_iter().map(|(place, _)| rows[place]));
        }
        Ok(Vec::from_iter(read))
    };
    untrained.iter().map(read).collect()
}

/// A parameter's node, and the slope in it of the sum of some `terms`.
fn slope_of(model: &mut Model, id: ParameterId, table: TableId, terms: impl IntoIterator<Item = Node>) -> (Node, Node) {
    let (axis, graph) = (model.star.axis(table), &mut model.graph);
    let (value, mut sum) = (graph.input(Input::Parameter(id), axis), graph.constant(0.0, axis));
    for term in terms {
        let slope = graph.gradient(term, &[value])[0];
        sum = graph.binary(Binary::Add, sum, slope);
    }
    (value, sum)
}

/// For each of some rows of a table at which the first of `nodes` is not zero: its place among them, and the values.
fn evaluate_at<const N: usize>(
    bound: &BoundModel,
    model: &Model,
    root: &[TableId],
    (table, wanted): (TableId, &[u32]),
    nodes: [Node; N],
    state: &State,
) -> Result<Vec<(usize, [f64; N])>> {
    let of_piece = |piece: &Piece| {
        let (evaluator, mut found) =
            (Evaluator::new(piece.scan, Inputs { model, ..bound.inputs(state) }, &nodes), BTreeMap::new());
        for Evaluated { mut rows, columns } in evaluator.in_turn(Some(table), piece.visits.clone()) {
            piece.make_whole(Some(table), &mut rows);
            for (at, row) in rows.iter().enumerate().filter(|(at, _)| columns[0][*at] != 0.0) {
                found.extend(
                    wanted.binary_search(row).map(|place| (place, Vec::from_iter(columns.iter().map(|it| it[at])))),
                );
            }
        }
        Ok(found)
    };
    let found = BTreeMap::from_iter(bound.gather_pieces(root, of_piece)?.into_iter().flatten());
    Ok(found.into_iter().map(|(place, values)| (place, std::array::from_fn(|at| values[at]))).collect())
}
