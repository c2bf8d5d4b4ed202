//! Generates x86-64 machine code for a kernel's loops, so that most values pass through registers and not through memory.
//!
//! The code is the program of one observation, run on a slice of them that the `target` sets. `allocate` assigns registers,
//! `generate` writes a function, and `assembler` encodes it for AVX2 or AVX-512. For `exp` and its like, it calls the
//! definitions which the interpreter uses.

mod allocate;
mod assembler;
mod callee;
mod code;
#[cfg(test)]
pub(super) mod emulator;
mod frame;
mod generate;
mod target;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use self::code::Code;
use self::frame::Frame;
use self::target::{Extension, Target};
use super::loops::{Loops, Maps};
use super::{Format, Lanes, Real, Simd, Tile};
use crate::ir::{Axis, Graph, Node};

/// A kernel's code, which is generated on first use.
#[derive(Default)]
pub(super) struct Native(Mutex<Vec<Variant>>);

struct Variant {
    target: Target,
    lane_maps: Vec<(Axis, Axis)>,
    codes: Option<Vec<Arc<Code>>>,
}

/// One for each size of slice, widest first. A tile goes to the first that takes it.
pub(crate) struct Frames<T> {
    frames: Vec<Frame<T>>,
    current: usize,
}

impl fmt::Debug for Native {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Native").finish_non_exhaustive()
    }
}

impl Native {
    /// `None` if the CPU lacks AVX2, the system forbids generated code, or the kernel has no [`Loops`].
    pub fn frames<T: Real>(&self, graph: &Graph, results: &[Node], simd: Simd, lane_maps: &Maps) -> Option<Frames<T>> {
        let extension =
            if simd.has_avx512() { Extension::Avx512 } else { simd.has_avx2().then_some(Extension::Avx2)? };
        let target = Target { extension, callees: extension, precision: Format::of::<T>(), lines: 1 };
        let mut variants = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = variants.iter().position(|it| it.target == target && it.lane_maps == lane_maps);
        let place = known.unwrap_or_else(|| {
            let codes = Loops::new(graph, results, lane_maps).and_then(|loops| codes(&loops, target));
            variants.push(Variant { target, lane_maps: lane_maps.to_vec(), codes });
            variants.len() - 1
        });
        Some(Frames { frames: variants[place].codes.as_ref()?.iter().cloned().map(Frame::new).collect(), current: 0 })
    }
}

/// For slices of two lines where those pay, and then of one.
fn codes(loops: &Loops, target: Target) -> Option<Vec<Arc<Code>>> {
    // A crossing takes the lanes of one line.
    let has_pairs = target.extension == Extension::Avx512 && loops.have_chain() && !loops.have_crossing();
    let sizes = if has_pairs { &[2, 1][..] } else { &[1] };
    sizes.iter().map(|&lines| Code::new(loops, Target { lines, ..target }).ok().map(Arc::new)).collect()
}

impl<T: Real> Frames<T> {
    #[inline(always)]
    pub fn run(&mut self, tile: &impl Tile<T>) {
        let widest = usize::from(!self.frames[0].takes(tile.groups()));
        if std::mem::replace(&mut self.current, widest) != widest {
            self.forget_maps();
        }
        self.frames[widest].run(tile);
    }

    pub fn forget_maps(&mut self) {
        self.frames[self.current].forget_maps();
    }

    #[inline(always)]
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        self.frames[self.current].result(index)
    }
}
