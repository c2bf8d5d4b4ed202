//! A kernel's machine code: a function for each combination of formats that its columns come in.

use std::io;
use std::sync::OnceLock;

use indexmap::IndexSet;
use memmap2::{Mmap, MmapMut};

use super::allocate::{Allocated, allocate};
use super::callee::Callee;
use super::generate::{Entry, Target, generate};
use crate::kernel::Format;
use crate::kernel::loops::{Layout, Loops};

/// Any further combination has its columns converted first.
const NARROW_FUNCTIONS: usize = 8;

pub(super) struct Code {
    pub layout: Layout,
    pub target: Target,
    /// The same for all functions.
    pub entries: IndexSet<Entry>,
    blocks: Vec<Allocated>,
    /// For columns that are all in the target's precision.
    plain: Function,
    narrow: [OnceLock<Option<Function>>; NARROW_FUNCTIONS],
}

pub(super) struct Function {
    /// That of each port.
    pub formats: Vec<Format>,
    /// An `extern "sysv64" fn(table, cells)`.
    pub bytes: Mmap,
    /// It has their addresses.
    _callees: Vec<Callee>,
}

impl Code {
    pub fn new(Loops { blocks, mut layout }: Loops, target: Target) -> io::Result<Self> {
        let registers = target.extension.registers();
        let blocks = Vec::from_iter(blocks.iter().map(|block| allocate(block, &mut layout, registers)));
        let (formats, mut entries) = (vec![target.precision; layout.ports.len()], IndexSet::new());
        let plain = Function::new(generate(&blocks, &layout, target, &formats, &mut entries), formats)?;
        Ok(Self { layout, target, entries, blocks, plain, narrow: Default::default() })
    }

    /// The one for the `formats` of the ports, or else the plain one.
    #[inline(always)]
    pub fn function(&self, formats: &[Format]) -> &Function {
        let narrow = self.narrow.iter().filter_map(|slot| slot.get_or_init(|| self.generate(formats).ok()).as_ref());
        [&self.plain].into_iter().chain(narrow).find(|function| function.formats == formats).unwrap_or(&self.plain)
    }

    #[cold]
    fn generate(&self, formats: &[Format]) -> io::Result<Function> {
        let mut entries = self.entries.clone();
        let generated = generate(&self.blocks, &self.layout, self.target, formats, &mut entries);
        assert_eq!(entries.len(), self.entries.len(), "a format needs no entry of its own");
        Function::new(generated, formats.to_vec())
    }
}

impl Function {
    fn new((bytes, callees): (Vec<u8>, Vec<Callee>), formats: Vec<Format>) -> io::Result<Self> {
        let mut memory = MmapMut::map_anon(bytes.len())?;
        memory.copy_from_slice(&bytes);
        Ok(Self { formats, bytes: memory.make_exec()?, _callees: callees })
    }
}
