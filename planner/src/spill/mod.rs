//! The temporary file for whatever does not fit in memory. It has no name, so it goes with the process.

mod retired;

use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};
use rustix::buffer::spare_capacity;
use rustix::io::{pread, pwritev, retry_on_intr};

use self::retired::RETIRED;
use crate::error::{Error, Result};
use crate::read_ahead::read_ahead;

/// What is appended begins at a multiple of this, so that it can be used where it is mapped.
const ALIGNMENT: u64 = 8;
/// To overwrite only a part of one, the system would first read it.
const PAGE: u64 = 4 << 10;
/// Where one write adds so much to a file, the system can cache it in one piece, which is several times quicker to map.
const HUGE_PAGE: u64 = 2 << 20;
/// From this size on, to map some bytes is quicker than to copy them.
const MAPPED_BYTES: u64 = 256 << 10;
/// From this size on, closing a file keeps its caller waiting for the disk, so it is retired.
const SLOW_TO_CLOSE_BYTES: u64 = 16 << 20;

/// Any number of threads may append and read at once.
pub struct SpillFile {
    /// What it holds, for messages.
    contents: &'static str,
    /// Unless it is reused, it is created by the first write.
    file: OnceLock<Arc<InUse>>,
    /// The length of a file that is reused.
    reused_bytes: Option<u64>,
    /// Of what was appended. It is outside the lock, so that [`Self::is_full`] never waits for the disk.
    end: AtomicU64,
    /// Of the file, which may have padding after the end. It is locked while the file is written.
    length: Mutex<u64>,
}

/// A file that is retired once neither its [`SpillFile`] nor a mapping needs it.
struct InUse {
    file: Option<File>,
    process: u32,
}

struct Mapping {
    bytes: Mmap,
    _file: Arc<InUse>,
}

impl SpillFile {
    pub fn new(contents: &'static str) -> Self {
        Self { contents, file: OnceLock::new(), reused_bytes: None, end: AtomicU64::new(0), length: Mutex::new(0) }
    }

    /// Takes over a file that is no longer needed, if there is one. Its owner should stop once it [`Self::is_full`].
    pub fn reusing(contents: &'static str) -> Self {
        let Some((file, bytes)) = RETIRED.take() else { return Self::new(contents) };
        Self {
            file: InUse::new(file).into(),
            reused_bytes: Some(bytes),
            length: Mutex::new(bytes),
            ..Self::new(contents)
        }
    }

    /// Whether it has reached the end of the file that it reuses, or else so many `bytes`.
    pub fn is_full(&self, bytes: u64) -> bool {
        self.end.load(Ordering::Relaxed) >= self.reused_bytes.unwrap_or(bytes)
    }

    /// Returns where the `chunks` lie, end to end.
    pub fn append(&self, chunks: &[impl AsRef<[u8]>]) -> Result<Range<u64>> {
        static ZEROS: [u8; 64 << 10] = [0; _];
        let bytes = chunks.iter().map(|chunk| chunk.as_ref().len() as u64).sum::<u64>();
        let room = bytes.next_multiple_of(if self.reused_bytes.is_some() { PAGE } else { ALIGNMENT });
        let mut length = self.length.lock().unwrap_or_else(PoisonError::into_inner);
        let start = self.end.fetch_add(room, Ordering::Relaxed);
        let end = match start + room {
            end if end > HUGE_PAGE.max(*length) => end.next_multiple_of(HUGE_PAGE),
            end => end,
        };
        *length = end.max(*length);
        let padding =
            (start + bytes..end).step_by(ZEROS.len()).map(|at| &ZEROS[..ZEROS.len().min((end - at) as usize)]);
        let parts = chunks.iter().map(AsRef::as_ref).chain(padding).map(IoSlice::new);
        let write = |file: &InUse| write_all_at(file.get(), &mut Vec::from_iter(parts.clone()), start..end);
        self.with_file(|file| match write(file) {
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                RETIRED.close_now();
                write(file)
            }
            written => written,
        })?;
        Ok(start..start + bytes)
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
                if retry_on_intr(|| pread(file.get(), spare_capacity(&mut bytes), offset))? == 0 {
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
        self.file.get().into_iter().for_each(|file| read_ahead(file.get(), extent.clone()));
    }

    pub fn read_into(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.with_file(|file| file.get().read_exact_at(bytes, start))
    }

