//! A temporary file for cells that do not fit in memory. It has no name, so it goes with the process.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use super::cells::Cells;
use super::numbers::Numbers;
use crate::error::{Context, Result};

pub(super) struct Scratch {
    file: File,
    end: AtomicU64,
}

/// Where some cells lie in the file.
pub(super) struct Parked {
    pub len: usize,
    /// Empty, but of their type.
    like: Numbers,
    numbers: u64,
    nulls: Option<u64>,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self { file: explained(tempfile::tempfile())?, end: AtomicU64::new(0) })
    }

    pub fn park(&self, cells: &Cells) -> Result<Parked> {
        let nulls = cells.nulls.as_ref().map(|nulls| self.append(bytemuck::cast_slice(nulls))).transpose()?;
        Ok(Parked {
            len: cells.len(),
            like: cells.numbers.like(0),
            numbers: self.append(cells.numbers.bytes())?,
            nulls,
        })
    }

    pub fn fetch(&self, parked: &Parked, rows: Range<usize>) -> Result<Cells> {
        let mut numbers = parked.like.like(rows.len());
        let first = parked.numbers + (rows.start * numbers.width()) as u64;
        explained(self.file.read_exact_at(numbers.bytes_mut(), first))?;
        let nulls = parked.nulls.map(|nulls| {
            let mut bytes = vec![0; rows.len()];
            explained(self.file.read_exact_at(&mut bytes, nulls + rows.start as u64))?;
            Ok(bytes.into_iter().map(|byte| byte != 0).collect())
        });
        Ok(Cells { numbers, nulls: nulls.transpose()? })
    }

    fn append(&self, bytes: &[u8]) -> Result<u64> {
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        explained(self.file.write_all_at(bytes, start)).map(|()| start)
    }
}

fn explained<T>(outcome: io::Result<T>) -> Result<T> {
    outcome.or_else(|error| {
        let folder = std::env::temp_dir();
        let doing =
            format!("cannot keep a table in {} (free some space, set TMPDIR, or raise --memory)", folder.display());
        Err(error).or_fault(doing)
    })
}
