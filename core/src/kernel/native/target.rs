//! What generated code is written for, and how much it computes on at once.

use bytemuck::{Pod, Zeroable};

use crate::kernel::{Format, LANES};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extension {
    Avx2,
    Avx512,
}

/// The code runs on a *slice* of observations at a time, and takes each instruction once for each *part* of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Target {
    pub extension: Extension,
    /// Another only where the code is emulated.
    pub callees: Extension,
    pub precision: Format,
    /// How many [`Line`]s a slice has: one, or in AVX-512 also two. A sum or a scan waits for its last row, so one
    /// register of any width is no quicker than two.
    pub lines: usize,
}

/// One element of 16 observations in single precision, or of 8 in double.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [u8; 64]);

impl Target {
    pub fn is_single(self) -> bool {
        self.precision == Format::F32
    }

    pub fn slice_bytes(self) -> usize {
        self.lines * size_of::<Line>()
    }

    /// In a slice.
    pub fn observations(self) -> usize {
        self.slice_bytes() / self.precision.width()
    }

    /// Whether a slice has two groups of lanes, whose rows lie apart in a tile.
    pub fn spans_groups(self) -> bool {
        self.slice_bytes() > LANES * self.precision.width()
    }

    pub fn parts(self) -> usize {
        if self.extension == Extension::Avx2 { 2 * self.lines } else { self.lines }
    }

    /// How many slices the registers hold.
    pub fn registers(self) -> usize {
        (if self.extension == Extension::Avx2 { 16 } else { 32 }) / self.parts()
    }
}
