//! Lays some of a shard's records out side by side, in the order of a kernel's elements.

use adsl_core::ir::Axis;
use adsl_core::kernel::LANES;
use adsl_core::numbers::Numbers;

use super::layout::ShardLayout;

/// Where each observation's elements lie in the arrays of some records.
pub(super) struct Extents(Vec<Extent>);

enum Extent {
    /// The same length in every observation.
    Fixed(usize),
    /// The first element of each observation, and then the end.
    Ragged(Vec<usize>),
}

impl Extent {
    fn of<'a, T>(&self, array: &'a [T], observation: u32) -> &'a [T] {
        match self {
            Self::Fixed(rows) => &array[observation as usize * rows..][..*rows],
            Self::Ragged(starts) => &array[starts[observation as usize]..starts[observation as usize + 1]],
        }
    }
}

impl Extents {
    pub fn new(layout: &ShardLayout, lengths: &[Numbers]) -> Self {
        let mut extents = Vec::from_iter((0..layout.scan.star.axis_count()).map(|_| Extent::Fixed(0)));
        layout.axes.iter().for_each(|&axis| extents[axis.index()] = Extent::Fixed(layout.scan.mean_rows(axis)));
        extents[Axis::SCALAR.index()] = Extent::Fixed(1);
        for (axis, lengths) in layout.ragged.iter().zip(lengths) {
            let ends = lengths.to_rows().into_iter().scan(0, |end, length| {
                *end += length as usize;
                Some(*end)
            });
            extents[axis.index()] = Extent::Ragged([0].into_iter().chain(ends).collect());
        }
        Self(extents)
    }

    pub fn length(&self, axis: Axis, observation: u32) -> usize {
        match &self.0[axis.index()] {
            Extent::Fixed(rows) => *rows,
            Extent::Ragged(starts) => starts[observation as usize + 1] - starts[observation as usize],
        }
    }

    /// Of all ragged axes together.
    pub fn ragged_length(&self, layout: &ShardLayout, observation: u32) -> usize {
        layout.ragged.iter().map(|&axis| self.length(axis, observation)).sum()
    }

    /// The rows of an axis in a tile: as many as its longest observation has, and at least one.
    pub fn rows(&self, axis: Axis, tile: &[u32]) -> usize {
        match self.0[axis.index()] {
            Extent::Fixed(rows) => rows,
            Extent::Ragged(_) => tile.iter().map(|&observation| self.length(axis, observation)).fold(1, usize::max),
        }
    }

    /// Some observations' elements of an array, end to end. An array that nothing reads stays empty.
    pub fn select<T: Copy>(&self, axis: Axis, array: &[T], observations: &[u32]) -> Vec<T> {
        let mut selected = Vec::new();
        self.append(axis, array, observations, observations.len(), &mut selected);
        selected
    }

    /// As [`Self::select`], onto a vector that so many observations are still `to_come` to.
    pub fn append<T: Copy>(&self, axis: Axis, array: &[T], observations: &[u32], to_come: usize, onto: &mut Vec<T>) {
        if array.is_empty() {
            return;
        }
        let extent = &self.0[axis.index()];
        onto.reserve(match extent {
            Extent::Fixed(rows) => to_come * rows,
            Extent::Ragged(_) => observations.iter().map(|&observation| self.length(axis, observation)).sum(),
        });
        match extent {
            Extent::Fixed(1) => onto.extend(observations.iter().map(|&observation| array[observation as usize])),
            _ => observations.iter().for_each(|&observation| onto.extend_from_slice(extent.of(array, observation))),
        }
    }

    /// As [`Self::lay_out`], for the axis that is read in segments: see [`adsl_core::train::TileData::long`].
    pub fn lay_out_long<T: Copy>(&self, axis: Axis, array: &[T], tile: &[u32], padding: T) -> Vec<T> {
        let own = Vec::from_iter(tile.iter().map(|&observation| self.0[axis.index()].of(array, observation)));
        [own, vec![&[padding]]].concat().concat()
    }

    /// A tile's elements of an array. `padding` fills what a ragged axis lacks. On another axis it fills the lanes
    /// beyond the last observation, unless those should `repeat` the first.
    pub fn lay_out<T: Copy>(&self, axis: Axis, array: &[T], tile: &[u32], padding: T, repeat: bool) -> Vec<T> {
        let (rows, lanes) = (self.rows(axis, tile), tile.len().next_multiple_of(LANES));
        let extent = &self.0[axis.index()];
        if let Extent::Fixed(1) = extent {
            let mut elements = Vec::with_capacity(lanes);
            elements.extend(tile.iter().map(|&observation| array[observation as usize]));
            elements.resize(lanes, if repeat { elements[0] } else { padding });
            return elements;
        }
        let mut elements = vec![[padding; LANES]; lanes / LANES * rows];
        let repeats = matches!(extent, Extent::Fixed(_)) && repeat;
        for place in 0..if repeats { lanes } else { tile.len() } {
            let own = extent.of(array, *tile.get(place).unwrap_or(&tile[0]));
            elements[place / LANES * rows..]
                .iter_mut()
                .zip(own)
                .for_each(|(lanes, &element)| lanes[place % LANES] = element);
        }
        elements.into_flattened()
    }
}

/// For each element of a tile's `map`, the element of `coarse` that it refers to. `lengths` has those of the coarse and
/// the fine axis in each observation.
///
/// Padding takes an observation's last. Most have the same first, and sums to it would each wait for the one before.
pub(super) fn broadcast(coarse: &[u32], map: &[u32], lengths: &[[usize; 2]]) -> Vec<u32> {
    let ([coarse, map], groups) = ([coarse, map].map(|array| array.as_chunks::<LANES>().0), lengths.chunks(LANES));
    let mut fine = Vec::<[u32; LANES]>::with_capacity(map.len());
    let arrays = coarse.chunks(coarse.len() / groups.len()).zip(map.chunks(map.len() / groups.len()));
    for ((coarse, map), lengths) in arrays.zip(groups) {
        let first = fine.len();
        fine.extend(map.iter().map(|rows| std::array::from_fn(|lane| coarse[rows[lane] as usize][lane])));
        for (lane, &[blocks, rows]) in lengths.iter().enumerate() {
            fine[first + rows..].iter_mut().for_each(|slots| slots[lane] = coarse[blocks.saturating_sub(1)][lane]);
        }
    }
    fine.into_flattened()
}
