//! A kernel's machine code: a version of its function for each combination of formats that its columns come in.

use std::io;
use std::sync::OnceLock;

use indexmap::IndexSet;
use memmap2::{Mmap, MmapMut};

use super::allocate::{Allocated, allocate};
use super::callee::Callee;
use super::generate::{Entry, generate};
use super::target::Target;
use crate::kernel::Format;
use crate::kernel::loops::{Layout, Loops};

/// Any further combination has its columns converted first.
const NARROW_VERSIONS: usize = 8;

pub(super) struct Code {
    pub layout: Layout,
    pub target: Target,
    /// The same for all versions.
    pub entries: IndexSet<Entry>,
    blocks: Vec<Allocated>,
    /// For columns that are all in the target's precision.
    plain: Version,
    narrow: [OnceLock<Option<Version>>; NARROW_VERSIONS],
}

pub(super) struct Version {
    /// That of each port.
    pub formats: Vec<Format>,
    /// An `extern "sysv64" fn(table, cells)`.
    pub bytes: Mmap,
    /// It has their addresses.
    _callees: Vec<Callee>,
}

impl Code {
    pub fn new(Loops { blocks, layout }: &Loops, target: Target) -> io::Result<Self> {
        let (mut layout, registers) = (layout.clone(), target.registers());
        let blocks = Vec::from_iter(blocks.iter().map(|block| allocate(block, &mut layout, registers)));
        let (formats, mut entries) = (vec![target.precision; layout.ports.len()], IndexSet::new());
        let plain = Version::new(generate(&blocks, &layout, target, &formats, &mut entries), formats)?;
        Ok(Self { layout, target, entries, blocks, plain, narrow: Default::default() })
    }

    /// The one for the `formats` of the ports, or else the plain one.
    #[inline(always)]
    pub fn version(&self, formats: &[Format]) -> &Version {
        if self.plain.reads(formats) {
            return &self.plain;
        }
        for slot in &self.narrow {
            if let Some(version) = slot.get_or_init(|| self.generate(formats).ok())
                && version.reads(formats)
            {
                return version;
            }
        }
        &self.plain
    }

    #[cold]
    fn generate(&self, formats: &[Format]) -> io::Result<Version> {
        let mut entries = self.entries.clone();
        let generated = generate(&self.blocks, &self.layout, self.target, formats, &mut entries);
        assert_eq!(entries.len(), self.entries.len(), "a format needs no entry of its own");
        Version::new(generated, formats.to_vec())
    }
}

impl Version {
    #[inline(always)]
    fn reads(&self, formats: &[Format]) -> bool {
        self.formats.iter().eq(formats)
    }

    fn new((bytes, callees): (Vec<u8>, Vec<Callee>), formats: Vec<Format>) -> io::Result<Self> {
        let mut memory = MmapMut::map_anon(bytes.len())?;
        memory.copy_from_slice(&bytes);
        Ok(Self { formats, bytes: memory.make_exec()?, _callees: callees })
    }
}
