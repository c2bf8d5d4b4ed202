//! Keeps the rows of a source that can only be read from end to end, so that it is parsed once and read at will.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, StringBuilder, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use futures::StreamExt;
use futures::stream::BoxStream;

use super::{BATCH_ROWS, Found, Fragment, Rows, is_text};
use crate::codec::{decode_array, encode_array};
use crate::error::{Context, Result};
use crate::job::{TableSpec, fold};
use crate::source::cells::{Profile, mark, parse_number};
use crate::spill::SpillFile;

/// Beyond this many bytes a spool moves to a spill file, whole, as a table may have any number of spools.
const IN_MEMORY: usize = 16 << 20;
/// A chunk of cells ends early at this size, so that wide rows do not fill the memory.
const CHUNK_BYTES: usize = 64 << 20;

/// Each column of each chunk is an Arrow stream of its own, so that only the wanted ones are read.
pub(super) struct Spool {
    chunks: Vec<Chunk>,
    bytes: usize,
    file: SpillFile,
    /// Whether its cells may have a [`mark`].
    has_marks: bool,
}

struct Chunk {
    rows: usize,
    columns: Vec<Encoded>,
}

enum Encoded {
    InMemory(Vec<u8>),
    Spilled(Range<u64>),
}

impl Spool {
    pub fn new() -> Self {
        Self { chunks: Vec::new(), bytes: 0, file: SpillFile::new("its rows"), has_marks: false }
    }

    pub fn push(&mut self, rows: usize, arrays: &[ArrayRef]) -> Result<()> {
        let encoded =
            arrays.iter().map(encode_array).collect::<Result<Vec<_>, _>>().or_fault("cannot encode a column")?;
        let spilled_chunks = if self.bytes > IN_MEMORY { self.chunks.len() } else { 0 };
        self.bytes += encoded.iter().map(Vec::len).sum::<usize>();
        self.chunks.push(Chunk { rows, columns: encoded.into_iter().map(Encoded::InMemory).collect() });
        if self.bytes > IN_MEMORY {
            for column in self.chunks[spilled_chunks..].iter_mut().flat_map(|chunk| &mut chunk.columns) {
                if let Encoded::InMemory(encoded) = column {
                    *column = Encoded::Spilled(self.file.append(&[encoded])?);
                }
            }
        }
        Ok(())
    }

    fn array(&self, chunk: &Chunk, column: usize) -> Result<ArrayRef> {
        let array = match chunk.columns.get(column) {
            Some(Encoded::InMemory(encoded)) => decode_array(encoded),
            Some(Encoded::Spilled(extent)) => decode_array(&self.file.read(extent.clone())?),
            // A column of JSON Lines may first appear after this chunk.
            None => Ok(new_null_array(&DataType::Null, chunk.rows)),
        };
        array.or_fault("cannot decode a column")
    }
}

impl Rows for Spool {
    fn chunks(&self) -> Vec<usize> {
        self.chunks.iter().map(|chunk| chunk.rows).collect()
    }

    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let chunk = &self.chunks[chunk];
        let array = |(column, wanted): &(usize, DataType)| {
            let array = self.array(chunk, *column)?;
            Ok(match array.as_string_opt::<i32>().filter(|_| self.has_marks && is_text(wanted)) {
                Some(cells) => Arc::new(StringArray::from_iter(cells.iter().map(|cell| cell.map(mark::text)))),
                None => array,
            })
        };
        let arrays = columns.iter().map(array).collect::<Result<Vec<_>>>()?;
        let fields: Vec<_> = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options);
        Ok(futures::stream::iter([batch.or_fault("cannot assemble its rows")]).boxed())
    }
}

/// Spools rows of text, and learns on the way what each column spells.
pub(super) struct CellWriter<'a> {
    spec: &'a TableSpec,
    /// Whether to drop the spaces around each cell.
    pub trim: bool,
    columns: Vec<(String, Profile, StringBuilder)>,
    spool: Spool,
    rows: usize,
    bytes: usize,
}

impl<'a> CellWriter<'a> {
    pub fn new(spec: &'a TableSpec) -> Self {
        Self { spec, trim: spec.trim.unwrap_or(false), columns: Vec::new(), spool: Spool::new(), rows: 0, bytes: 0 }
    }

    /// Adds a column, empty in the rows so far. One with no name is named for its position.
    pub fn add_column(&mut self, name: &str, profile: Profile) {
        let name = Some(fold(mark::text(name))).filter(|name| !name.is_empty());
        let mut cells = StringBuilder::with_capacity(0, 0);
        cells.append_nulls(self.rows);
        self.columns.push((name.unwrap_or_else(|| format!("column_{}", self.columns.len() + 1)), profile, cells));
    }

    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.columns.iter().map(|(_, profile, _)| profile)
    }

    pub fn push_row<'c>(&mut self, line: u64, cells: impl IntoIterator<Item = &'c str>) -> Result<()> {
        let mut cells = cells.into_iter();
        for (_, profile, builder) in &mut self.columns {
            let cell = cells.next().unwrap_or_default();
            let cell = if self.trim { cell.trim() } else { cell };
            if cell.is_empty() || self.spec.missing.iter().any(|marker| marker == mark::text(cell).trim()) {
                builder.append_null();
            } else {
                profile.observe(cell, line, self.spec);
                builder.append_value(cell);
                self.spool.has_marks |= mark::as_number(cell).is_some();
            }
            self.bytes += cell.len() + size_of::<i32>();
        }
        self.rows += 1;
        if self.rows == BATCH_ROWS || self.bytes > CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Whether, in any column, the last row has the sum of the two or more above it.
    pub fn ends_with_sums(&mut self) -> Result<bool> {
        self.flush()?;
        for (column, (_, profile, _)) in self.columns.iter().enumerate() {
            let Some(mark) = profile.decimal_marks().next() else { continue };
            let (mut total, mut last, mut count) = (0.0, None, 0);
            for chunk in &self.spool.chunks {
                for cell in self.spool.array(chunk, column)?.as_string::<i32>() {
                    last = cell.and_then(|cell| parse_number(cell.trim(), mark));
                    (total, count) =
                        (total + last.unwrap_or(0.0), count + usize::from(last.is_some_and(|it| it != 0.0)));
                }
            }
            // Each cell may have been rounded.
            if last.is_some_and(|last| count > 2 && (total - 2.0 * last).abs() <= 1e-3 * last.abs()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn flush(&mut self) -> Result<()> {
        let arrays: Vec<ArrayRef> = self.columns.iter_mut().map(|(.., cells)| Arc::new(cells.finish()) as _).collect();
        self.bytes = 0;
        self.spool.push(std::mem::take(&mut self.rows), &arrays)
    }

    pub fn finish(mut self, name: String) -> Result<Fragment> {
        self.flush()?;
        let columns = self.columns.into_iter().map(|(name, profile, _)| (name, Found::Cells(Box::new(profile))));
        Ok(Fragment { name, columns: columns.collect(), constants: Vec::new(), rows: Box::new(self.spool) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn a_large_spool_keeps_nothing_in_memory_and_reads_back() {
        const ROWS: i64 = 1 << 19;
        let column = |chunk: i64| Arc::new(Int64Array::from_iter_values(chunk..chunk + ROWS)) as ArrayRef;
        let mut spool = Spool::new();
        (0..6).for_each(|chunk| spool.push(ROWS as usize, &[column(chunk)]).unwrap());
        for (number, chunk) in (0..).zip(&spool.chunks) {
            assert!(matches!(chunk.columns[..], [Encoded::Spilled(_)]));
            assert!(*spool.array(chunk, 0).unwrap() == *column(number));
        }
    }
}
