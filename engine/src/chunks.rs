//! Bytes that stay in the chunks in which they arrived. A coordinator only passes most of them on.

use std::ops::Range;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone, Default)]
pub struct Chunks(pub Vec<Bytes>);

impl From<Bytes> for Chunks {
    fn from(bytes: Bytes) -> Self {
        Self(vec![bytes])
    }
}

impl Chunks {
    /// As far as they reach.
    pub fn slice(&self, range: Range<u64>) -> Self {
        let mut first = 0;
        let within = |chunk: &Bytes| {
            let [start, end] = [range.start, range.end].map(|at| chunk.len().min(at.saturating_sub(first) as usize));
            first += chunk.len() as u64;
            (start < end).then(|| chunk.slice(start..end))
        };
        Self(self.0.iter().filter_map(within).collect())
    }

    /// Copies them only if they are several.
    pub fn join(self) -> Bytes {
        <[Bytes; 1]>::try_from(self.0).map_or_else(|chunks| chunks.concat().into(), |[only]| only)
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.iter().map(|chunk| chunk.len() as u64).sum()
    }
}

impl ChunkReader for Chunks {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.slice(start..self.len()).join().reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let bytes = self.slice(start..start + length as u64).join();
        (bytes.len() == length).then_some(bytes).ok_or_else(|| ParquetError::EOF("the file is cut short".to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_has_its_bytes_wherever_the_chunks_end() {
        let chunks = Chunks(["ab", "", "cde", "f"].map(Bytes::from).to_vec());
        for (start, end) in (0..=6).flat_map(|start| (start..=6).map(move |end| (start, end))) {
            assert_eq!(chunks.get_bytes(start as u64, end - start).unwrap(), "abcdef"[start..end]);
        }
        assert!(chunks.get_bytes(4, 3).is_err());
    }
}
