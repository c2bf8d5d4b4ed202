//! Keeps the rows of a source that can only be read from end to end, so that it is parsed once and scanned at will.

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::StreamExt;
use futures::stream::BoxStream;
use tempfile::SpooledTempFile;

use super::{Found, Part, Rows};
use crate::error::{Context, Result};
use crate::job::{TableSpec, fold};
use crate::source::BATCH_ROWS;
use crate::source::cells::Profile;

/// Beyond this many bytes a spool moves from memory to a temporary file.
const IN_MEMORY: usize = 16 << 20;
/// A chunk of cells ends early at this size, so that wide rows do not fill the memory.
const CHUNK_BYTES: usize = 64 << 20;
const WRITING: &str = "cannot write a temporary file";

/// Each column of each chunk is an Arrow stream of its own, so a scan reads only what it needs.
pub(super) struct Spool {
    bytes: Mutex<SpooledTempFile>,
    length: u64,
    chunks: Vec<Chunk>,
}

struct Chunk {
    rows: usize,
    columns: Vec<Range<u64>>,
}

impl Spool {
    pub fn new() -> Self {
        Self { bytes: Mutex::new(SpooledTempFile::new(IN_MEMORY)), length: 0, chunks: Vec::new() }
    }

    pub fn push(&mut self, rows: usize, arrays: &[ArrayRef]) -> Result<()> {
        let mut columns = Vec::new();
        for array in arrays {
            let batch = RecordBatch::try_from_iter([("", array.clone())]).or_fault(WRITING)?;
            let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).or_fault(WRITING)?;
            writer.write(&batch).or_fault(WRITING)?;
            let encoded = writer.into_inner().or_fault(WRITING)?;
            self.bytes.get_mut().unwrap_or_else(PoisonError::into_inner).write_all(&encoded).or_fault(WRITING)?;
            columns.push(self.length..self.length + encoded.len() as u64);
            self.length += encoded.len() as u64;
        }
        self.chunks.push(Chunk { rows, columns });
        Ok(())
    }

    fn array(&self, chunk: &Chunk, column: usize) -> Result<ArrayRef, arrow::error::ArrowError> {
        // A column of JSON Lines may first appear after this chunk.
        let Some(range) = chunk.columns.get(column) else { return Ok(new_null_array(&DataType::Null, chunk.rows)) };
        let mut encoded = vec![0; (range.end - range.start) as usize];
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.seek(SeekFrom::Start(range.start))?;
        bytes.read_exact(&mut encoded)?;
        drop(bytes);
        let batch = StreamReader::try_new(&encoded[..], None)?.next().expect("each stream was given one batch")?;
        Ok(batch.column(0).clone())
    }
}

impl Rows for Spool {
    fn chunks(&self) -> Vec<usize> {
        self.chunks.iter().map(|chunk| chunk.rows).collect()
    }

    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let chunk = &self.chunks[chunk];
        let arrays: Result<Vec<_>, _> = columns.iter().map(|(column, _)| self.array(chunk, *column)).collect();
        let batch = arrays.and_then(|arrays| {
            let fields: Vec<_> = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows));
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        });
        Ok(futures::stream::iter([batch.or_fault("cannot read a temporary file")]).boxed())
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
        let name = Some(fold(name)).filter(|name| !name.is_empty());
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
            if cell.is_empty() || self.spec.missing.iter().any(|marker| marker == cell.trim()) {
                builder.append_null();
            } else {
                profile.observe(cell, line, self.spec);
                builder.append_value(cell);
            }
            self.bytes += cell.len() + size_of::<i32>();
        }
        self.rows += 1;
        if self.rows == BATCH_ROWS || self.bytes > CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let arrays: Vec<ArrayRef> = self.columns.iter_mut().map(|(.., cells)| Arc::new(cells.finish()) as _).collect();
        self.bytes = 0;
        self.spool.push(std::mem::take(&mut self.rows), &arrays)
    }

    pub fn finish(mut self, name: String) -> Result<Part> {
        self.flush()?;
        let columns = self.columns.into_iter().map(|(name, profile, _)| (name, Found::Cells(Box::new(profile))));
        Ok(Part { name, columns: columns.collect(), constants: Vec::new(), rows: Box::new(self.spool) })
    }
}
