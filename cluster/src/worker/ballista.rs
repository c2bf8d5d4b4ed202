//! Runs the tasks that Ballista's scheduler defines, on Ballista's executor.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, MultiTaskDefinition, ShuffleWritePartition, SuccessfulTask, TaskStatus,
};
use ballista_core::serde::scheduler::from_proto::get_task_definition_vec;
use ballista_core::serde::scheduler::{TaskDefinition, TaskKey};
use ballista_executor::execution_engine::QueryStageExecutor;
use ballista_executor::executor::Executor;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

use super::client::CoordinatorClient;
use crate::wire::{TaskExec, codec};

pub(super) struct BallistaExecutor {
    executor: Executor,
    client: Arc<CoordinatorClient>,
    context: Arc<TaskContext>,
    codec: BallistaCodec,
}

impl BallistaExecutor {
    pub(super) fn new(client: Arc<CoordinatorClient>, threads: usize) -> Self {
        let context = Arc::new(TaskContext::default());
        let runtime = context.runtime_env();
        let (runtimes, configs) = (Arc::new(move |_: &_| Ok(runtime.clone())), Arc::new(SessionConfig::new));
        let executor = Executor::new_basic(ExecutorRegistration::default(), "", runtimes, configs, threads);
        Self { executor, client, context, codec: codec() }
    }

    pub(super) fn decode(&self, definition: MultiTaskDefinition) -> Result<Vec<TaskDefinition>, BallistaError> {
        get_task_definition_vec(
            definition,
            self.executor.runtime_producer.clone(),
            self.context.session_config().clone(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            self.codec.clone(),
        )
    }

    pub(super) async fn run(&self, executor_id: String, task: TaskDefinition) -> TaskStatus {
        let key = TaskKey { job_id: task.job_id.clone(), stage_id: task.stage_id, task_id: task.task_id };
        let stage = Arc::new(Stage { plan: task.plan, client: self.client.clone() });
        let status = match self.executor.execute_query_stage(key, stage, self.context.clone()).await {
            Ok(partitions) => Status::Successful(SuccessfulTask { executor_id, partitions, ..Default::default() }),
            Err(error) => Status::Failed(error.into()),
        };
        TaskStatus {
            job_id: task.job_id.into(),
            stage_id: task.stage_id as u32,
            stage_attempt_num: task.stage_attempt_num as u32,
            task_id: task.task_id as u32,
            launch_time: task.launch_time,
            status: Some(status),
            ..Default::default()
        }
    }
}

/// A task's share of a stage. The default engine would run a custom leaf whole in every task, and write shuffle
/// files that nothing reads.
struct Stage {
    client: Arc<CoordinatorClient>,
    plan: Arc<dyn ExecutionPlan>,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.plan.name())
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(
        &self,
        _task: usize,
        _context: Arc<TaskContext>,
    ) -> datafusion::error::Result<Vec<ShuffleWritePartition>> {
        let task = TaskExec::of_stage(&self.plan)?.task.clone();
        self.client.run(task).await.map(|()| Vec::new()).map_err(|error| DataFusionError::External(error.into()))
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}
