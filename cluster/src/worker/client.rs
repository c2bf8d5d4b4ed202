//! Runs a worker's part of a request with its team: carries its fetches to the coordinator, and then its reply.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_engine::CancellationToken;
use adsl_engine::protocol::{Attachments, Reply};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::peers::{Message, Peers};
use bytes::Bytes;
use futures::stream;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::handler::Handler;
use super::links::Dialer;
use super::mailboxes::Mailboxes;
use crate::net::Connection;
use crate::wire::{Call, Outcome, Sequence, Task, Team, frames, receive_message};

pub(super) struct CoordinatorClient {
    pub id: String,
    pub handler: Arc<dyn Handler>,
    pub dialer: Dialer,
    pub mailboxes: Arc<Mailboxes>,
    /// Cancelled when the worker leaves its coordinator.
    pub session: CancellationToken,
    pub membership: Mutex<Option<Arc<Membership>>>,
}

/// This worker's place in the latest team.
pub(super) struct Membership {
    team: Sequence,
    peers: OnceCell<Arc<Peers>>,
    /// Frees the threads that wait for a peer, or on a dead link.
    ended: CancellationToken,
}

impl CoordinatorClient {
    /// Fails only if the reply cannot be delivered. A task of a team that has ended needs none.
    pub(super) async fn run(&self, task: Task) -> Result<()> {
        let rank = task.team.members.iter().position(|member| member.id == self.id);
        let Some((rank, membership)) = rank.zip(self.membership(task.team.id)) else { return Ok(()) };
        let Some(reply) = membership.ended.run_until_cancelled(self.compute(&task, rank, &membership)).await else {
            return Ok(());
        };
        let (outcome, parts): (Outcome, _) = match reply {
            _ if membership.ended.is_cancelled() => return Ok(()),
            Ok((numbers, slowest, parts)) => (Ok((numbers, slowest)), parts),
            Err(Error::Fault(cause)) => {
                (Err(Error::Fault(format!("worker {}: {cause}", task.team.members[rank].name))), Vec::new())
            }
            Err(error) => (Err(error), Vec::new()),
        };
        let (call, parts) =
            (Call::Reply { request: task.id, rank, outcome }, stream::iter(frames(Bytes::new(), parts)));
        call.make(self.dialer.coordinator.clone(), parts).await.map(drop).or_fault("cannot reply to the coordinator")
    }

    /// A later team ends the one before. `None` for an earlier one.
    fn membership(&self, team: Sequence) -> Option<Arc<Membership>> {
        let mut latest = self.membership.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|latest| latest.team.number < team.number).inspect(|over| over.ended.cancel());
        let begin = || Arc::new(Membership { team, peers: OnceCell::new(), ended: self.session.child_token() });
        Some(latest.get_or_insert_with(begin).clone()).filter(|latest| latest.team == team)
    }

    async fn compute(
        &self,
        task: &Task,
        rank: usize,
        membership: &Membership,
    ) -> Result<(Vec<usize>, Option<(u32, f64)>, Message)> {
        let peers = membership.peers.get_or_try_init(|| self.meet(&task.team, rank, &membership.ended)).await?;
        let attachments = RemoteAttachments {
            request: task.id,
            coordinator: self.dialer.coordinator.clone(),
            runtime: Handle::current(),
            ended: membership.ended.clone(),
            peers: peers.clone(),
        };
        let Reply { parts, slowest, .. } =
            self.handler.handle(&task.request, peers.clone(), Arc::new(attachments)).await?;
        let parts = parts.into_iter().map(|(number, part)| Ok((number, part.into_bytes()?)));
        let (numbers, parts): (_, Message) = parts.collect::<Result<_>>()?;
        peers.count_exchanged(parts.iter().map(Bytes::len).sum());
        Ok((numbers, slowest, parts))
    }

    async fn meet(&self, team: &Team, rank: usize, ended: &CancellationToken) -> Result<Arc<Peers>> {
        let incoming =
            self.mailboxes.begin(team.id, team.members.len()).ok_or("it has ended").or_fault("cannot join the team")?;
        let links = self.dialer.connect(team, rank, incoming, ended).await?;
        Ok(Arc::new(Peers::new(rank, team.members.iter().map(|member| member.threads).collect(), Arc::new(links))))
    }
}

struct RemoteAttachments {
    request: Sequence,
    coordinator: Connection,
    runtime: Handle,
    ended: CancellationToken,
    peers: Arc<Peers>,
}

impl Attachments for RemoteAttachments {
    fn fetch(&self, wanted: &[usize]) -> Result<Vec<Bytes>> {
        let fetch = async {
            let call = Call::Fetch { request: self.request, wanted: wanted.to_vec() };
            let answer = call.make(self.coordinator.clone(), stream::empty()).await;
            receive_message(answer.or_fault("cannot fetch from the coordinator")?).await
        };
        let parts =
            self.runtime.block_on(self.ended.run_until_cancelled(fetch)).unwrap_or_else(|| Err(Error::cancelled()))?;
        self.peers.count_exchanged(parts.iter().map(Bytes::len).sum());
        Ok(parts)
    }
}
