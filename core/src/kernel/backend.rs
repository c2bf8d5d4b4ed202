//! Chooses between generated code and precompiled operations. Both give the same bits.

use super::loops::Maps;
use super::{Frame, Kernel, Lanes, Real, Simd, Tile};

pub(crate) enum Backend<'k, T> {
    Interpreted(Frame<'k, T>),
    #[cfg(target_arch = "x86_64")]
    Native(Box<super::native::Frames<T>>),
}

impl<'k, T: Real> Backend<'k, T> {
    /// `lane_maps` are those that tiles give as a [`super::RowMap::PerLane`].
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn new(kernel: &'k Kernel, simd: Simd, lane_maps: &Maps) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(frames) = kernel.native.frames(&kernel.graph, &kernel.nodes, simd, lane_maps) {
            return Self::Native(Box::new(frames));
        }
        Self::Interpreted(Frame::new(kernel, simd))
    }

    #[inline(always)]
    pub fn run(&mut self, tile: &impl Tile<T>) {
        match self {
            Self::Interpreted(frame) => frame.run(tile),
            #[cfg(target_arch = "x86_64")]
            Self::Native(frames) => frames.run(tile),
        }
    }

    /// For a next tile whose shared maps are not those of the last.
    pub fn forget_maps(&mut self) {
        #[cfg(target_arch = "x86_64")]
        if let Self::Native(frames) = self {
            frames.forget_maps();
        }
    }

    /// A result of the last run.
    #[inline(always)]
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        match self {
            Self::Interpreted(frame) => frame.result(index),
            #[cfg(target_arch = "x86_64")]
            Self::Native(frames) => frames.result(index),
        }
    }
}
