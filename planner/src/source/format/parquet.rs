//! Parquet files, read a row group at a time.
//!
//! DataFusion's own scan is not used because it expands dictionaries, and matches columns by their exact names.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice::from_ref;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::Type;

use super::{BATCH_ROWS, Found, Fragment, Rows, is_text};
use crate::error::{Context, Error, Result};
use crate::job::fold;
use crate::source::cells::{timestamp, zone_of};
use crate::source::files::File;

const DAMAGED: &str = "it cannot be read as Parquet";

struct RowGroups {
    file: Arc<File>,
    footer: ArrowReaderMetadata,
}

pub(super) async fn open(file: &File) -> Result<Fragment> {
    // The file ends with its footer, and then a tail that gives the footer's length.
    let end = file.size.saturating_sub(FOOTER_SIZE as u64);
    let tail = file.read(from_ref(&(end..file.size))).await?;
    let length =
        FooterTail::try_new(&tail[0][..].try_into().or_invalid(DAMAGED)?).or_invalid(DAMAGED)?.metadata_length();
    let encoded = file.read(from_ref(&(end.saturating_sub(length as u64)..end))).await?;
    let footer = decode(|| read_footer(&encoded[0]))?;
    let found = |(position, field): (usize, &FieldRef)| {
        let is_uuid = root(&footer, position).get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid);
        (fold(field.name()), if is_uuid { Found::Typed(DataType::Utf8) } else { Found::of_field(field) })
    };
    let columns = footer.schema().fields().iter().enumerate().map(found).collect();
    let rows = Box::new(RowGroups { file: Arc::new(file.clone()), footer });
    Ok(Fragment { name: file.name.clone(), columns, constants: Vec::new(), rows })
}

fn read_footer(encoded: &[u8]) -> parquet::errors::Result<ArrowReaderMetadata> {
    let mut metadata = ParquetMetaDataReader::decode_metadata(encoded)?;
    // Some writers leave the file's own count at zero, and the decoder would then give no row.
    let (about, rows) = (metadata.file_metadata(), metadata.row_groups().iter().map(|group| group.num_rows()).sum());
    if about.num_rows() < rows {
        let (pairs, schema) = (about.key_value_metadata().cloned(), about.schema_descr_ptr());
        let about = FileMetaData::new(about.version(), rows, None, pairs, schema, None);
        metadata = ParquetMetaData::new(about, metadata.row_groups().to_vec());
    } else if about.num_rows() > rows {
        return Err(ParquetError::General(format!("it states {} rows, and has {rows}", about.num_rows())));
    }
    let footer = ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?;

    let pairs = footer.metadata().file_metadata().key_value_metadata().map_or(&[][..], Vec::as_slice);
    let note = |key: &str| pairs.iter().find(|pair| pair.key == key)?.value.as_deref();
    let pandas = note("pandas").filter(|_| note(ARROW_SCHEMA_META_KEY).is_none());
    let (pandas, mut fields) =
        (pandas.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default(), fields_of(&footer));
    for (position, field) in fields.iter_mut().enumerate() {
        let stored = root(&footer, position);
        // In nanoseconds, Spark's timestamps would wrap outside the years 1677 to 2262.
        if field.data_type().is_temporal() && stored.get_physical_type() == PhysicalType::INT96 {
            field.set_data_type(timestamp(zone_of(field.data_type())));
        }
        if let DataType::Timestamp(unit, Some(_)) = field.data_type()
            && let Some(zone) = zone_of_pandas(&pandas, field.name())
        {
            field.set_data_type(DataType::Timestamp(*unit, Some(zone.into())));
        }
    }
    with_fields(&footer, fields)
}

/// fastparquet keeps a column's zone only in the note that it leaves for pandas.
fn zone_of_pandas<'a>(note: &'a serde_json::Value, column: &str) -> Option<&'a str> {
    let described = note["columns"].as_array()?.iter().find(|it| it["field_name"] == column)?;
    described["metadata"]["timezone"].as_str().filter(|zone| zone.parse::<Tz>().is_ok())
}

