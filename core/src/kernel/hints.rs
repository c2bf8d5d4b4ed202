//! Steers the compiler away from slow vector code.

/// Ends the turn of a loop that takes a whole vector in each. Otherwise the compiler may vectorise across the turns, with
/// shuffles, or for AVX-512 with a gather and a scatter for each lane.
#[inline(always)]
pub(crate) fn end_vector() {
    std::hint::black_box(());
}

/// The compiler aligns the vectors that it spills only in a frame that must be aligned anyway. Otherwise they may straddle
/// lines of the cache, depending on the callers' frames, and a step then takes up to twice as long.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn align_stack() {
    #[repr(align(64))]
    struct Line(#[expect(dead_code)] u8);
    let line = Line(0);
    std::hint::black_box(&line);
}
