//! A team of executors within one process, which shows how a cluster would divide a job.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use adsl_planner::error::{Error, Result};
use adsl_planner::peers::{Message, Network, Peers};
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::dispatch::Transport;
use crate::executor::Executor;
use crate::gpu::Device;
use crate::protocol::{Reply, Request};

/// After a failure it is of no further use.
pub(crate) struct InProcessTeam {
    members: Vec<(Executor, Arc<Peers>)>,
    dissolved: CancellationToken,
}

struct Channels {
    to: Vec<UnboundedSender<Message>>,
    from: Vec<Mutex<UnboundedReceiver<Message>>>,
    dissolved: CancellationToken,
}

impl InProcessTeam {
    /// Each member has one thread, and a share of `memory`.
    pub fn new(members: usize, memory: usize) -> Result<Self> {
        let dissolved = CancellationToken::new();
        let mut channels = Vec::from_iter((0..members).map(|_| Channels {
            to: Vec::new(),
            from: Vec::new(),
            dissolved: dissolved.clone(),
        }));
        for (from, to) in (0..members).flat_map(|from| (0..members).map(move |to| (from, to))) {
            let (sender, receiver) = unbounded_channel();
            channels[from].to.push(sender);
            channels[to].from.push(Mutex::new(receiver));
        }
        let member = |(rank, channels)| {
            let peers = Peers::new(rank, vec![1; members], Arc::new(channels));
            Ok((Executor::new(Some(NonZeroUsize::MIN), Some(memory / members), Device::Cpu)?, Arc::new(peers)))
        };
        Ok(Self { members: channels.into_iter().enumerate().map(member).collect::<Result<_>>()?, dissolved })
    }
}

impl Network for Channels {
    fn send(&self, to: usize, message: Message) -> Result<()> {
        self.to[to].send(message).map_err(|_| Error::cancelled())
    }

    fn receive(&self, from: usize) -> Result<Message> {
        let mut receiver = self.from[from].lock().unwrap_or_else(PoisonError::into_inner);
        pollster::block_on(self.dissolved.run_until_cancelled(receiver.recv())).flatten().ok_or_else(Error::cancelled)
    }
}

#[async_trait]
impl Transport for InProcessTeam {
    async fn run(&self, request: Request, attachments: Arc<Vec<Bytes>>) -> Result<Vec<Reply>> {
        let (request, attachments, unless_all_reply) = (&request, &attachments, self.dissolved.clone().drop_guard());
        let run = |(executor, peers): &(Executor, Arc<Peers>)| {
            let (executor, peers) = (executor.clone(), peers.clone());
            async move {
                let worker = (peers.rank() + 1).to_string();
                Ok::<_, Error>(Reply { worker, ..executor.execute(request.clone(), peers, attachments.clone()).await? })
            }
        };
        let replies = try_join_all(self.members.iter().map(run)).await?;
        unless_all_reply.disarm();
        Ok(replies)
    }

    fn threads(&self) -> usize {
        self.members.len()
    }
}
