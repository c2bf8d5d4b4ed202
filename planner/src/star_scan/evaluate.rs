//! Evaluates a model's expressions straight from the tables, in `f64`.

use adsl_core::ir::{Axis, DataId, Input, Node};
use adsl_core::kernel::{Frame, Kernel, LANES, Lanes, RowMap, Tile};
use adsl_core::model::{Model, Source};
use adsl_core::star::TableId;
use adsl_core::train::State;
use foldhash::HashMap;
use rayon::prelude::*;

use super::{StarScan, Window};
use crate::tables::gather;

/// What a model reads besides the tables' columns.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub model: &'a Model,
    /// The columns that are worked out from whole tables, as far as they have been.
    pub derived: &'a HashMap<DataId, Vec<f64>>,
    pub state: &'a State,
}

/// Some expressions, compiled for a scan.
pub struct Evaluator<'a> {
    scan: &'a StarScan<'a>,
    inputs: Inputs<'a>,
    axes: Vec<Axis>,
    kernel: Kernel,
    shared_maps: SharedMaps,
    own_maps: Vec<(Axis, Axis)>,
}

/// Values for the rows of a table that some visits load, visit by visit.
#[derive(Default)]
pub struct Evaluated {
    pub rows: Vec<u32>,
    /// One for each expression.
    pub columns: Vec<Vec<f64>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(scan: &'a StarScan<'a>, inputs: Inputs<'a>, nodes: &[Node]) -> Self {
        let graph = &inputs.model.graph;
        let kernel = Kernel::new(&graph.program(nodes));
        let (shared_maps, own_maps) = scan.maps(kernel.maps());
        Self { scan, inputs, axes: nodes.iter().map(|&node| graph.axis(node)).collect(), kernel, shared_maps, own_maps }
    }

    pub fn frame(&self) -> Frame<'_, f64> {
        Frame::double(&self.kernel)
    }

    pub fn run(&self, frame: &mut Frame<f64>, window: &Window) {
        let mut rows = vec![0; self.scan.star.axis_count()];
        self.kernel.axes().into_iter().for_each(|axis| rows[axis.index()] = window.rows(axis));
        let maps = self.own_maps.iter().map(|&(coarse, fine)| window.map(coarse, fine)).collect();
        frame.evaluate(&TableTile { evaluator: self, window, rows, maps });
    }

    /// How many visits make a piece of work: enough to be worth a thread, few enough to fit in memory.
    fn piece_size(&self) -> usize {
        const ELEMENTS: usize = 1 << 18;
        let longest = self.kernel.axes().into_iter().map(|axis| self.scan.mean_rows(axis)).fold(1, usize::max);
        (ELEMENTS / longest).max(1).next_multiple_of(LANES)
    }

    /// Evaluates expressions that are all on the axis of `table`. With no table, every row is row 0.
    pub fn evaluate(&self, table: Option<TableId>, visits: &[u32]) -> Evaluated {
        let (mut frame, axis) = (self.frame(), self.axes[0]);
        let mut evaluated = Evaluated { rows: Vec::new(), columns: vec![Vec::new(); self.axes.len()] };
        for visits in visits.chunks(self.kernel.tile_size(|axis| self.scan.mean_rows(axis))) {
            let window = self.scan.window(visits);
            self.run(&mut frame, &window);
            let elements = window.real_elements(axis);
            let rows = table.map(|table| window.own_rows(table));
            evaluated.rows.extend(elements.iter().map(|&element| rows.as_ref().map_or(0, |rows| rows[element])));
            for (index, column) in evaluated.columns.iter_mut().enumerate() {
                let values = frame.result(index).as_flattened();
                column.extend(elements.iter().map(|&element| values[element]));
            }
        }
        evaluated
    }

    /// Evaluates every visit on all threads, and hands over the pieces in order.
    pub fn for_each_piece(&self, table: Option<TableId>, mut take: impl FnMut(Evaluated)) {
        for wave in Vec::from_iter(0..self.pieces()).chunks(4 * rayon::current_num_threads()) {
            wave.par_iter()
                .map(|&piece| self.evaluate_piece(table, piece))
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(&mut take);
        }
    }

    pub fn pieces(&self) -> usize {
        self.scan.visits().div_ceil(self.piece_size())
    }

    pub fn evaluate_piece(&self, table: Option<TableId>, piece: usize) -> Evaluated {
        let [first, end] = [piece, piece + 1].map(|piece| (piece * self.piece_size()).min(self.scan.visits()) as u32);
        self.evaluate(table, &Vec::from_iter(first..end))
    }
}

pub type SharedMaps = Vec<((Axis, Axis), Vec<u32>)>;

impl StarScan<'_> {
    /// Of the `wanted` maps, those that all visits share, and the axes of the others.
    pub fn maps(&self, wanted: Vec<(Axis, Axis)>) -> (SharedMaps, Vec<(Axis, Axis)>) {
        let (shared, own): (Vec<_>, _) = wanted.into_iter().partition(|&(coarse, fine)| self.is_shared(coarse, fine));
        (
            shared
                .into_iter()
                .map(|(coarse, fine)| ((coarse, fine), self.window(&[0]).shared_map(coarse, fine)))
                .collect(),
            own,
        )
    }
}

struct TableTile<'a> {
    evaluator: &'a Evaluator<'a>,
    window: &'a Window<'a>,
    rows: Vec<usize>,
    maps: Vec<Vec<u32>>,
}

impl Tile<f64> for TableTile<'_> {
    fn groups(&self) -> usize {
        self.window.groups()
    }

    fn rows(&self, axis: Axis) -> usize {
        self.rows[axis.index()]
    }

    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_> {
        let shared = self.evaluator.shared_maps.iter().find(|(axes, _)| *axes == (coarse, fine));
        let own = || self.evaluator.own_maps.iter().take_while(|&&axes| axes != (coarse, fine)).count();
        shared.map_or_else(|| RowMap::PerLane(self.maps[own()].as_chunks().0), |(_, map)| RowMap::Shared(map))
    }

    fn load(&self, input: Input, into: &mut [Lanes<f64>]) {
        let (Inputs { model, derived, state }, window, into) =
            (self.evaluator.inputs, self.window, into.as_flattened_mut());
        let (starts, offsets) =
            model.table_of(input).map_or_else(|| (vec![0; into.len()], vec![0]), |table| window.blocks(table));
        let values = match input {
            Input::Parameter(id) | Input::Tangent(id) => &state.parameters[id.index()].value,
            Input::Epoch => return into.fill(0.0),
            Input::Gate(_) => return into.fill(1.0),
            Input::Data(id) => match model.source(id) {
                Source::Column { table, name, component } => {
                    return window
                        .scan
                        .tables
                        .column(*table, name)
                        .expect("the model's columns are loaded")
                        .read(*component, &starts, &offsets, into);
                }
                Source::Present(axis) => {
                    into.fill(0.0);
                    return window.real_elements(*axis).into_iter().for_each(|element| into[element] = 1.0);
                }
                Source::Group { .. } | Source::Derived { .. } | Source::Staged(_) => &derived[&id],
            },
        };
        gather(values, &starts, &offsets, into, |value| value);
    }
}
