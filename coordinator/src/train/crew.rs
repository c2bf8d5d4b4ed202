//! Whoever carries out a run's orders. This is all that differs between the embedded run and a cluster.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use adsl_core::train::{State, Task};
use adsl_planner::error::{Context, Result};
use adsl_planner::job::Job;
use adsl_worker::exchange::{Parameters, decode_answer};
use adsl_worker::order::{Assignment, Order, Request};
use adsl_worker::task::Runner;
use adsl_worker::workshop::Workshop;
use arrow::array::RecordBatch;
use rayon::prelude::*;
use serde::de::DeserializeOwned;

pub(crate) enum Carrier {
    /// This process's own threads.
    Embedded(Arc<Workshop>),
}

pub(crate) struct Crew {
    carrier: Carrier,
    assignment: String,
    orders_given: AtomicU64,
}

impl Crew {
    pub fn new(carrier: Carrier, job: &Job, model: String) -> Result<Self> {
        let assignment = Assignment { nonce: uuid::Uuid::new_v4().to_string(), job: job.clone(), model };
        let assignment = serde_json::to_string(&assignment).or_invalid("cannot write the job as JSON")?;
        Ok(Self { carrier, assignment, orders_given: AtomicU64::new(0) })
    }

    /// Runs a request once for each of `numbers`, with `state` there to be fetched. The replies come in order.
    pub async fn run(
        &self,
        origin: Option<f64>,
        request: Request,
        numbers: Range<u32>,
        state: &Arc<State>,
    ) -> Result<Vec<Vec<RecordBatch>>> {
        let link =
            Parameters { state: state.clone(), with_optimizer: matches!(request, Request::Train(Task::Round(_))) };
        let serial = self.orders_given.fetch_add(1, Ordering::Relaxed);
        let order = Order { assignment: &self.assignment, origin, serial, request }.encode()?;
        match &self.carrier {
            Carrier::Embedded(workshop) => {
                let workshop = workshop.clone();
                let run_all = move || {
                    let run = |number| workshop.run(&order, number, &link);
                    // All run to their end, so that the error reported is the first shard's, whatever the threads do.
                    let replies: Vec<_> = match numbers.len() {
                        1 => vec![run(numbers.start)],
                        _ => numbers.into_par_iter().with_max_len(1).map(run).collect(),
                    };
                    replies.into_iter().collect()
                };
                tokio::task::spawn_blocking(run_all).await.or_fault("a worker thread failed")?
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
