//! The memory of a kernel's registers.

use std::cell::Cell;

use super::{Kernel, LANES, Lanes, Real, Register, Simd, Storage, Tile};
use crate::ir::Axis;

/// Runs one kernel on tile after tile. It allocates only when a tile is larger than any before.
pub struct Frame<'k, T> {
    pub(super) kernel: &'k Kernel,
    pub(super) simd: Simd,
    axes: Vec<Axis>,
    /// The groups and the rows of each axis, for which `places` were laid out.
    shape: Vec<usize>,
    pub(super) places: Vec<Place>,
    memory: Vec<T>,
}

/// Where a register lies, in vectors. A stride of zero repeats one vector.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub start: usize,
    pub group_stride: usize,
    pub row_stride: usize,
}

impl<'k, T: Real> Frame<'k, T> {
    pub fn new(kernel: &'k Kernel, simd: Simd) -> Self {
        Self { kernel, simd, axes: kernel.axes(), shape: Vec::new(), places: Vec::new(), memory: Vec::new() }
    }

    /// A result of the last run.
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        &self.memory[self.misalignment()..].as_chunks().0[self.extent(self.kernel.results[index])]
    }

    pub(super) fn extent(&self, register: Register) -> std::ops::Range<usize> {
        let place = self.places[register];
        place.start..place.start + self.shape[0] * place.group_stride
    }

    pub(super) fn vectors(&mut self) -> &mut [Lanes<T>] {
        let skipped = self.misalignment();
        self.memory[skipped..].as_chunks_mut().0
    }

    /// A vector that straddles two cache lines takes twice as long to load.
    fn misalignment(&self) -> usize {
        self.memory.as_ptr().align_offset(64) % LANES
    }

    pub(super) fn fit(&mut self, tile: &dyn Tile<T>) {
        let groups = tile.groups();
        let shape = [groups].into_iter().chain(self.axes.iter().map(|&axis| tile.rows(axis)));
        if shape.clone().eq(self.shape.iter().copied()) {
            return;
        }
        self.shape.clear();
        self.shape.extend(shape);
        let mut end = 0;
        self.places.clear();
        self.places.extend(self.kernel.registers.iter().map(|storage| {
            let (group_stride, row_stride) = match *storage {
                Storage::Constant(_) => (0, 0),
                Storage::Vector(Axis::SCALAR) => (1, 0),
                Storage::Vector(axis) => (tile.rows(axis), 1),
            };
            let start = end;
            // An odd length keeps registers from competing for the same cache sets.
            end += (groups * group_stride) | 1;
            Place { start, group_stride, row_stride }
        }));
        self.memory.resize(self.memory.len().max((end + 1) * LANES), T::ZERO);
        for (register, storage) in self.kernel.registers.iter().enumerate() {
            if let Storage::Constant(value) = *storage {
                let start = self.places[register].start;
                self.vectors()[start] = [T::of(value); LANES];
            }
        }
    }
}

/// Evenly spaced vectors. Cells let an operation write over its own operand.
#[derive(Clone, Copy)]
pub(super) struct Run<'a, T> {
    first: *const Cell<Lanes<T>>,
    stride: usize,
    len: usize,
    memory: std::marker::PhantomData<&'a [Cell<Lanes<T>>]>,
}

impl<'a, T: Real> Run<'a, T> {
    #[inline(always)]
    pub fn new(memory: &'a [Cell<Lanes<T>>], start: usize, stride: usize, len: usize) -> Self {
        let first = memory[start..=start + stride * (len - 1)].as_ptr();
        Self { first, stride, len, memory: std::marker::PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// In a loop up to `len` the compiler drops the assertion, which it cannot do for a strided index into a slice.
    #[inline(always)]
    pub fn at(self, index: usize) -> &'a Cell<Lanes<T>> {
        assert!(index < self.len);
        // SAFETY: `new` sliced the memory up to element `stride × (len − 1)`, and it is borrowed for `'a`.
        unsafe { &*self.first.add(index * self.stride) }
    }
}
