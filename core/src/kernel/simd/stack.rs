//! Aligns the stack frame of a function that has wide vectors.

/// The compiler aligns the vectors that it spills only in a frame that must be aligned anyway. Otherwise they may straddle
/// lines of the cache, depending on the callers' frames, and a step then takes up to twice as long.
#[inline(always)]
pub(super) fn align_stack() {
    #[repr(align(64))]
    struct Line(#[expect(dead_code)] u8);
    let line = Line(0);
    std::hint::black_box(&line);
}
