//! Holds the memory of generated code, and runs it on tile after tile.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::code::{Code, Version};
use super::generate::Entry;
use super::target::Line;
use crate::ir::{Axis, Input};
use crate::kernel::indexed::check_places;
use crate::kernel::loops::{Port, Source};
use crate::kernel::{Format, LANES, Lanes, Real, RowMap, Tile};

/// All tiles that it runs on must have the same shared maps, until it forgets them.
pub(crate) struct Frame<T> {
    pub(super) code: Arc<Code>,
    ports: Vec<Vec<Line>>,
    buffers: Vec<Vec<Line>>,
    cells: Vec<Line>,
    maps: Vec<Vec<usize>>,
    table: Vec<usize>,
    inputs: Vec<InputPort>,
    /// That of each port, in the current tile.
    formats: Vec<Format>,
    /// The entries that each tile fills anew, with their coarse and fine axes.
    lane_maps: Vec<(usize, Axis, Axis)>,
    /// The groups, and the rows of each axis, for which the memory is sized and the table filled.
    groups: usize,
    rows: Vec<usize>,
    /// Those that the code has, but for the scalar one.
    axes: Vec<Axis>,
    precision: PhantomData<T>,
}

struct InputPort {
    input: Input,
    axis: Axis,
    is_column: bool,
    port: usize,
    entry: usize,
    /// Where the current tile has it, if it is a column that the code can read there.
    stored: Option<usize>,
}

impl<T: Real> Frame<T> {
    pub(super) fn new(code: Arc<Code>) -> Self {
        assert_eq!(code.target.precision, Format::of::<T>());
        let lines = code.target.lines();
        let mut cells = vec![Line::zeroed(); code.layout.cells * lines];
        for (&bits, &cell) in &code.layout.constants {
            cast_slice_mut(&mut cells[cell * lines..][..lines]).fill(T::of(f64::from_bits(bits)));
        }
        let ports = vec![Vec::new(); code.layout.ports.len()];
        let buffers = vec![Vec::new(); code.layout.buffers.len()];
        let looped =
            code.entries.iter().filter_map(|entry| if let Entry::LastRow(axis) = *entry { Some(axis) } else { None });
        let held = code.layout.ports.iter().map(|port| port.axis).chain(code.layout.buffers.iter().copied());
        let axes = Vec::from_iter(BTreeSet::from_iter(looped.chain(held).filter(|&axis| axis != Axis::SCALAR)));
        let (rows, (maps, table, groups, precision)) =
            (vec![1; axes.last().map_or(1, |last| last.index() + 1)], Default::default());
        let lane_map = |(place, entry): (usize, &Entry)| match *entry {
            Entry::LaneMap { coarse, fine } => Some((place, coarse, fine)),
            _ => None,
        };
        let lane_maps = code.entries.iter().enumerate().filter_map(lane_map).collect();
        let input = |(entry, &kind): (usize, &Entry)| {
            let Entry::Port(port) = kind else { return None };
            let own @ Port { axis, source: Source::Input(input) } = code.layout.ports[port] else { return None };
            Some(InputPort { input, axis, is_column: own.is_column(), port, entry, stored: None })
        };
        let inputs = code.entries.iter().enumerate().filter_map(input).collect();
        let formats = vec![Format::of::<T>(); ports.len()];
        Self { code, ports, buffers, cells, maps, table, inputs, formats, lane_maps, groups, rows, axes, precision }
    }

