//! Gives each member of a team its own partition of a job. No other worker has its tables, and so none can stand in.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::serde::protobuf::AvailableVcores;
use ballista_core::serde::scheduler::TaskKey;
use ballista_scheduler::cluster::{BoundTask, DistributionPolicy};
use ballista_scheduler::state::execution_graph::{TaskDescription, create_task_info};
use ballista_scheduler::state::execution_stage::RunningStage;
use ballista_scheduler::state::task_manager::JobInfoCache;

use crate::wire::TaskExec;

#[derive(Debug)]
pub(super) struct TeamAffinity;

#[async_trait::async_trait]
impl DistributionPolicy for TeamAffinity {
    async fn bind_tasks(
        &self,
        budgets: Vec<&mut AvailableVcores>,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> datafusion::error::Result<Vec<BoundTask>> {
        let mut bound = Vec::new();
        for (job, info) in jobs.iter() {
            let mut graph = info.execution_graph.write().await;
            let session = graph.session_id().to_owned();
            let Some(stage) = graph.fetch_running_stage(&[]) else { continue };
            let members = TaskExec::of_stage(&stage.plan)?.task.team.members.clone();
            // A job whose team has lost a member is about to be cancelled.
            if members.iter().all(|member| budgets.iter().any(|budget| budget.executor_id == member.id)) {
                let ranks = stage.pending.next_slice(usize::MAX);
                bound.extend(ranks.into_iter().map(|rank| bind(stage, job, &session, members[rank].id.clone(), rank)));
            }
        }
        Ok(bound)
    }

    fn name(&self) -> &str {
        "team affinity"
    }
}

/// Records a task in its stage, as Ballista's own policies do. Workers queue their own work, so it takes no vcores.
fn bind(stage: &mut RunningStage, job: &JobId, session: &str, worker: String, rank: usize) -> BoundTask {
    let task_id = stage.task_infos.len();
    let mut info = create_task_info(worker.clone(), task_id);
    info.global_input_partition_ids = vec![rank];
    stage.task_infos.push(info);
    let task = TaskDescription {
        session_id: session.to_owned(),
        key: TaskKey { job_id: job.clone(), stage_id: stage.stage_id, task_id },
        stage_attempt_num: stage.stage_attempt_num,
        task_attempt: 0,
        global_input_partition_ids: vec![rank],
        vcores_consumed: 0,
        plan: stage.plan.clone(),
        session_config: stage.session_config.clone(),
    };
    (worker, task)
}
