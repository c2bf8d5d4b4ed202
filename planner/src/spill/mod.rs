//! The temporary file for whatever does not fit in memory. It has no name, so it goes with the process.

mod closing;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use self::closing::{close_in_background, wait_until_closed};
use crate::error::{Error, Result};
use crate::read_ahead::read_ahead;

/// What is appended begins at a multiple of this, so that it can be used where it is mapped.
const ALIGNMENT: usize = 8;
/// From this size on, to map some bytes is quicker than to copy them.
const MAPPED_BYTES: u64 = 256 << 10;
/// From this size on, closing a file keeps its caller waiting for the disk.
const SLOW_TO_CLOSE_BYTES: u64 = 32 << 20;

/// Any number of threads may append and read at once.
pub struct SpillFile {
    /// What it holds, for messages.
    contents: &'static str,
    /// Created by the first write.
    file: OnceLock<File>,
    end: AtomicU64,
}

impl SpillFile {
    pub fn new(contents: &'static str) -> Self {
        Self { contents, file: OnceLock::new(), end: AtomicU64::new(0) }
    }

    /// Returns where the bytes lie.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let start = self.end.fetch_add(bytes.len().next_multiple_of(ALIGNMENT) as u64, Ordering::Relaxed);
        self.with_file(|file| file.write_all_at(bytes, start)).map(|()| start..start + bytes.len() as u64)
    }

    /// `extent` must have been appended.
    pub fn read(&self, extent: Range<u64>) -> Result<Bytes> {
        if extent.end - extent.start >= MAPPED_BYTES {
            return self.with_file(|file| map(file, extent));
        }
        // Zeroing the buffer first would take half as long as reading it.
        let len = (extent.end - extent.start) as usize;
        let mut bytes = Vec::with_capacity(len);
        self.with_file(|file| {
            while bytes.len() < len {
                let offset = extent.start + bytes.len() as u64;
                if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), offset))? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Ok(())
        })?;
        bytes.truncate(len);
        Ok(bytes.into())
    }

    /// For bytes that will soon be needed.
    pub fn read_ahead(&self, extent: Range<u64>) {
        self.file.get().into_iter().for_each(|file| read_ahead(file, extent.clone()));
    }

    pub fn read_into(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.with_file(|file| file.read_exact_at(bytes, start))
    }

    fn with_file<T>(&self, access: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        let create = || tempfile::tempfile().map(|file| self.file.get_or_init(|| file));
        self.file.get().map_or_else(create, Ok).and_then(access).map_err(|cause| {
            Error::Fault(format!(
                "cannot keep {} in {} (free some space, set TMPDIR, or raise --memory): {cause}",
                self.contents,
                std::env::temp_dir().display()
            ))
        })
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        if let Some(file) = self.file.take().filter(|_| *self.end.get_mut() >= SLOW_TO_CLOSE_BYTES) {
            close_in_background(file);
        }
    }
}

#[allow(unsafe_code)]
fn map(file: &File, extent: Range<u64>) -> io::Result<Bytes> {
    let mut options = memmap2::MmapOptions::new();
    options.offset(extent.start).len((extent.end - extent.start) as usize).populate();
    // SAFETY: the file has no name, and what was appended to it never changes.
    unsafe { options.map(file) }.map(Bytes::from_owner)
}

/// The bytes that spill files could still take, if that is known.
pub(crate) fn free_space() -> Option<u64> {
    wait_until_closed();
    rustix::fs::statvfs(std::env::temp_dir()).ok().map(|disk| disk.f_bavail * disk.f_frsize)
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn what_threads_append_at_once_comes_back_apart() {
        let (file, bytes) = (SpillFile::new("bytes"), |number: u8| vec![number; 1301 * usize::from(number)]);
        let extents: Vec<_> = (0..=255).into_par_iter().map(|number| file.append(&bytes(number)).unwrap()).collect();
        assert!((0..=255).zip(extents).all(|(number, extent)| file.read(extent).unwrap() == bytes(number)));
    }
}
