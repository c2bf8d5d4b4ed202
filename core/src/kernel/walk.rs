//! How an instruction moves through its registers. Bounds are checked once, and not for each vector.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use super::Lanes;

/// Cells let an operation write over its own operand.
pub(super) type Memory<T> = [Cell<Lanes<T>>];

/// Computes one inner loop of a walk.
pub(super) type Routine<T> = Box<dyn Fn(&Memory<T>, &Walk, usize)>;

/// Two nested loops over a result and three operands, in vectors.
pub(super) struct Walk {
    tracks: [Track; 4],
    outers: usize,
    /// One past the last vector that any track touches.
    end: usize,
}

/// A stride of zero repeats one vector.
#[derive(Clone, Copy)]
pub(super) struct Track {
    pub start: usize,
    pub outer_stride: usize,
    pub stride: usize,
    pub len: usize,
}

impl Walk {
    pub fn new(tracks: [Track; 4], outers: usize) -> Self {
        let end = |track: Track| track.start + track.outer_stride * (outers - 1) + track.stride * (track.len - 1) + 1;
        assert!(outers > 0 && tracks.iter().all(|track| track.len > 0), "no axis is empty");
        Self { tracks, outers, end: tracks.map(end).into_iter().fold(0, usize::max) }
    }

    pub fn outers(&self) -> usize {
        self.outers
    }

    /// The vectors of the result.
    pub fn extent(&self) -> Range<usize> {
        self.tracks[0].start..self.tracks[0].start + self.outers * self.tracks[0].len
    }

    #[inline(always)]
    pub fn runs<'a, T>(&self, memory: &'a Memory<T>, outer: usize) -> [Run<'a, T>; 4] {
        assert!(outer < self.outers && self.end <= memory.len());
        let run = |Track { start, outer_stride, stride, len }: Track| Run {
            first: memory.as_ptr().wrapping_add(start + outer * outer_stride),
            stride,
            len,
            memory: PhantomData,
        };
        [run(self.tracks[0]), run(self.tracks[1]), run(self.tracks[2]), run(self.tracks[3])]
    }

    /// The runs of an elementwise operation, which are all as long as the result's.
    #[inline(always)]
    pub fn even_runs<'a, T>(&self, memory: &'a Memory<T>, outer: usize) -> [Run<'a, T>; 4] {
        let runs = self.runs(memory, outer);
        assert!((runs[1].len == runs[0].len) & (runs[2].len == runs[0].len) & (runs[3].len == runs[0].len));
        runs
    }
}

/// Evenly spaced vectors.
#[derive(Clone, Copy)]
pub(super) struct Run<'a, T> {
    first: *const Cell<Lanes<T>>,
    stride: usize,
    len: usize,
    memory: PhantomData<&'a Memory<T>>,
}

impl<'a, T> Run<'a, T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// In a loop up to `len` the compiler drops the assertion, which it cannot do for a strided index into a slice.
    #[inline(always)]
    pub fn at(&self, index: usize) -> &'a Cell<Lanes<T>> {
        assert!(index < self.len);
        // SAFETY: `Walk::runs` checked that its `end`, which covers this element, lies in memory borrowed for `'a`.
        unsafe { &*self.first.add(index * self.stride) }
    }
}
