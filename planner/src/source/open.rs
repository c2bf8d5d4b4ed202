//! Opens a job's tables, and streams their columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, ident};
use futures::StreamExt;

use super::failure::{InTable, position};
use super::format::{self, BATCH_ROWS};
use super::plan::{PlannedTable, TablePlanner, TableSource};
use super::sql;
use super::stored::Stored;
use crate::error::{Context, Result};
use crate::job::{Job, fold};
use crate::memory::MemoryBudget;

/// The tables of a job, ready to read. Tables may be named in any letter case.
pub struct Sources {
    job: Job,
    threads: usize,
    context: SessionContext,
    tables: BTreeMap<String, PlannedTable>,
}

impl Sources {
    /// Reads the footers of Parquet files and the whole of any other source.
    pub async fn open(job: &Job, threads: usize, budget: &MemoryBudget) -> Result<Self> {
        let threads = threads.max(1);
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(budget.pool());
        let config = SessionConfig::new().with_target_partitions(threads).with_batch_size(BATCH_ROWS);
        let context = SessionContext::new_with_config_rt(config, runtime.build_arc().or_fault("cannot start SQL")?);
        crate::derivative::register(&context);

        let mut stored = BTreeMap::new();
        for (name, spec) in &job.tables {
            let fragments = match (&spec.batches, &spec.path, &spec.postgres, &spec.query) {
                (Some(batches), ..) => format::batches::open(batches),
                (_, Some(path), ..) => format::open_all(path, spec, threads).await,
                (.., Some(server), Some(query)) => {
                    format::postgres::open(server, query, &job.vars).await.map(|fragment| vec![fragment])
                }
                _ => continue,
            };
            stored.insert(name.clone(), Arc::new(Stored::new(name, spec, fragments.in_table(name)?)));
        }
        let tables = TablePlanner::build(job, &context, &stored).await?;
        Ok(Self { job: job.clone(), threads, context, tables })
    }

    /// The columns of a table's own source: the key of a `by` table, and none for a cross without values.
    ///
    /// # Panics
    /// If the job has no such table.
    pub fn schema(&self, table: &str) -> SchemaRef {
        self.tables[self.job.table(table).expect("the table is one of the job's").0].schema.clone()
    }

    /// Some columns of a table's own source, as streams to drain side by side. Rows come in no set order, and are not
    /// filled, crossed or made distinct. A dictionary may hold values that no row has.
    pub async fn read(&self, table: &str, columns: &[String]) -> Result<Vec<SendableRecordBatchStream>> {
        let (name, _) = self.job.table(table)?;
        let PlannedTable { source, schema, .. } = &self.tables[name];
        let fields = columns.iter().map(|column| Ok(schema.field(position(schema, column)?).clone()));
        let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>().in_table(name)?));
        match source {
            TableSource::Stored(stored) => {
                Ok((0..self.threads).map(|index| stored.stream(schema.clone(), index, self.threads)).collect())
            }
            TableSource::Planned(frame) => {
                // Numbered, because a projection cannot give one name twice.
                let numbered =
                    columns.iter().enumerate().map(|(number, column)| ident(column).alias(number.to_string()));
                let selected = frame.clone().select(numbered).in_table(name)?;
                let streams = sql::reproducible::execute(selected).await.in_table(name)?;
                Ok(streams.into_iter().map(|stream| renamed(stream, schema.clone())).collect())
            }
            TableSource::Nothing => Ok(Vec::new()),
        }
    }

    /// For a stored column that is text, the cell that kept it from being numbers or dates, and what to do about it.
    pub fn why_text(&self, table: &str, column: &str) -> Option<String> {
        match &self.tables[self.job.table(table).ok()?.0].source {
            TableSource::Stored(stored) => stored.why_text(column),
            _ => None,
        }
    }

    /// Whether the job's SQL computes the column `feature` from the column `target`, or from all the stored columns
    /// that `target` is computed from. Each is given as a table and a column.
    pub fn derived_from(&self, feature: (&str, &str), target: (&str, &str)) -> bool {
        let trace = |(table, column)| {
            let (name, _) = self.job.table(table).ok()?;
            sql::lineage::Lineage::of(name, &self.tables[name].rows, &fold(column))
        };
        trace(feature).zip(trace(target)).is_some_and(|(feature, target)| feature.derives_from(&target))
    }

    /// A context in which each table is registered under its name in lower case, crossed, filled and made distinct.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Plans a read-only query in [`Self::context`], by the rules of the job's own SQL: quoted names match in any
    /// letter case, and `$name` is a variable.
    pub async fn query(&self, text: &str) -> Result<DataFrame> {
        sql::Query::parse(text, &self.job)?.plan(&self.context).await
    }
}

fn renamed(stream: SendableRecordBatchStream, schema: SchemaRef) -> SendableRecordBatchStream {
    let names = schema.clone();
    let batches = stream.map(move |batch| {
        let (_, arrays, rows) = batch?.into_parts();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(names.clone(), arrays, &options)?)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}
