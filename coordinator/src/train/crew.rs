//! Whoever carries out a run's orders. This is all that differs between the embedded run and a cluster.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use adsl_core::train::{State, Task};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::job::Job;
use adsl_worker::exchange::{Parameters, decode_answer};
use adsl_worker::order::{Assignment, Digest, Order, Request};
use adsl_worker::task::{Reply, Runner};
use adsl_worker::workshop::{Workshop, different_data, each};
use arrow::array::RecordBatch;
use futures::future::{BoxFuture, Shared};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::cluster::{Cluster, record_slowest_shard};

pub(crate) enum Carrier {
    /// This process's own threads.
    Embedded(Arc<Workshop>),
    Cluster(Cluster),
}

/// Resolves when the process is asked to stop.
pub(crate) type Stop = Shared<BoxFuture<'static, Error>>;

pub(crate) struct Crew {
    carrier: Carrier,
    stop: Stop,
    assignment: String,
    orders_given: AtomicU64,
    data: OnceCell<Digest>,
}

impl Crew {
    pub fn new(carrier: Carrier, stop: Stop, job: &Job, model: String) -> Result<Self> {
        let assignment = Assignment { nonce: uuid::Uuid::new_v4().to_string(), job: job.clone(), model };
        let assignment = serde_json::to_string(&assignment).or_invalid("cannot write the job as JSON")?;
        Ok(Self { carrier, stop, assignment, orders_given: AtomicU64::new(0), data: OnceCell::new() })
    }

    /// Runs a request once for each of `numbers`, with `state` there to be fetched. The replies come in order.
    ///
    /// A stop ends it at once: `state` has not changed, so the request can be made again.
    pub async fn run(
        &self,
        origin: Option<f64>,
        request: Request,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<Vec<RecordBatch>>> {
        let checked = async {
            let data = match self.carrier {
                Carrier::Embedded(_) => None,
                Carrier::Cluster(_) => Some(self.data().await?),
            };
            self.carry(origin, data, request, numbers, state).await
        };
        tokio::select! {
            biased;
            stopped = self.stop.clone() => Err(stopped),
            replies = checked => Ok(replies?.into_iter().map(|reply| reply.batches).collect()),
        }
    }

    /// A hash of the data, on which all workers agree.
    pub async fn data(&self) -> Result<Digest> {
        let ask = || async {
            let replies = self.carry(None, None, Request::Digest, self.everyone(), &Arc::default()).await?;
            let digests = replies.iter().map(|reply| decode_answer(&reply.batches)).collect::<Result<Vec<Digest>>>()?;
            if digests.iter().all(|digest| *digest == digests[0]) { Ok(digests[0]) } else { Err(different_data()) }
        };
        self.data.get_or_try_init(ask).await.copied()
    }

    /// Numbers of which every worker gets some, so that all do at once what each must do once.
    pub fn everyone(&self) -> Range<u32> {
        match &self.carrier {
            Carrier::Embedded(_) => 0..1,
            Carrier::Cluster(cluster) => 0..cluster.threads(),
        }
    }

    async fn carry(
        &self,
        origin: Option<f64>,
        data: Option<Digest>,
        request: Request,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<Reply>> {
        let link =
            Parameters { state: state.clone(), with_optimizer: matches!(request, Request::Train(Task::Round(_))) };
        let (serial, trains) =
            (self.orders_given.fetch_add(1, Ordering::Relaxed), matches!(request, Request::Train(_)));
        let order = Order { assignment: &self.assignment, origin, serial, data, request }.encode()?;
        match &self.carrier {
            Carrier::Embedded(workshop) => {
                let (workshop, numbers) = (workshop.clone(), numbers.collect::<Vec<_>>());
                // A fetch costs nothing here, so no shard need wait for the others.
                let run_all = move || each(&numbers, |&number| workshop.run(&order, &[number], &link));
                let replies = tokio::task::spawn_blocking(run_all).await.or_fault("a worker thread failed")??;
                Ok(replies.into_iter().flatten().collect())
            }
            Carrier::Cluster(cluster) => {
                let replies = cluster.run(order.into(), numbers, Arc::new(link)).await?;
                if trains {
                    record_slowest_shard(&replies);
                }
                Ok(replies)
            }
        }
    }

    /// As [`Self::run`], for a request that has small answers.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        origin: Option<f64>,
        request: Request,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<T>> {
        self.run(origin, request, numbers, state).await?.iter().map(|reply| decode_answer(reply)).collect()
    }
}
