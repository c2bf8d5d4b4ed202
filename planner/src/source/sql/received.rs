//! The rows that an exchange has brought to this process.

use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};

use crate::codec::{Cells, decode};
use crate::kept::Kept;

/// Its columns are named by their places.
pub(in crate::source) struct Received {
    pub(super) schema: SchemaRef,
    /// Each with the number of its rows.
    pub(super) blocks: OnceLock<Vec<(usize, Kept<Bytes>)>>,
}

impl Received {
    fn blocks(&self) -> &[(usize, Kept<Bytes>)] {
        self.blocks.get().expect("an exchange runs before the stage that reads it")
    }

    pub fn row_count(&self) -> usize {
        self.blocks().iter().map(|(rows, _)| rows).sum()
    }

    /// One of `count` streams that between them give all rows, with the columns of `schema`.
    pub fn stream(self: &Arc<Self>, schema: SchemaRef, (index, count): (usize, usize)) -> SendableRecordBatchStream {
        let (received, wanted) = (self.clone(), schema.clone());
        let read = move |block: usize| {
            let (rows, columns) = &received.blocks()[block];
            let columns = columns.get().and_then(|bytes| decode::<Vec<Cells>>(&bytes));
            let columns = columns.map_err(|error| DataFusionError::External(error.into()))?;
            let places = wanted.fields().iter().map(|field| received.schema.index_of(field.name()));
            let columns = places.map(|place| place.map(|place| columns[place].0.clone())).collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(*rows));
            Ok::<_, DataFusionError>(RecordBatch::try_new_with_options(wanted.clone(), columns, &options)?)
        };
        let blocks = stream::iter((index..self.blocks().len()).step_by(count));
        Box::pin(RecordBatchStreamAdapter::new(schema, blocks.map(read)))
    }
}
