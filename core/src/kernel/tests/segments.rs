//! A kernel that is run in segments, against the whole one, bit for bit.

use std::ops::Range;

use super::backends::bits;
use super::{AXES, GROUPS, PROGRAMS, ROWS, Worlds, generate};
use crate::ir::{Axis, Input};
use crate::kernel::{Kernel, LANES, Lanes, LongTile, Real, RowMap, SegmentedFrame, Segments, Simd, Tile};

const LONG: Axis = AXES[3];

struct Slice<'a> {
    kernel: &'a Kernel,
    whole: &'a Worlds,
    rows: Range<usize>,
    /// Those that differ by lane.
    maps: Vec<(Axis, Vec<Lanes<u32>>)>,
}

fn rows_of<V: Copy>(whole: &[V], rows: &Range<usize>) -> Vec<V> {
    whole.chunks(ROWS[LONG.index()]).flat_map(|group| &group[rows.clone()]).copied().collect()
}

impl<T: Real> LongTile<T> for (&Kernel, &Worlds) {
    fn with_segment(&self, rows: Range<usize>, run: &mut dyn FnMut(&dyn Tile<T>)) {
        let own = self.1.maps.iter().filter(|((_, fine), _)| self.1.has_own_maps && *fine == LONG);
        let maps = own.map(|((coarse, _), map)| (*coarse, rows_of(map.as_chunks().0, &rows))).collect();
        run(&Slice { kernel: self.0, whole: self.1, rows, maps });
    }
}

impl<T: Real> Tile<T> for Slice<'_> {
    fn groups(&self) -> usize {
        GROUPS
    }

    fn rows(&self, axis: Axis) -> usize {
        if axis == LONG { self.rows.len() } else { ROWS[axis.index()] }
    }

    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_> {
        match Tile::<T>::map(self.whole, coarse, fine) {
            map if fine != LONG => map,
            RowMap::Shared(map) => RowMap::Shared(&map[self.rows.clone()]),
            RowMap::PerLane(_) => RowMap::PerLane(&self.maps.iter().find(|(own, _)| *own == coarse).unwrap().1),
        }
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        if !self.kernel.inputs().any(|it| it == (input, LONG)) {
            return self.whole.load(input, into);
        }
        let mut whole = vec![[T::ZERO; LANES]; GROUPS * ROWS[LONG.index()]];
        self.whole.load(input, &mut whole);
        into.copy_from_slice(&rows_of(&whole, &self.rows));
    }
}

/// Whether the kernel could be cut.
fn agrees<T: Real>(seed: u64, kernel: &Kernel) -> bool {
    let Some(segmented) = kernel.segmented(LONG) else { return false };
    for (len, bytes, has_own_maps) in [(1, 0, false), (2, usize::MAX, true), (3, 1000, false)] {
        let (tile, segments) = (Worlds::new(kernel, has_own_maps), Segments { rows: ROWS[LONG.index()], len });
        let wanted = bits::<T>(kernel, Simd::chosen(), &tile);
        let lane_maps = if has_own_maps { &[(AXES[1], LONG), (AXES[2], LONG)][..] } else { &[] };
        let mut frame = SegmentedFrame::<T>::new(segmented, (segments, GROUPS), bytes, Simd::chosen(), lane_maps);
        for segment in 0..segments.count() {
            frame.run(&(kernel, &tile), segment);
            for (result, (wanted, &node)) in wanted.iter().zip(&kernel.nodes).enumerate() {
                let (wanted, rows) = (wanted.as_chunks::<LANES>().0, segments.rows_of(segment));
                let wanted = if kernel.graph.axis(node) == LONG { rows_of(wanted, &rows) } else { wanted.to_vec() };
                let bits = |number: T| (!number.is_nan()).then(|| number.widen().to_bits());
                assert!(frame.result(result).iter().map(|lanes| lanes.map(bits)).eq(wanted), "seed {seed}, {len} rows");
            }
        }
    }
    true
}

#[test]
fn segments_give_the_bits_of_the_whole_under_any_budget() {
    let cut = (0..PROGRAMS).filter(|&seed| {
        let (adjoint, _) = generate(seed, true).adjoint();
        agrees::<f32>(seed, &Kernel::new(&adjoint)) & agrees::<f64>(seed, &Kernel::new(&adjoint.tangent()))
    });
    assert!(cut.count() as u64 > PROGRAMS / 2);
}
