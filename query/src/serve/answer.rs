//! Answers each kind of question from one snapshot of the store.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::bounded::bound_functions;
use super::metadata;
use super::question::{Description, Question, Sql};
use crate::sql::{Failure, QueryPlanner, Snapshot, Snapshots, Statement, TableName};

pub(super) struct Answers {
    snapshots: Snapshots,
    planner: QueryPlanner,
    memory_per_query: usize,
}

// The futures are boxed for the reason given in `opaque`.
impl Answers {
    pub fn new(snapshots: Snapshots, memory_per_query: usize) -> Self {
        let session = QueryPlanner::session();
        bound_functions(&session, memory_per_query);
        Self { snapshots, planner: QueryPlanner::new(&session, None), memory_per_query }
    }

    pub fn tables(&self) -> BoxFuture<'_, Result<Vec<(TableName, Description)>, Failure>> {
        Box::pin(async move {
            let list = |snapshot: Arc<Snapshot>| async move {
                let mut tables = Vec::new();
                for name in snapshot.names().await? {
                    let description = snapshot.table(&name).await?.into();
                    tables.push((name, description));
                }
                Ok(tables)
            };
            self.snapshots.read(list).await
        })
    }

    /// The schemas of a statement's result and of its parameters.
    pub fn prepare<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<(SchemaRef, Schema), Failure>> {
        Box::pin(async move {
            let statement = &Statement::parse(sql)?;
            let prepared =
                self.snapshots.read(|snapshot| async move { self.planner.prepare(&snapshot, statement).await });
            prepared.await.map(|prepared| (prepared.provisional_schema(), prepared.parameter_schema()))
        })
    }

    pub fn describe<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Result<Description, Failure>> {
        Box::pin(async move {
            let schema = match question {
                Question::Table(name) => {
                    return self.snapshots.read(|snapshot| async move { Ok(snapshot.table(name).await?.into()) }).await;
                }
                Question::Sql(sql) => {
                    let (statement, values) = (&Statement::parse(&sql.text)?, sql.executions()?.swap_remove(0));
                    let prepare =
                        |snapshot: Arc<Snapshot>| async move { self.planner.prepare(&snapshot, statement).await };
                    self.snapshots.read(prepare).await?.schema(values)?
                }
                Question::Metadata(command) => metadata::answer(command.clone(), &[])?.schema(),
            };
            Ok(Description { schema, rows: None })
        })
    }

    pub fn answer<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Result<SendableRecordBatchStream, Failure>> {
        Box::pin(async move {
            match question {
                Question::Table(name) => {
                    let plan = self
                        .snapshots
                        .read(|snapshot| async move { snapshot.download(name, self.planner.state()).await })
                        .await?;
                    Ok(execute_stream(plan, self.limited_task()?)?)
                }
                Question::Sql(sql) => self.execute(sql).await,
                Question::Metadata(command) => {
                    let tables = if metadata::is_about_tables(command) { self.tables().await? } else { Vec::new() };
                    let batch = metadata::answer(command.clone(), &tables)?;
                    Ok(Box::pin(RecordBatchStreamAdapter::new(batch.schema(), stream::iter([Ok(batch)]))) as _)
                }
            }
        })
    }

    async fn execute(&self, sql: &Sql) -> Result<SendableRecordBatchStream, Failure> {
        let (statement, executions) = (&Statement::parse(&sql.text)?, &sql.executions()?);
        let plan = |snapshot: Arc<Snapshot>| async move {
            let prepared = self.planner.prepare(&snapshot, statement).await?;
            let mut plans = Vec::new();
            for values in executions {
                plans.push(prepared.plan(values.clone()).await?);
                // Gives the time limit its chance.
                tokio::task::coop::consume_budget().await;
            }
            Ok((prepared.schema(executions[0].clone())?, plans))
        };
        let ((schema, plans), task) = (self.snapshots.read(plan).await?, self.limited_task()?);
        let batches = stream::iter(plans).map(move |plan| execute_stream(plan, task.clone())).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    /// Each query has a memory pool of its own, and no disk to spill to.
    fn limited_task(&self) -> Result<Arc<TaskContext>, Failure> {
        let runtime = RuntimeEnvBuilder::from_runtime_env(self.planner.state().runtime_env())
            .with_memory_pool(Arc::new(GreedyMemoryPool::new(self.memory_per_query)))
            .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled));
        Ok(Arc::new(TaskContext::from(self.planner.state()).with_runtime(runtime.build_arc()?)))
    }
}