    fn with_file<T>(&self, access: impl FnOnce(&Arc<InUse>) -> io::Result<T>) -> Result<T> {
        let create = || tempfile::tempfile().map(|file| self.file.get_or_init(|| InUse::new(file)));
        self.file.get().map_or_else(create, Ok).and_then(access).map_err(|cause| {
            Error::Fault(format!(
                "cannot keep {} in {} (free some space, set TMPDIR, or raise --memory): {cause}",
                self.contents,
                std::env::temp_dir().display()
            ))
        })
    }
}

impl InUse {
    fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file: Some(file), process: std::process::id() })
    }

    fn get(&self) -> &File {
        self.file.as_ref().expect("only dropping takes the file")
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let bytes = self.get().metadata().map_or(0, |metadata| metadata.len());
        // After a fork, the parent may still be reading it.
        let is_own = self.process == std::process::id();
        if let Some(file) = self.file.take().filter(|_| is_own && bytes >= SLOW_TO_CLOSE_BYTES) {
            RETIRED.add(file, bytes);
        }
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn write_all_at(file: &File, mut parts: &mut [IoSlice], mut extent: Range<u64>) -> io::Result<()> {
    while !extent.is_empty() {
        let written = retry_on_intr(|| pwritev(file, parts, extent.start))?;
        IoSlice::advance_slices(&mut parts, written);
        extent.start += written as u64;
    }
    Ok(())
}

#[allow(unsafe_code)]
fn map(file: &Arc<InUse>, extent: Range<u64>) -> io::Result<Bytes> {
    let mut options = MmapOptions::new();
    options.offset(extent.start).len((extent.end - extent.start) as usize).populate();
    // SAFETY: the file has no name, and what was appended to it does not change while it is in use.
    let bytes = unsafe { options.map(file.get()) }?;
    Ok(Bytes::from_owner(Mapping { bytes, _file: file.clone() }))
}

/// The bytes that spill files could still take, if that is known.
pub(crate) fn free_space() -> Option<u64> {
    let retired = RETIRED.bytes();
    rustix::fs::statvfs(std::env::temp_dir()).ok().map(|disk| disk.f_bavail * disk.f_frsize + retired)
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn a_file_is_not_overwritten_while_it_is_mapped() {
        let fill = |byte: u8| {
            let file = SpillFile::reusing("bytes");
            file.append(&[[byte; 3]]).unwrap();
            file.read(file.append(&[vec![byte; SLOW_TO_CLOSE_BYTES as usize]]).unwrap()).unwrap()
        };
        drop(fill(1));
        let mapped = [2, 3].map(fill);
        assert!(
            [2, 3].into_iter().zip(mapped).all(|(byte, mapped)| mapped == vec![byte; SLOW_TO_CLOSE_BYTES as usize])
        );
    }

    #[test]
    fn a_file_that_another_process_opened_is_never_reused() {
        let inode = |file: &File| rustix::fs::fstat(file).unwrap().st_ino;
        let file = tempfile::tempfile().unwrap();
        file.set_len(SLOW_TO_CLOSE_BYTES).unwrap();
        let parents = file.try_clone().unwrap();
        drop(InUse { file: Some(file), process: std::process::id() + 1 });
        assert!(std::iter::from_fn(|| RETIRED.take()).all(|(file, _)| inode(&file) != inode(&parents)));
    }

    #[test]
    fn a_large_file_grows_by_huge_pages_and_takes_more_chunks_than_one_call_can() {
        let (file, chunks) =
            (SpillFile::new("bytes"), Vec::from_iter((0..3000).map(|at| vec![at as u8; at % 7 * 300])));
        let append = |chunks: &[Vec<u8>]| {
            let extent = file.append(chunks).unwrap();
            (extent, file.file.get().unwrap().get().metadata().unwrap().len())
        };
        let parts = [&chunks[..2], &chunks, &chunks[..3]];
        let appended = parts.map(append);
        assert_eq!(appended.each_ref().map(|(_, length)| *length), [304, 2 * HUGE_PAGE, 2 * HUGE_PAGE]);
        assert!(parts.into_iter().zip(appended).all(|(part, (extent, _))| file.read(extent).unwrap() == part.concat()));
    }

    #[test]
    fn what_threads_append_at_once_comes_back_apart() {
        let (file, bytes) = (SpillFile::new("bytes"), |number: u8| vec![number; 1301 * usize::from(number)]);
        let extents: Vec<_> = (0..=255).into_par_iter().map(|number| file.append(&[bytes(number)]).unwrap()).collect();
        assert!((0..=255).zip(extents).all(|(number, extent)| file.read(extent).unwrap() == bytes(number)));
    }
}
