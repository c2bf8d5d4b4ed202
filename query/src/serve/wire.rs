//! Results and failures as they go to a client.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::IpcWriteOptions;
use arrow::record_batch::RecordBatchOptions;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tonic::{Code, Status};

use crate::sql::Failure;

/// Well under the 4 MiB that gRPC clients accept by default.
const MESSAGE_BYTES: usize = 2 << 20;
/// A status travels in a header, percent-encoded, and clients cap all headers at 8 KiB.
const STATUS_BYTES: usize = 2000;

/// A result's schema, in types that every client reads.
pub(super) fn schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::clone(field).with_data_type(plain(field.data_type())));
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()))
}

fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

pub(super) fn schema_message(of: &Schema) -> Result<Bytes, Failure> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(&schema(of), &IpcWriteOptions::default()))?.0)
}

pub(super) fn messages(batches: SendableRecordBatchStream) -> impl Stream<Item = Result<FlightData, Status>> {
    let schema = schema(&batches.schema());
    // The encoder's own splitting goes by the size of a batch's buffers, and would shred a slice of a large one.
    let encoder = FlightDataEncoderBuilder::new().with_schema(schema.clone()).with_max_flight_data_size(usize::MAX);
    let pieces = batches
        .map(move |batch| Ok::<_, Failure>(stream::iter(split(&batch?, &schema)?).map(Ok)))
        .map_err(|failure| FlightError::from(Status::from(failure)))
        .try_flatten();
    encoder.build(pieces).err_into()
}

fn split(batch: &RecordBatch, schema: &SchemaRef) -> Result<Vec<RecordBatch>, ArrowError> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let (rows, columns) = (batch.num_rows(), columns.collect::<Result<Vec<_>, _>>()?);
    let bytes = columns.iter().map(|column| column.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
    let step = (rows / bytes.div_ceil(MESSAGE_BYTES).max(1)).max(1);
    Ok((0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start))).collect())
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let code = match failure {
            Failure::Invalid(_) => Code::InvalidArgument,
            Failure::NoSuchTable(_) => Code::NotFound,
            Failure::ReadOnly => Code::PermissionDenied,
            Failure::Unsupported(_) => Code::Unimplemented,
            Failure::OutOfMemory(_) => Code::ResourceExhausted,
            Failure::Fault(_) => Code::Internal,
        };
        let mut message = failure.to_string();
        if message.len() > STATUS_BYTES {
            message.replace_range(message.floor_char_boundary(STATUS_BYTES).., "…");
        }
        Self::new(code, message)
    }
}
