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
    /// Whether a slice has two [`Line`]s and not one, which only AVX-512 has the registers for. A sum or a scan waits
    /// for its last row, so one register of any width is no quicker than two.
    pub is_paired: bool,
}

/// One element of 16 observations in single precision, or of 8 in double.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [u8; 64]);

impl Extension {
    pub fn choose<V>(self, for_avx2: V, for_avx512: V) -> V {
        if self == Self::Avx2 { for_avx2 } else { for_avx512 }
    }
}

impl Target {
    pub fn is_single(self) -> bool {
        self.precision == Format::F32
    }

    /// In a slice.
    pub fn lines(self) -> usize {
        if self.is_paired { 2 } else { 1 }
    }

    pub fn slice_bytes(self) -> usize {
        self.lines() * size_of::<Line>()
    }

    /// In a slice.
    pub fn observations(self) -> usize {
        self.slice_bytes() / self.precision.width()
    }

    /// Whether a slice has two groups of lanes, whose rows lie apart in a tile.
    pub fn spans_groups(self) -> bool {
        self.observations() > LANES
    }

    pub fn parts(self) -> usize {
        self.lines() * self.extension.choose(2, 1)
    }

    /// How many slices the registers hold.
    pub fn registers(self) -> usize {
        self.extension.choose(16, 32) / self.parts()
    }
}
