//! Ballista's scheduler, embedded. It has no port: we call it on behalf of the workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use adsl_planner::error::{Context, Error, Result};
use ballista_core::JobId;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    ExecutorStoppedParams, JobStatus, TaskStatus, UpdateTaskStatusParams, job_status,
};
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata, ExecutorSpecification};
use ballista_core::utils::{default_config_producer, default_session_builder};
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::metrics::NoopMetricsCollector;
use ballista_scheduler::scheduler_server::{JobIdGenerator, SchedulerServer};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::sync::mpsc;
use tonic::{Request, Status};

use super::affinity::TeamAffinity;
use super::workers::Workers;
use crate::wire::{TaskExec, codec};

/// For deadlines that we keep ourselves.
const NEVER_SECONDS: u64 = u32::MAX as u64;

#[derive(Clone)]
pub(super) struct Scheduler {
    server: Arc<SchedulerServer<LogicalPlanNode, PhysicalPlanNode>>,
    executors: Arc<dyn ClusterState>,
    /// Has no functions or rules, as it is copied for every job.
    session: Arc<SessionContext>,
}

impl Scheduler {
    pub(super) async fn start(workers: Arc<Workers>) -> Result<Self> {
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PushStaged,
            task_distribution: TaskDistributionPolicy::Custom(Arc::new(TeamAffinity)),
            executor_timeout_seconds: NEVER_SECONDS,
            no_executors_grace_period_seconds: NEVER_SECONDS,
            finished_job_state_clean_up_interval_seconds: 1,
            // Tasks leave no files, and Ballista cannot dial the workers.
            finished_job_data_clean_up_interval_seconds: 0,
            override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("workers take no calls from Ballista".into()))),
            job_id_generator: Some(Arc::new(JobNumbers::default())),
            ..Default::default()
        };
        let cluster =
            BallistaCluster::new_memory("adsl", Arc::new(default_session_builder), Arc::new(default_config_producer));
        let executors = cluster.cluster_state();
        let metrics = Arc::new(NoopMetricsCollector::default());
        let mut server =
            SchedulerServer::new_with_task_launcher(String::new(), cluster, codec(), config.into(), metrics, workers);
        server.init().await.or_fault("cannot start the scheduler")?;
        let session = SessionContext::new_with_state(SessionStateBuilder::new().build());
        Ok(Self { server: Arc::new(server), executors, session: Arc::new(session) })
    }

    pub(super) async fn submit(&self, plan: TaskExec) -> Result<Submitted<'_>> {
        let (subscriber, statuses) = mpsc::channel(16);
        let id = self.server.submit_physical_plan("", self.session.clone(), Arc::new(plan), Some(subscriber)).await;
        Ok(Submitted { scheduler: self, id: id.or_fault("cannot submit a job")?, statuses })
    }

    pub(super) async fn add_executor(&self, id: &str, vcores: u32) -> Result<(), Status> {
        let metadata = ExecutorMetadata {
            id: id.to_owned(),
            host: "worker.invalid".to_owned(),
            port: 0,
            grpc_port: 0,
            specification: ExecutorSpecification { vcores },
            os_info: Default::default(),
        };
        let slots = ExecutorData { executor_id: id.to_owned(), total_vcores: vcores, available_vcores: vcores };
        self.executors.register_executor(metadata, slots).await.map_err(|error| Status::internal(error.to_string()))?;
        // Any report makes the scheduler offer the tasks that are waiting.
        self.report(id, Vec::new()).await
    }

    pub(super) async fn report(&self, executor: &str, task_status: Vec<TaskStatus>) -> Result<(), Status> {
        let report = UpdateTaskStatusParams { executor_id: executor.to_owned(), task_status };
        SchedulerGrpc::update_task_status(&*self.server, Request::new(report)).await.map(drop)
    }

    /// The scheduler gives the executor's tasks to others.
    pub(super) async fn remove_executor(&self, id: &str, reason: &str) -> Result<(), Status> {
        let notice = ExecutorStoppedParams { executor_id: id.to_owned(), reason: reason.to_owned() };
        self.server.executor_stopped(Request::new(notice)).await.map(drop)
    }
}

/// Ballista's own ids need a thread that wakes every millisecond.
#[derive(Default)]
struct JobNumbers(AtomicU64);

#[async_trait::async_trait]
impl JobIdGenerator for JobNumbers {
    async fn next_id(&self) -> String {
        self.0.fetch_add(1, Ordering::Relaxed).to_string()
    }
}

/// A job that the scheduler has taken.
pub(super) struct Submitted<'a> {
    scheduler: &'a Scheduler,
    id: JobId,
    statuses: mpsc::Receiver<JobStatus>,
}

impl Submitted<'_> {
    /// Resolves only if the scheduler gives the job up. Success shows sooner in the replies themselves.
    pub(super) async fn failure(&mut self) -> Error {
        while let Some(update) = self.statuses.recv().await {
            if let Some(job_status::Status::Failed(failure)) = update.status {
                return Error::Fault(failure.error);
            }
        }
        std::future::pending().await
    }

    pub(super) async fn cancel(self) {
        // This fails only if the scheduler has stopped, and the job with it.
        let _ = self.scheduler.server.cancel_job(self.id).await;
    }
}
