//! Keeps each shard on the worker that has staged it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::serde::protobuf::AvailableVcores;
use ballista_core::serde::scheduler::TaskKey;
use ballista_scheduler::cluster::{BoundTask, DistributionPolicy};
use ballista_scheduler::state::execution_graph::{TaskDescription, create_task_info};
use ballista_scheduler::state::execution_stage::RunningStage;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::Mutex;

use super::metrics::METRICS;
use crate::wire::ShardsExec;

/// Gives each worker one task per job, with all of its shards, so that it never waits on us between two of them.
///
/// Each range of numbers is balanced by itself, so that a job over the pieces of a table does not upset the shards.
#[derive(Debug, Default)]
pub(super) struct ShardAffinity(Mutex<HashMap<Range<u32>, Owners>>);

#[async_trait::async_trait]
impl DistributionPolicy for ShardAffinity {
    async fn bind_tasks(
        &self,
        budgets: Vec<&mut AvailableVcores>,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> datafusion::error::Result<Vec<BoundTask>> {
        let mut ranges = self.0.lock().await;
        // Workers queue their own shards, so tasks take no vcores, and a budget is always a worker's thread count.
        let threads = budgets.iter().map(|budget| (budget.executor_id.clone(), budget.vcores)).collect();
        let mut bound = Vec::new();
        for (job, info) in jobs.iter().filter(|_| !budgets.is_empty()) {
            let mut graph = info.execution_graph.write().await;
            let session = graph.session_id().to_owned();
            let Some(stage) = graph.fetch_running_stage(&[]) else { continue };
            let plan = ShardsExec::of_stage(&stage.plan)?;
            let owners = ranges.entry(plan.shards()).or_default();
            owners.set_workers(&threads);
            let mut tasks: BTreeMap<String, Vec<usize>> = BTreeMap::new();
            for partition in stage.pending.next_slice(usize::MAX) {
                tasks.entry(owners.worker_of(plan.shard(partition))).or_default().push(partition);
            }
            bound.extend(tasks.into_iter().map(|(worker, partitions)| bind(stage, job, &session, worker, partitions)));
        }
        Ok(bound)
    }

    fn name(&self) -> &str {
        "shard affinity"
    }
}

/// Records a task in its stage, as Ballista's own policies do.
fn bind(stage: &mut RunningStage, job: &JobId, session: &str, worker: String, partitions: Vec<usize>) -> BoundTask {
    let task_id = stage.task_infos.len();
    let bound_before =
        |partition| stage.task_infos.iter().any(|task| task.global_input_partition_ids.contains(partition));
    METRICS.retries.inc_by(partitions.iter().filter(|&partition| bound_before(partition)).count() as u64);
    let mut info = create_task_info(worker.clone(), task_id);
    info.global_input_partition_ids = partitions.clone();
    stage.task_infos.push(info);
    let task = TaskDescription {
        session_id: session.to_owned(),
        key: TaskKey { job_id: job.clone(), stage_id: stage.stage_id, task_id },
        stage_attempt_num: stage.stage_attempt_num,
        task_attempt: partitions.iter().map(|&partition| stage.task_failure_numbers[partition]).max().unwrap_or(0),
        global_input_partition_ids: partitions,
        vcores_consumed: 0,
        plan: stage.plan.clone(),
        session_config: stage.session_config.clone(),
    };
    (worker, task)
}

/// Which worker has which shard: in proportion to their threads, and changing only when the workers do.
#[derive(Debug, Default)]
struct Owners {
    loads: BTreeMap<String, Load>,
    workers: BTreeMap<u32, String>,
}

#[derive(Clone, Copy, Debug)]
struct Load {
    shards: u32,
    threads: u32,
}

impl Load {
    fn per_thread(self, more_shards: u32) -> f64 {
        f64::from(self.shards + more_shards) / f64::from(self.threads)
    }
}

impl Owners {
    /// There must be at least one.
    fn set_workers(&mut self, threads: &BTreeMap<String, u32>) {
        if threads.keys().eq(self.loads.keys()) {
            return;
        }
        self.loads.retain(|worker, _| threads.contains_key(worker));
        for (worker, &threads) in threads {
            self.loads.entry(worker.clone()).or_insert(Load { shards: 0, threads });
        }
        let orphans: Vec<_> = self.workers.extract_if(.., |_, worker| !self.loads.contains_key(worker)).collect();
        for (shard, _) in orphans {
            self.worker_of(shard);
        }
        while let Some(shard) = self.worth_moving() {
            let worker = self.workers.remove(&shard).expect("the shard is assigned");
            self.loads.entry(worker).and_modify(|load| load.shards -= 1);
            self.worker_of(shard);
        }
    }

    /// A shard of the busiest worker, if another would be done with it sooner.
    fn worth_moving(&self) -> Option<u32> {
        let (busiest, load) = self.loads.iter().max_by(|a, b| a.1.per_thread(0).total_cmp(&b.1.per_thread(0)))?;
        let relieved = self.loads.values().any(|other| other.per_thread(1) < load.per_thread(0));
        self.workers.iter().rev().find(|(_, worker)| relieved && *worker == busiest).map(|(&shard, _)| shard)
    }

    /// Assigns the shard to the worker with most room, if it is not assigned yet.
    fn worker_of(&mut self, shard: u32) -> String {
        let worker = self.workers.entry(shard).or_insert_with(|| {
            let idlest = self.loads.iter_mut().min_by(|a, b| a.1.per_thread(1).total_cmp(&b.1.per_thread(1)));
            let (worker, load) = idlest.expect("there is a worker");
            load.shards += 1;
            worker.clone()
        });
        worker.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worker of each of twelve shards, as one letter each.
    fn place(owners: &mut Owners, workers: &[(&str, u32)]) -> String {
        owners.set_workers(&workers.iter().map(|&(name, threads)| (name.to_owned(), threads)).collect());
        (0..12).map(|shard| owners.worker_of(shard)).collect()
    }

    #[test]
    fn shards_follow_threads() {
        assert_eq!(place(&mut Owners::default(), &[("a", 1), ("b", 3)]), "bbabbbabbbab");
    }

    #[test]
    fn only_the_shards_that_must_move_do() {
        let mut owners = Owners::default();
        assert_eq!(place(&mut owners, &[("a", 1), ("b", 1)]), "abababababab");
        assert_eq!(place(&mut owners, &[("a", 1), ("b", 1), ("c", 1)]), "ababababcccc");
        assert_eq!(place(&mut owners, &[("b", 1), ("c", 1)]), "bbcbbbcbcccc");
        assert_eq!(place(&mut owners, &[("d", 2)]), "dddddddddddd");
    }
}
