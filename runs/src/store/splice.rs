//! Joins Parquet files into one. Their pages are neither decoded nor copied, and only the footer is written anew.

use std::io::{self, Write};

use adsl_engine::chunks::Chunks;
use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataBuilder, ParquetMetaDataReader,
    ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;

pub(super) const MAGIC: &[u8] = b"PAR1";

/// A file that has been written from [`MAGIC`] up to the end of some row groups.
pub(super) struct Splice {
    about: FileMetaData,
    len: u64,
    groups: Vec<RowGroupMetaData>,
    column_indexes: Vec<Vec<ColumnIndexMetaData>>,
    offset_indexes: Vec<Vec<OffsetIndexMetaData>>,
}

impl Splice {
    /// With the schema of `like`.
    pub fn new(like: &Chunks) -> Result<Self> {
        let (groups, column_indexes, offset_indexes) = Default::default();
        let about = footer_of(like)?.file_metadata().clone();
        Ok(Self { about, len: MAGIC.len() as u64, groups, column_indexes, offset_indexes })
    }

    /// Adds some rows, whose columns are those of `files` side by side. Returns what must be written next.
    pub fn append(&mut self, files: &[Chunks]) -> Result<Vec<Bytes>> {
        let (footers, mut pages) = (files.iter().map(footer_of).collect::<Result<Vec<_>>>()?, Vec::new());
        for (number, first) in footers[0].row_groups().iter().enumerate() {
            let (start, mut columns) = (self.len as i64, Vec::new());
            let (mut column_indexes, mut offset_indexes) = (Vec::new(), Vec::new());
            for (file, footer) in files.iter().zip(&footers) {
                let offsets = footer.offset_index().ok_or_else(|| ParquetError::General("no page index".to_owned()))?;
                for (place, column) in footer.row_group(number).columns().iter().enumerate() {
                    let (from, len) = column.byte_range();
                    let (shift, mut offsets) = (self.len as i64 - from as i64, offsets[number][place].clone());
                    offsets.page_locations.iter_mut().for_each(|page| page.offset += shift);
                    let moved = (column.clone().into_builder())
                        .set_data_page_offset(column.data_page_offset() + shift)
                        .set_dictionary_page_offset(column.dictionary_page_offset().map(|offset| offset + shift));
                    columns.push(moved.build()?);
                    offset_indexes.push(offsets);
                    column_indexes.push(
                        footer.column_index().map_or(ColumnIndexMetaData::NONE, |all| all[number][place].clone()),
                    );
                    pages.extend(file.slice(from..from + len).0);
                    self.len += len;
                }
            }
            let group = RowGroupMetaData::builder(self.about.schema_descr_ptr())
                .set_num_rows(first.num_rows())
                .set_file_offset(start)
                .set_total_byte_size(columns.iter().map(|column| column.uncompressed_size()).sum())
                .set_column_metadata(columns);
            self.groups.push(group.build()?);
            self.column_indexes.push(column_indexes);
            self.offset_indexes.push(offset_indexes);
        }
        Ok(pages)
    }

    /// What ends the file.
    pub fn finish(self) -> Result<Bytes> {
        let metadata = ParquetMetaDataBuilder::new(self.about)
            .set_row_groups(self.groups)
            .set_column_index(Some(self.column_indexes))
            .set_offset_index(Some(self.offset_indexes));
        // The page indexes' offsets are counted by the writer, which can start only at zero.
        let (mut tail, unread) = (Vec::new(), vec![0; 1 << 16]);
        let mut writer = TrackedWrite::new(Tail { skip: self.len, kept: &mut tail });
        for before in (0..self.len).step_by(unread.len()) {
            writer.write_all(&unread[..(self.len - before).min(unread.len() as u64) as usize])?;
        }
        ParquetMetaDataWriter::new_with_tracked(writer, &metadata.build()).finish()?;
        Ok(tail.into())
    }
}

fn footer_of(file: &Chunks) -> Result<ParquetMetaData> {
    ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional).parse_and_finish(file)
}

/// Keeps what is written after the first so many bytes.
struct Tail<'a> {
    skip: u64,
    kept: &'a mut Vec<u8>,
}

impl Write for Tail<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = self.skip.min(bytes.len() as u64);
        self.skip -= skipped;
        self.kept.extend_from_slice(&bytes[skipped as usize..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use adsl_engine::parquet_file::encode;
    use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
    use arrow::compute::concat_batches;
    use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

    use super::*;

    #[test]
    fn rows_and_columns_that_were_encoded_apart_read_as_one_file_by_its_page_index() {
        let rows = 0..90_000_i32;
        let all = RecordBatch::try_from_iter([
            (
                "shop",
                Arc::new(StringArray::from_iter_values(rows.clone().map(|row| (row / 7).to_string()))) as ArrayRef,
            ),
            ("day", Arc::new(Int64Array::from_iter_values(rows.clone().map(i64::from)))),
            ("mean", Arc::new(Float64Array::from_iter_values(rows.map(f64::from)))),
        ])
        .unwrap();
        let file = |batch: RecordBatch| {
            Chunks(encode([Ok(batch)].into_iter()).unwrap().chunks(777).map(Bytes::copy_from_slice).collect())
        };
        let (head, rest) = (all.slice(0, 1000), all.slice(1000, 89_000));
        let (mut splice, mut parts) = (Splice::new(&file(all.slice(0, 0))).unwrap(), vec![Bytes::from(MAGIC)]);
        parts.extend(splice.append(&[file(head)]).unwrap());
        parts.extend(splice.append(&[&[0, 1][..], &[2]].map(|columns| file(rest.project(columns).unwrap()))).unwrap());
        parts.push(splice.finish().unwrap());

        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
        let reader =
            ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(parts.concat()), options).unwrap();
        assert_eq!(reader.metadata().file_metadata().num_rows(), 90_000);
        assert!(reader.metadata().column_index().unwrap()[1][1].num_pages() > 1);
        let batches = reader.with_offset(70_000).build().unwrap().collect::<Result<Vec<_>, _>>().unwrap();
        assert_eq!(concat_batches(all.schema_ref(), &batches).unwrap(), all.slice(70_000, 20_000));
    }
}
