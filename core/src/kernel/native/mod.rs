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

use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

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
    codes: Option<Codes>,
}

struct Codes {
    usual: Arc<Code>,
    /// For an odd number of groups, where the usual code takes them in pairs.
    odd: Option<Arc<Code>>,
}

/// One for each of a kernel's [`Codes`].
pub(crate) struct Frames<T> {
    usual: Frame<T>,
    odd: Option<Frame<T>>,
    /// Whether that ran the last tile.
    is_odd: bool,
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
        let target = Target { extension, callees: extension, precision: Format::of::<T>(), is_paired: false };
        let mut variants = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = variants.iter().position(|it| it.target == target && it.lane_maps == lane_maps);
        let place = known.unwrap_or_else(|| {
            let codes = Loops::new(graph, results, lane_maps).and_then(|loops| Codes::new(&loops, target).ok());
            variants.push(Variant { target, lane_maps: lane_maps.to_vec(), codes });
            variants.len() - 1
        });
        variants[place].codes.as_ref().map(Frames::new)
    }
}

impl Codes {
    fn new(loops: &Loops, unpaired: Target) -> io::Result<Self> {
        // A crossing takes the lanes of one line.
        let is_paired = unpaired.extension == Extension::Avx512 && loops.has_chain() && !loops.has_crossing();
        let (usual, code) = (Target { is_paired, ..unpaired }, |target| Code::new(loops, target).map(Arc::new));
        Ok(Self { usual: code(usual)?, odd: usual.spans_groups().then(|| code(unpaired)).transpose()? })
    }
}

impl<T: Real> Frames<T> {
    fn new(Codes { usual, odd }: &Codes) -> Self {
        Self { usual: Frame::new(usual.clone()), odd: odd.clone().map(Frame::new), is_odd: false }
    }

    #[inline(always)]
    pub fn run(&mut self, tile: &impl Tile<T>) {
        self.choose(tile.groups()).run(tile);
    }

    #[inline(always)]
    fn choose(&mut self, groups: usize) -> &mut Frame<T> {
        let is_odd = self.odd.is_some() && groups % 2 == 1;
        if std::mem::replace(&mut self.is_odd, is_odd) != is_odd {
            // The other frame has missed the tile before, and what changed with it.
            self.forget_maps();
        }
        self.odd.as_mut().filter(|_| is_odd).unwrap_or(&mut self.usual)
    }

    pub fn forget_maps(&mut self) {
        self.odd.iter_mut().chain([&mut self.usual]).for_each(Frame::forget_maps);
    }

    #[inline(always)]
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        self.odd.as_ref().filter(|_| self.is_odd).unwrap_or(&self.usual).result(index)
    }
}
