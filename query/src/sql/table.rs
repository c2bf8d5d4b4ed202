//! A stored table as DataFusion scans it: one file of the published run, or one from every kept run.

use std::collections::HashMap;
use std::sync::Arc;

use adsl_planner::error::{Context, Error, Result};
use adsl_runs::store::{CONCURRENT_READS, HeldFile, TableFile};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::ParquetMetaData;
use tokio::sync::OnceCell;

use super::Failure;
use super::index::Index;

#[derive(Debug)]
pub(super) struct StoredTable {
    schema: TableSchema,
    parts: Vec<Part>,
    /// Only a table of the published run lives long enough to repay one.
    index: Option<Index>,
}

impl StoredTable {
    pub async fn published(file: TableFile, cache: Arc<dyn MemoryPool>) -> Result<Self> {
        let part = Part::open(file).await?;
        let index = Index::new(part.schema.clone(), &part.footer, cache);
        Ok(Self { schema: part.schema.clone().into(), parts: vec![part], index: Some(index) })
    }

    /// The files are in order of age.
    pub async fn history(files: Vec<TableFile>) -> Result<Self> {
        let parts: Vec<Part> = stream::iter(files).map(Part::open).buffered(CONCURRENT_READS).try_collect().await?;
        let columns = union(parts.iter().rev().map(|part| &*part.schema));
        let run = Arc::new(Field::new("run", DataType::Utf8, false));
        let schema = TableSchema::builder(Arc::new(columns)).with_table_partition_cols(vec![run]).build();
        Ok(Self { schema, parts, index: None })
    }

    /// All rows for a download, if they are in memory or have earned a place there.
    pub async fn cached_rows(&self) -> Result<Option<RecordBatch>, Failure> {
        let (Some(index), [part]) = (&self.index, &self.parts[..]) else { return Ok(None) };
        Ok(index.download(part.hold().await?).await?)
    }

    async fn hold_files(&self) -> Result<HeldFiles> {
        let holds: Vec<_> = self.parts.iter().map(Part::hold).collect();
        let held: Vec<HeldFile> = stream::iter(holds).buffered(CONCURRENT_READS).try_collect().await?;
        Ok(HeldFiles(self.parts.iter().map(|part| part.file.object.location.clone()).zip(held).collect()))
    }

    fn row_count(&self) -> Statistics {
        let rows = self.parts.iter().map(|part| part.footer.file_metadata().num_rows() as usize);
        Statistics::new_unknown(self.schema.table_schema()).with_num_rows(Precision::Exact(rows.sum()))
    }
}

#[async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.row_count())
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let external = |error: Error| DataFusionError::External(error.into());
        if let (Some(index), [part]) = (&self.index, &self.parts[..])
            && let Some(rows) = index.look_up(session, filters, part.hold().await.map_err(external)?).await?
        {
            return Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], self.schema(), projection.cloned())?);
        }
        let files = self.parts.iter().map(|part| {
            let run = self.schema.table_partition_cols().iter().map(|_| ScalarValue::from(part.file.run.as_str()));
            PartitionedFile::new_from_meta(part.file.object.clone()).with_partition_values(run.collect())
        });
        let source = ParquetSource::new(self.schema.clone())
            .with_parquet_file_reader_factory(Arc::new(self.hold_files().await.map_err(external)?));
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file_group(files.collect())
            .with_statistics(self.row_count())
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}

#[derive(Debug)]
struct Part {
    file: TableFile,
    footer: Arc<ParquetMetaData>,
    schema: SchemaRef,
    held: OnceCell<HeldFile>,
}

impl Part {
    async fn open(file: TableFile) -> Result<Self> {
        let footer = file.footer().await?;
        let about = footer.file_metadata();
        let schema = parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata());
        let schema = Arc::new(schema.or_fault(file.cannot_read())?);
        Ok(Self { file, footer, schema, held: OnceCell::new() })
    }

    async fn hold(&self) -> Result<HeldFile> {
        self.held.get_or_try_init(|| self.file.hold(self.footer.clone())).await.cloned()
    }
}

/// Has a scan read the files that its plan holds, and never go back to the store.
#[derive(Debug)]
struct HeldFiles(HashMap<Path, HeldFile>);

impl ParquetFileReaderFactory for HeldFiles {
    fn create_reader(
        &self,
        _partition: usize,
        file: PartitionedFile,
        _footer_size: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>, DataFusionError> {
        let held = self.0.get(file.path()).ok_or_else(|| internal_datafusion_err!("{} is not held", file.path()))?;
        Ok(Box::new(held.clone()))
    }
}

/// Every column of any of the schemas, in a type that holds all its values. Models and key types change over time.
fn union<'a>(schemas: impl Iterator<Item = &'a Schema>) -> Schema {
    let mut columns: Vec<Field> = Vec::new();
    for field in schemas.flat_map(|schema| schema.fields().iter()) {
        match columns.iter_mut().find(|column| column.name() == field.name()) {
            None => columns.push(Field::new(field.name(), field.data_type().clone(), true)),
            Some(column) => column.set_data_type(match (column.data_type(), field.data_type()) {
                (a, b) if a == b => a.clone(),
                (a, b) if a.is_floating() && b.is_floating() => DataType::Float64,
                (a, b) if a.is_signed_integer() && b.is_signed_integer() => DataType::Int64,
                _ => DataType::Utf8,
            }),
        }
    }
    Schema::new(columns)
}
