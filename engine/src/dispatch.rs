//! Sends a job's requests to executors. The [`Transport`] is all that differs between one machine and a cluster.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::train::{State, Task};
use adsl_planner::error::{Error, Result};
use adsl_planner::job::Job;
use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::evaluate::DataSummary;
use crate::executor::Executor;
use crate::protocol::{
    Assignment, Digest, Operation, ParameterServer, ParameterSource, Reply, Request, decode_answer, different_data,
};

/// Takes a request to executors, and brings back their replies.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Runs `request` once for each of `numbers`. The replies come in that order.
    async fn run(
        &self,
        request: Request,
        numbers: Range<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>>;

    /// The threads of all workers: a request with as many numbers reaches each. `None` if there are no workers.
    fn worker_threads(&self) -> Option<u32>;
}

/// This process's own threads.
#[async_trait]
impl Transport for Executor {
    async fn run(
        &self,
        request: Request,
        numbers: Range<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>> {
        self.execute(request, numbers.collect(), parameters).await
    }

    fn worker_threads(&self) -> Option<u32> {
        None
    }
}

pub struct Dispatcher {
    transport: Box<dyn Transport>,
    cancellation: CancellationToken,
    pub(crate) assignment: Arc<Assignment>,
    digest: OnceCell<Digest>,
    data_summary: OnceCell<DataSummary>,
}

impl Dispatcher {
    pub fn new(transport: Box<dyn Transport>, cancellation: CancellationToken, job: Job, model: String) -> Self {
        let job = Job { now: Some(chrono::Utc::now()), ..job };
        let assignment = Arc::new(Assignment { id: uuid::Uuid::new_v4().as_u128(), job, model });
        Self { transport, cancellation, assignment, digest: OnceCell::new(), data_summary: OnceCell::new() }
    }

    pub fn job(&self) -> &Job {
        &self.assignment.job
    }

    pub fn model_text(&self) -> &str {
        &self.assignment.model
    }

    /// Runs an operation once for each of `numbers`, with `state` there to be fetched. The replies come in order.
    ///
    /// Cancellation ends it at once: `state` has not changed, so a checkpoint can take up from here.
    pub(crate) async fn run(
        &self,
        origin: Option<f64>,
        operation: Operation,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<Vec<RecordBatch>>> {
        let checked = async {
            let digest = if self.transport.worker_threads().is_some() { Some(self.digest().await?) } else { None };
            self.send(origin, digest, operation, numbers, state).await
        };
        Ok(self.until_cancelled(checked).await?.into_iter().map(|reply| reply.batches).collect())
    }

    /// As [`Self::run`], for an operation that has small answers.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        origin: Option<f64>,
        operation: Operation,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<T>> {
        self.run(origin, operation, numbers, state).await?.iter().map(|reply| decode_answer(reply)).collect()
    }

    pub(crate) async fn until_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancellation.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Loads and checks the data, and logs its warnings, once. Any fit can answer, so `origin` should name one that is
    /// needed anyway.
    pub(crate) async fn data_summary(&self, origin: Option<f64>) -> Result<&DataSummary> {
        let ask = || async {
            let summary: DataSummary =
                self.ask(origin, Operation::SummarizeData, 0..1, &Arc::default()).await?.remove(0);
            summary.warnings.iter().for_each(|warning| warn!("{warning}"));
            Ok(summary)
        };
        self.data_summary.get_or_try_init(ask).await
    }

    /// A hash of the data, on which all workers agree. A cancelled fit can still have it, for its checkpoint.
    pub(crate) async fn digest(&self) -> Result<Digest> {
        let ask = || async {
            let replies = self.send(None, None, Operation::Digest, self.every_executor(), &Arc::default()).await?;
            let digests = replies.iter().map(|reply| decode_answer(&reply.batches)).collect::<Result<Vec<Digest>>>()?;
            if digests.iter().all(|digest| *digest == digests[0]) { Ok(digests[0]) } else { Err(different_data()) }
        };
        self.digest.get_or_try_init(ask).await.copied()
    }

    /// Numbers of which every executor gets some, so that all do at once what each must do once.
    pub(crate) fn every_executor(&self) -> Range<u32> {
        0..self.transport.worker_threads().unwrap_or(1)
    }

    async fn send(
        &self,
        origin: Option<f64>,
        digest: Option<Digest>,
        operation: Operation,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<Reply>> {
        let with_optimizer = matches!(operation, Operation::Train(Task::Round(_)));
        let parameters = Arc::new(ParameterServer { state: state.clone(), with_optimizer });
        let request = Request { assignment: self.assignment.clone(), origin, digest, operation };
        self.transport.run(request, numbers, parameters).await
    }
}
