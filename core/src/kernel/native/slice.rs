//! What generated code computes on at once.

use bytemuck::{Pod, Zeroable};

/// One element of 16 observations in single precision, or of 8 in double.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Slice(pub [u8; 64]);