    #[inline(always)]
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        &cast_slice(&self.ports[index]).as_chunks().0
            [..self.groups * self.rows[self.code.layout.ports[index].axis.index()]]
    }

    #[inline(always)]
    pub fn run(&mut self, tile: &impl Tile<T>) {
        let (version, table, cells) = self.load(tile);
        type Signature = unsafe extern "sysv64" fn(*const usize, *mut Line);
        // SAFETY: `Code` wrote such a function, and `Native::frames` checked that the CPU can run it. Its loops were
        // verified, so it touches only the cells, and the arrays in the table up to their axes' last rows. `load` has
        // sized those or checked their sizes, and checked the maps.
        unsafe { std::mem::transmute::<*const u8, Signature>(version.bytes.as_ptr())(table, cells) };
    }

    /// Gives the function and its arguments, which hold for as long as the tile does.
    #[inline(always)]
    pub(super) fn load(&mut self, tile: &impl Tile<T>) -> (&Version, *const usize, *mut Line) {
        let is_resized = self.table.is_empty()
            || self.groups != tile.groups()
            || self.axes.iter().any(|&axis| self.rows[axis.index()] != tile.rows(axis));
        if is_resized {
            self.fit(tile);
        }
        let vectors = |axis: Axis| self.groups * self.rows[axis.index()];
        for InputPort { input, axis, port, stored, .. } in self.inputs.iter_mut().filter(|it| it.is_column) {
            let column = tile.stored(*input).filter(|column| column.format.width() <= size_of::<T>());
            assert!(column.is_none_or(|it| it.bytes.len() == vectors(*axis) * LANES * it.format.width()));
            self.formats[*port] = column.map_or(Format::of::<T>(), |column| column.format);
            *stored = column.map(|column| column.bytes.as_ptr().expose_provenance());
        }
        let version = self.code.version(&self.formats);
        for &InputPort { input, axis, is_column, port, entry, stored } in &self.inputs {
            if let Some(address) = stored.filter(|_| version.formats[port] == self.formats[port]) {
                self.table[entry] = address;
                continue;
            }
            let memory = &mut self.ports[port];
            if is_column || is_resized || !tile.is_unchanged(input) {
                grow(memory, lines::<T>(vectors(axis)));
                tile.load(input, &mut cast_slice_mut(memory).as_chunks_mut().0[..vectors(axis)]);
            }
            self.table[entry] = memory.as_ptr().expose_provenance();
        }
        for &(entry, coarse, fine) in &self.lane_maps {
            let RowMap::PerLane(map) = tile.map(coarse, fine) else { unreachable!("each lane has this map") };
            let map = map[..self.groups * self.rows[fine.index()]].as_flattened();
            check_places(map, self.rows[coarse.index()]);
            self.table[entry] = map.as_ptr().expose_provenance();
        }
        (version, self.table.as_ptr(), self.cells.as_mut_ptr())
    }

    pub fn forget_maps(&mut self) {
        self.table.clear();
    }

    /// Ragged tiles come here every time, so memory only grows.
    fn fit(&mut self, tile: &dyn Tile<T>) {
        let (layout, target, groups) = (&self.code.layout, self.code.target, tile.groups());
        self.axes.iter().for_each(|&axis| self.rows[axis.index()] = tile.rows(axis));
        assert!(groups > 0 && !self.rows.contains(&0), "no tile or axis is empty");
        assert!((groups * LANES).is_multiple_of(target.observations()), "a tile has whole slices");
        let rows = |axis: Axis| self.rows[axis.index()];
        // A column may never need memory.
        for (memory, port) in self.ports.iter_mut().zip(&layout.ports).filter(|(_, port)| !port.is_column()) {
            let rows = rows(port.axis);
            grow(memory, lines::<T>(groups * rows));
            if port.source == Source::Position {
                let vectors = cast_slice_mut(memory).chunks_mut(LANES).take(groups * rows);
                vectors.zip((0..rows).cycle()).for_each(|(vector, row)| vector.fill(T::of(row as f64)));
            }
        }
        self.buffers
            .iter_mut()
            .zip(&layout.buffers)
            .for_each(|(memory, &axis)| grow(memory, rows(axis) * target.lines()));
        self.maps.clear();
        self.table.clear();
        let mut offsets = |rows: &mut dyn Iterator<Item = usize>| {
            self.maps.push(rows.flat_map(|row| repeat_n(row * target.slice_bytes(), target.lines())).collect());
            self.maps[self.maps.len() - 1].as_ptr().expose_provenance()
        };
        self.table.extend(self.code.entries.iter().map(|&entry| match entry {
            Entry::Observations => groups * LANES,
            Entry::LastRow(axis) => rows(axis) - 1,
            Entry::Port(port) => self.ports[port].as_mut_ptr().expose_provenance(),
            Entry::Buffer(buffer) => self.buffers[buffer].as_mut_ptr().expose_provenance(),
            Entry::Map { coarse, fine } => {
                let RowMap::Shared(map) = tile.map(coarse, fine) else { unreachable!("the lanes share this map") };
                let (map, targets) = (&map[..rows(fine)], rows(coarse));
                assert!(map.iter().all(|&row| (row as usize) < targets), "a map names only rows that exist");
                offsets(&mut map.iter().map(|&row| row as usize))
            }
            Entry::LaneMap { .. } => 0,
            Entry::Cycle { axis, period } => offsets(&mut (0..rows(axis)).map(|row| row % period as usize)),
        }));
        self.groups = groups;
    }
}

#[inline(always)]
fn lines<T>(vectors: usize) -> usize {
    vectors * size_of::<Lanes<T>>() / size_of::<Line>()
}

#[inline(always)]
fn grow(memory: &mut Vec<Line>, lines: usize) {
    if memory.len() < lines {
        memory.resize(lines, Line::zeroed());
    }
}
