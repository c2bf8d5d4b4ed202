//! Runs a kernel on a shard's tiles: most of them whole or by matrix products, and the long ones in segments.

use super::ShardRound;
use super::segment::LongShardTile;
use super::tile::ShardTile;
use crate::ir::{Axis, Input};
use crate::kernel::{Backend, Dense, DenseFrame, Kernel, Lanes, Real, SegmentedFrame, Simd, Tile};

pub(super) struct Runner<'k, T> {
    kernel: &'k Kernel,
    whole: Backend<'k, T>,
    pub dense: Option<DenseFrame<'k, T>>,
    /// Whether that ran the last tile.
    is_dense: bool,
    /// If the last tile was run in segments.
    long: Option<LongRun<'k, T>>,
}

struct LongRun<'k, T> {
    frame: SegmentedFrame<'k, T>,
    inputs: Vec<Input>,
    /// The one that the results are of.
    segment: usize,
}

impl<'k, T: Real> Runner<'k, T> {
    pub fn new(kernel: &'k Kernel, dense: Option<&'k Dense>, simd: Simd, shard: &ShardRound) -> Self {
        let dense = dense.map(|dense| DenseFrame::new(dense, simd, &shard.tile_maps));
        Self { kernel, whole: Backend::new(kernel, simd, &shard.tile_maps), dense, is_dense: false, long: None }
    }

    #[inline(always)]
    pub fn run(&mut self, tile: &ShardTile<T>) {
        self.long = None;
        self.is_dense = self.dense.as_mut().is_some_and(|dense| dense.run(tile));
        match tile.arrays.long {
            None if self.is_dense => {}
            None => self.whole.run(tile),
            Some(long) => self.run_long(tile, long),
        }
    }

    #[inline(never)]
    fn run_long(&mut self, whole: &ShardTile<T>, long: Axis) {
        let inputs = self.kernel.inputs_on(long);
        let tile = LongShardTile { whole, long, inputs: &inputs };
        let lane_maps = if tile.shares_maps() { &[][..] } else { &whole.shard.tile_maps };
        let Some(kernel) = self.kernel.segmented(long) else {
            return self.whole.run(&tile.unsegmented());
        };
        let shape = (kernel.segments(|axis| whole.rows(axis)), whole.groups());
        let mut frame = SegmentedFrame::new(kernel, shape, whole.shard.checkpoint_bytes, whole.simd, lane_maps);
        frame.run(&tile, 0);
        self.long = Some(LongRun { frame, inputs, segment: 0 });
    }

    /// A result of the last run, which is not on a long axis. It is empty if it went into the sums of `dense`.
    #[inline(always)]
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        match (&self.long, &self.dense) {
            (Some(long), _) => long.frame.result(index),
            (_, Some(dense)) if self.is_dense => dense.result(index).unwrap_or_default(),
            _ => self.whole.result(index),
        }
    }

    /// One vector of a result on any `axis`, of the `tile` that was run last.
    pub fn vector(&mut self, tile: &ShardTile<T>, (index, axis): (usize, Axis), group: usize, row: usize) -> Lanes<T> {
        let Some(LongRun { frame, inputs, segment }) = self.long.as_mut().filter(|_| tile.arrays.long == Some(axis))
        else {
            return self.result(index)[group * tile.rows(axis) + row];
        };
        if *segment != row / frame.segments.len {
            *segment = row / frame.segments.len;
            frame.run(&LongShardTile { whole: tile, long: axis, inputs }, *segment);
        }
        let rows = frame.segments.rows_of(*segment);
        frame.result(index)[group * rows.len() + row - rows.start]
    }
}
