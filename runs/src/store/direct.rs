//! Writes a large file past the system's cache, which would take longer to fill than the file does to write.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// What is written at a time.
const CHUNK_BYTES: usize = 4 << 20;
/// A direct write must begin on a page.
const PAGE_BYTES: usize = 4096;

pub(super) struct DirectFile {
    file: File,
    written: u64,
    /// What is yet to be written begins at `start`.
    buffer: Vec<u8>,
    start: usize,
    /// Until the file system refuses that.
    is_direct: bool,
}

impl DirectFile {
    pub fn new(file: File) -> Self {
        let mut buffer = Vec::<u8>::with_capacity(PAGE_BYTES + CHUNK_BYTES);
        let start = buffer.as_ptr().addr().next_multiple_of(PAGE_BYTES) - buffer.as_ptr().addr();
        buffer.resize(start, 0);
        Self { file, written: 0, buffer, start, is_direct: true }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(head) = bytes.split_off(..self.start + CHUNK_BYTES - self.buffer.len()) {
            self.buffer.extend_from_slice(head);
            // Not every file system takes direct writes, and an ordinary one gives the truer cause of any failure.
            self.is_direct = self.is_direct && self.flush(true).is_ok();
            if !self.is_direct {
                self.flush(false)?;
            }
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Makes it durable.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush(false)?;
        self.file.sync_all()
    }

    fn flush(&mut self, is_direct: bool) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            let mut flags = rustix::fs::fcntl_getfl(&self.file)?;
            flags.set(rustix::fs::OFlags::DIRECT, is_direct);
            rustix::fs::fcntl_setfl(&self.file, flags)?;
        }
        let _ = is_direct;
        self.file.write_all_at(&self.buffer[self.start..], self.written)?;
        self.written += self.buffer.drain(self.start..).len() as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_its_bytes_wherever_its_parts_end() {
        for (len, part) in [(0, 1), (5, 2), (CHUNK_BYTES, 1 << 20), (2 * CHUNK_BYTES + 77, 999_983), (9 << 20, 9 << 20)]
        {
            let (named, bytes) =
                (tempfile::NamedTempFile::new().unwrap(), Vec::from_iter((0..len).map(|at| (at % 251) as u8)));
            let mut file = DirectFile::new(named.reopen().unwrap());
            bytes.chunks(part).for_each(|part| file.write(part).unwrap());
            file.finish().unwrap();
            assert!(std::fs::read(named.path()).unwrap() == bytes, "{len} bytes");
        }
    }
}
