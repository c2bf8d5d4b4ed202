//! Generates x86-64 machine code for a kernel's loops, so that most values pass through registers and not through memory.
//!
//! The code is the program of one observation, run on a [`slice::Slice`] of them. `allocate` assigns registers, `generate`
//! writes the function, and `assembler` encodes it for AVX2 or AVX-512. For `exp` and its like, it calls the definitions
//! which the interpreter uses.

mod allocate;
mod assembler;
mod callee;
mod code;
#[cfg(test)]
pub(super) mod emulator;
mod frame;
mod generate;
mod slice;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use self::assembler::Extension;
use self::code::Code;
pub(super) use self::frame::Frame;
use self::generate::Target;
use super::loops::{Loops, Maps};
use super::{Format, Real, Simd};
use crate::ir::{Axis, Graph, Node};

/// A kernel's code, which is generated on first use.
#[derive(Default)]
pub(super) struct Native(Mutex<Vec<Variant>>);

struct Variant {
    target: Target,
    lane_maps: Vec<(Axis, Axis)>,
    code: Option<Arc<Code>>,
}

impl fmt::Debug for Native {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Native").finish_non_exhaustive()
    }
}

impl Native {
    /// `None` if the CPU lacks AVX2, the system forbids generated code, or the kernel has no [`Loops`].
    pub fn frame<T: Real>(&self, graph: &Graph, results: &[Node], simd: Simd, lane_maps: &Maps) -> Option<Frame<T>> {
        let extension =
            if simd.has_avx512() { Extension::Avx512 } else { simd.has_avx2().then_some(Extension::Avx2)? };
        let target = Target { extension, callees: extension, precision: Format::of::<T>() };
        let mut variants = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = variants.iter().position(|it| it.target == target && it.lane_maps == lane_maps);
        let place = known.unwrap_or_else(|| {
            let code = Loops::new(graph, results, lane_maps).and_then(|loops| Code::new(loops, target).ok());
            variants.push(Variant { target, lane_maps: lane_maps.to_vec(), code: code.map(Arc::new) });
            variants.len() - 1
        });
        variants[place].code.clone().map(Frame::new)
    }
}
