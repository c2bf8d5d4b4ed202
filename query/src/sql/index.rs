//! Keeps a table in memory, to answer look-ups by key without a scan.
//!
//! The first look-up in a table loads it into memory, and the first by a column sorts the row numbers by that column.
//! After that a look-up is a binary search, whichever key columns it names and however the file is ordered.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use adsl_runs::store::HeldFile;
use arrow::array::{Array, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use tokio::sync::OnceCell;

/// A larger answer is left to a scan, which streams.
const MOST_ROWS: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct Index {
    schema: SchemaRef,
    /// What the table and its orders will take, if they fit 32-bit row numbers and offsets.
    bytes: Option<usize>,
    cache: Arc<dyn MemoryPool>,
    /// Holds `None` if the cache had no room.
    resident: OnceCell<Option<Arc<Resident>>>,
    was_downloaded: AtomicBool,
}

impl Index {
    pub fn new(schema: SchemaRef, footer: &ParquetMetaData, cache: Arc<dyn MemoryPool>) -> Self {
        let rows = footer.file_metadata().num_rows() as usize;
        let row_bytes = schema.fields().iter().map(|field| {
            field.data_type().primitive_width().unwrap_or(size_of::<u128>()) + size_of::<u32>() * is_key(field) as usize
        });
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        let text = chunks.filter_map(ColumnChunkMetaData::unencoded_byte_array_data_bytes).sum::<i64>() as usize;
        let bytes = (rows.max(text) <= i32::MAX as usize).then(|| rows * row_bytes.sum::<usize>() + text);
        Self { schema, bytes, cache, resident: OnceCell::new(), was_downloaded: AtomicBool::new(false) }
    }

    /// Every row that passes the filters, and perhaps more, in the file's order. `None` if a scan must find them.
    pub fn look_up<'a>(
        &'a self,
        session: &'a dyn Session,
        filters: &'a [Expr],
        file: HeldFile,
    ) -> BoxFuture<'a, Result<Option<RecordBatch>>> {
        Box::pin(async move {
            let Some(filter) = conjunction(filters.iter().cloned()) else { return Ok(None) };
            let filter = session.create_physical_expr(filter, &DFSchema::try_from(self.schema.clone())?)?;
            let mut wanted = LiteralGuarantee::analyze(&filter);
            wanted.retain(|keys| {
                keys.guarantee == Guarantee::In && self.schema.field_with_name(&keys.column.name).is_ok_and(is_key)
            });
            if wanted.is_empty() {
                return Ok(None);
            }
            let Some(resident) = self.resident.get_or_try_init(|| self.load(file)).await?.clone() else {
                return Ok(None);
            };
            let found = tokio::task::spawn_blocking(move || resident.look_up(&wanted)).await;
            found.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
        })
    }

    /// Every row, or `None` if they are to be streamed from the file. One download alone is not worth the memory.
    pub async fn download(&self, file: HeldFile) -> Result<Option<RecordBatch>> {
        if !self.was_downloaded.swap(true, Ordering::Relaxed) && !self.resident.initialized() {
            return Ok(None);
        }
        Ok(self.resident.get_or_try_init(|| self.load(file)).await?.as_ref().map(|resident| resident.rows.clone()))
    }

    async fn load(&self, file: HeldFile) -> Result<Option<Arc<Resident>>> {
        let reservation = MemoryConsumer::new("index").register(&self.cache);
        if self.bytes.is_none_or(|bytes| reservation.try_grow(bytes).is_err()) {
            return Ok(None);
        }
        let groups = ParquetRecordBatchStreamBuilder::new(file).await?.with_batch_size(usize::MAX).build()?;
        let rows = concat_batches(&self.schema, &groups.try_collect::<Vec<_>>().await?)?;
        let orders = vec![OnceLock::new(); rows.num_columns()];
        Ok(Some(Arc::new(Resident { rows, orders, _reservation: reservation })))
    }
}

/// Parameters and outputs are floating-point, and keys never are.
fn is_key(field: &Field) -> bool {
    !field.data_type().is_floating() && !field.data_type().is_nested()
}

#[derive(Debug)]
struct Resident {
    rows: RecordBatch,
    /// For each column, the row numbers in the order of its values; `None` if its type has no order.
    orders: Vec<OnceLock<Option<UInt32Array>>>,
    _reservation: MemoryReservation,
}

impl Resident {
    /// Goes by whichever column leaves the fewest rows.
    fn look_up(&self, wanted: &[LiteralGuarantee]) -> Result<Option<RecordBatch>> {
        let count = |runs: &Vec<&[u32]>| runs.iter().map(|run| run.len()).sum::<usize>();
        let candidates = wanted.iter().filter_map(|keys| self.rows_with(keys));
        let Some(runs) = candidates.min_by_key(count).filter(|runs| count(runs) <= MOST_ROWS) else { return Ok(None) };
        let mut rows = runs.concat();
        rows.sort_unstable();
        Ok(Some(take_record_batch(&self.rows, &UInt32Array::from(rows))?))
    }

    /// The rows that have each of the `keys`. `None` if they cannot be compared with their column.
    fn rows_with(&self, keys: &LiteralGuarantee) -> Option<Vec<&[u32]>> {
        let column = self.rows.schema_ref().index_of(&keys.column.name).ok()?;
        let values = self.rows.column(column);
        let order = self.orders[column].get_or_init(|| sort_to_indices(values, None, None).ok()).as_ref()?.values();
        keys.literals.iter().map(|key| Some(&order[equal_range(values, order, key)?])).collect()
    }
}

fn equal_range(values: &dyn Array, order: &[u32], key: &ScalarValue) -> Option<Range<usize>> {
    let compare = make_comparator(values, &key.to_array().ok()?, SortOptions::default()).ok()?;
    let start = order.partition_point(|&row| compare(row as usize, 0).is_lt());
    Some(start..order.partition_point(|&row| compare(row as usize, 0).is_le()))
}
