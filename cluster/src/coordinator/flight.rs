//! Answers the workers' Flight calls, which `crate::wire` describes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use adsl_engine::protocol::{Attachments, Part, Reply};
use adsl_planner::error::Error;
use arrow_flight::FlightData;
use ballista_core::serde::protobuf::TaskStatus;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::Status;
use tracing::{info, warn};

use super::metrics::METRICS;
use super::pending::PendingRequests;
use super::relay::Relay;
use super::scheduler::Scheduler;
use super::workers::Workers;
use crate::net::Opaque;
use crate::wire::{Answer, Call, Calls, Frames, Member, Outcome, Sequence, frames, receive_chunks};

/// How long a worker may miss its heartbeats. They come from a thread that does no computing.
pub(super) const SILENCE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub(super) struct WorkerService {
    pub scheduler: Opaque<Scheduler>,
    pub workers: Arc<Workers>,
    pub pending: Arc<PendingRequests>,
    pub relay: Arc<Relay>,
}

impl WorkerService {
    fn join(&self, name: String, threads: u32, address: Option<String>, reports: Frames) -> Answer {
        let (id, orders) = self.workers.add(&name);
        let welcome = FlightData::new().with_app_metadata(id.clone());
        let (service, member) = (self.clone(), Member { id, name, threads, address });
        self.relay.add(&member);
        tokio::spawn(async move {
            let Member { id, name, .. } = &member;
            info!(threads, "worker {name} joined");
            let Err(end) = service.relay_reports(&member, reports).await;
            warn!("worker {name} is lost: {}", end.message());
            service.workers.remove(id);
            service.relay.remove(id);
            service.scheduler.remove_executor(id, end.message()).await
        });
        Ok(stream::iter([welcome]).chain(orders).map(Ok).boxed())
    }

    /// Passes a worker's reports to the scheduler, for as long as they keep coming.
    async fn relay_reports(&self, member: &Member, mut reports: Frames) -> Result<Infallible, Status> {
        self.scheduler.add_executor(&member.id, member.threads).await?;
        let mut newcomer = Some(member.clone());
        loop {
            let report = match tokio::time::timeout(SILENCE, reports.try_next()).await {
                Ok(Ok(Some(report))) => report.app_metadata,
                Ok(_) => return Err(Status::unavailable("its connection closed")),
                Err(_) => return Err(Status::unavailable(format!("it was silent for {} s", SILENCE.as_secs()))),
            };
            // Only its first report shows that it has its id, by which its port knows what is meant for it.
            newcomer.take().into_iter().for_each(|member| self.workers.mark_ready(member));
            let is_heartbeat = report.is_empty();
            if !is_heartbeat {
                let status = TaskStatus::decode(report).map_err(|error| Status::internal(error.to_string()))?;
                self.scheduler.report(&member.id, vec![status]).await?;
            }
        }
    }

    fn fetch(&self, id: Sequence, wanted: &[usize]) -> Answer {
        let attachments = self.pending.attachments(id).ok_or_else(|| Status::not_found("the request is over"))?;
        Ok(stream::iter(frames(Bytes::new(), attachments.fetch(wanted).map_err(data_loss)?)).map(Ok).boxed())
    }

    async fn reply(&self, id: Sequence, rank: usize, outcome: Outcome, parts: Frames) -> Answer {
        let parts = receive_chunks(parts).await.map_err(data_loss)?.into_iter().map(Part::Received);
        let reply =
            |(numbers, slowest): (Vec<usize>, _)| Reply { slowest, ..Reply::of(numbers.into_iter().zip(parts)) };
        self.pending.accept(id, rank, outcome.map(reply));
        Ok(stream::empty().boxed())
    }
}

fn metered(frames: Frames) -> Frames {
    frames.inspect_ok(|received| METRICS.received_bytes.inc_by(received.encoded_len() as u64)).boxed()
}

fn data_loss(error: Error) -> Status {
    Status::data_loss(error.to_string())
}

impl Calls for WorkerService {
    fn answer(&self, call: Call, frames: Frames) -> BoxFuture<'_, Answer> {
        let answer = async move {
            let answer = match call {
                Call::Join { name, threads, address } => self.join(name, threads, address, frames),
                Call::Fetch { request, wanted } => self.fetch(request, &wanted),
                Call::Reply { request, rank, outcome } => self.reply(request, rank, outcome, metered(frames)).await,
                Call::Send { from, to } => self.relay.forward(&from, &to, metered(frames)),
                Call::Inbox { member } => self.relay.inbox(&member),
            };
            Ok(answer?.inspect_ok(|sent| METRICS.sent_bytes.inc_by(sent.encoded_len() as u64)).boxed())
        };
        answer.boxed()
    }
}