fn root(footer: &ArrowReaderMetadata, position: usize) -> &Type {
    &footer.parquet_schema().root_schema().get_fields()[position]
}

fn fields_of(footer: &ArrowReaderMetadata) -> Vec<Field> {
    footer.schema().fields().iter().map(|field| (**field).clone()).collect()
}

fn with_fields(footer: &ArrowReaderMetadata, fields: Vec<Field>) -> parquet::errors::Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}

impl Rows for RowGroups {
    fn chunks(&self) -> Vec<usize> {
        self.footer.metadata().row_groups().iter().map(|group| group.num_rows() as usize).collect()
    }

    /// Where a writer gave up on its dictionary, the reader would have to build one.
    fn repeats(&self, position: usize) -> bool {
        const BYTES_PER_CODE: i64 = 4;
        let schema = self.footer.parquet_schema();
        let leaves = (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == position);
        let groups = self.footer.metadata().row_groups();
        let bytes = leaves.flat_map(|leaf| groups.iter().map(move |group| group.column(leaf).uncompressed_size()));
        bytes.sum::<i64>() <= BYTES_PER_CODE * self.footer.metadata().file_metadata().num_rows()
    }

    fn read_ahead(&self, chunk: usize, positions: &[usize]) {
        let (schema, columns) = (self.footer.parquet_schema(), self.footer.metadata().row_group(chunk).columns());
        let wanted =
            columns.iter().enumerate().filter(|(leaf, _)| positions.contains(&schema.get_column_root_idx(*leaf)));
        self.file.read_ahead(wanted.filter_map(|(_, column)| {
            let start = u64::try_from(column.dictionary_page_offset().unwrap_or(column.data_page_offset())).ok()?;
            Some(start..start + u64::try_from(column.compressed_size()).ok()?)
        }));
    }

    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        // The decoder can lay text out in any way directly, which saves a cast.
        let mut fields = fields_of(&self.footer);
        for (position, wanted) in columns {
            if is_text(wanted) && is_text(fields[*position].data_type()) {
                fields[*position].set_data_type(wanted.clone());
            }
        }
        let footer = with_fields(&self.footer, fields).or_invalid(DAMAGED)?;
        let projection = ProjectionMask::roots(footer.parquet_schema(), columns.iter().map(|column| column.0));
        let decoder = ParquetPushDecoderBuilder::new_with_metadata(footer)
            .with_projection(projection)
            .with_row_groups(vec![chunk])
            .with_batch_size(BATCH_ROWS)
            .build()
            .or_invalid(DAMAGED)?;
        let left = self.footer.metadata().row_group(chunk).num_rows();
        let batches = stream::try_unfold((decoder, self.file.clone(), left), |(mut decoder, file, left)| async move {
            let batch = next_batch(&mut decoder, &file).await?;
            match (left - batch.as_ref().map_or(0, RecordBatch::num_rows) as i64, batch) {
                (0, None) => Ok(None),
                (left @ 0.., Some(batch)) => Ok(Some((batch, (decoder, file, left)))),
                _ => Err(Error::Invalid(format!("{DAMAGED}: a row group has more or fewer rows than it states"))),
            }
        });
        Ok(batches.boxed())
    }
}

/// The library panics on some damaged files, and those too are bad data.
fn decode<T>(step: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|_| Error::Invalid(DAMAGED.to_owned()))?.or_invalid(DAMAGED)
}

async fn next_batch(decoder: &mut ParquetPushDecoder, file: &File) -> Result<Option<RecordBatch>> {
    loop {
        match decode(|| decoder.try_decode())? {
            DecodeResult::NeedsData(ranges) => {
                let bytes = file.read(&ranges).await?;
                decoder.push_ranges(ranges, bytes).or_invalid(DAMAGED)?;
            }
            DecodeResult::Data(batch) => return Ok(Some(batch)),
            DecodeResult::Finished => return Ok(None),
        }
    }
}
