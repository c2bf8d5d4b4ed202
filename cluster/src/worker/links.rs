//! A worker's links to the other members of its team: direct where it can reach them, and else through the coordinator.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use adsl_engine::CancellationToken;
use adsl_planner::codec::encode;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::peers::{Message, Network};
use arrow_flight::FlightData;
use bytes::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use tonic::Status;
use tracing::debug;

use super::mailboxes::Label;
use crate::net::{ClientFlags, Connection, Token};
use crate::wire::{Call, Frames, Member, Team, frames};

/// How long a peer may take to answer, before its messages go through the coordinator.
const DIRECT_PATIENCE: Duration = Duration::from_secs(3);
/// On a slow link, a ping waits behind all that is in flight.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Dialer {
    pub flags: ClientFlags,
    pub token: Token,
    pub coordinator: Connection,
    /// The ids of those that are not worth waiting for again.
    pub unreachable: Mutex<HashSet<String>>,
}

pub(super) struct Links {
    label: Bytes,
    /// By rank.
    outgoing: Vec<Option<UnboundedSender<FlightData>>>,
    incoming: Vec<Mutex<UnboundedReceiver<Message>>>,
    /// Also cancelled when the team ends.
    broken: CancellationToken,
}

type Link = (UnboundedSender<FlightData>, Frames);

impl Dialer {
    pub async fn connect(
        &self,
        team: &Team,
        rank: usize,
        incoming: Vec<UnboundedReceiver<Message>>,
        ended: &CancellationToken,
    ) -> Result<Links> {
        let (own, broken) = (&team.members[rank], ended.child_token());
        let link = async |member: &Member| {
            if member.id == own.id {
                return Ok(None);
            }
            let (sender, mut answers) = self.link(own, member).await?;
            let broken = broken.clone();
            // The call lasts as long as the link works.
            tokio::spawn(async move {
                broken.run_until_cancelled(answers.try_next()).await;
                broken.cancel();
            });
            Ok::<_, Error>(Some(sender))
        };
        let outgoing = try_join_all(Vec::from_iter(team.members.iter().map(&link))).await?;
        let label: Label = (team.id, rank);
        Ok(Links { label: encode(&label)?, outgoing, incoming: incoming.into_iter().map(Mutex::new).collect(), broken })
    }

    async fn link(&self, from: &Member, to: &Member) -> Result<Link> {
        let call = Call::Send { from: from.id.clone(), to: to.id.clone() };
        let unreachable = || self.unreachable.lock().unwrap_or_else(PoisonError::into_inner);
        let address = to.address.as_ref().filter(|_| !unreachable().contains(&to.id));
        if let Some(address) = address {
            match tokio::time::timeout(DIRECT_PATIENCE, self.dial(address, &call))
                .await
                .or_fault("it is silent")
                .flatten()
            {
                Ok(link) => return Ok(link),
                Err(obstacle) => debug!("cannot reach worker {} at {address}: {obstacle}", to.name),
            }
            unreachable().insert(to.id.clone());
        }
        open(self.coordinator.clone(), &call).await.or_fault(format_args!("cannot reach worker {}", to.name))
    }

    async fn dial(&self, address: &str, call: &Call) -> Result<Link> {
        let endpoint =
            self.flags.endpoint(address)?.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_PATIENCE);
        open(Connection::new(endpoint.connect_lazy(), self.token.clone()), call).await.or_fault("it refuses")
    }
}

async fn open(to: Connection, call: &Call) -> Result<Link, Status> {
    let (sender, frames) = unbounded();
    let mut answers = call.clone().make(to, frames).await?;
    answers.try_next().await?.ok_or_else(|| Status::unavailable("it hung up"))?;
    Ok((sender, answers))
}

impl Network for Links {
    fn send(&self, to: usize, message: Message) -> Result<()> {
        let link = self.outgoing[to].as_ref().ok_or_else(broken)?;
        frames(self.label.clone(), message).try_for_each(|frame| link.unbounded_send(frame).map_err(|_| broken()))
    }

    fn receive(&self, from: usize) -> Result<Message> {
        let mut messages = self.incoming[from].lock().unwrap_or_else(PoisonError::into_inner);
        pollster::block_on(self.broken.run_until_cancelled(messages.next())).flatten().ok_or_else(broken)
    }
}

fn broken() -> Error {
    Error::Fault("the link to another worker broke".to_owned())
}
