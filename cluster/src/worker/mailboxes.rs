//! Holds the messages from a worker's peers until it asks for them. A peer may be ahead, even by a whole team.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adsl_planner::error::{Context, Result};
use adsl_planner::peers::Message;
use arrow_flight::FlightData;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tonic::Status;

use crate::wire::{Answer, Assembler, Call, Calls, Frames, Sequence, not_served};

/// A frame's label: the team, and the sender's rank in it.
pub(super) type Label = (Sequence, usize);

#[derive(Default)]
pub(super) struct Mailboxes(Mutex<State>);

#[derive(Default)]
struct State {
    /// This worker's id, while it has a coordinator.
    member: Option<String>,
    team: Option<Sequence>,
    mailboxes: HashMap<Label, Mailbox>,
}

struct Mailbox {
    assembler: Assembler,
    sender: UnboundedSender<Message>,
    /// Until the team begins here.
    messages: Option<UnboundedReceiver<Message>>,
}

impl State {
    fn mailbox(&mut self, label: Label) -> &mut Mailbox {
        self.mailboxes.entry(label).or_insert_with(|| {
            let (sender, messages) = unbounded();
            Mailbox { assembler: Assembler::default(), sender, messages: Some(messages) }
        })
    }

    fn is_over(&self, team: Sequence) -> bool {
        self.team.is_some_and(|own| own.run != team.run || team.number < own.number)
    }
}

impl Mailboxes {
    /// Forgets all that came before.
    pub fn reset(&self, member: Option<String>) {
        *self.state() = State { member, ..State::default() };
    }

    /// The messages from each rank of a team. `None` if a later one has begun.
    pub fn begin(&self, team: Sequence, members: usize) -> Option<Vec<UnboundedReceiver<Message>>> {
        let mut state = self.state();
        if state.is_over(team) {
            return None;
        }
        state.team = Some(team);
        state.mailboxes.retain(|(other, _), _| other.run == team.run && other.number >= team.number);
        (0..members).map(|rank| state.mailbox((team, rank)).messages.take()).collect()
    }

    pub async fn receive(&self, mut frames: Frames) -> Result<(), Status> {
        while let Some(frame) = frames.try_next().await? {
            self.deliver(frame).map_err(|error| Status::data_loss(error.to_string()))?;
        }
        Ok(())
    }

    fn deliver(&self, frame: FlightData) -> Result<()> {
        let label: Label = postcard::from_bytes(&frame.data_header).or_fault("cannot read a message's label")?;
        let mut state = self.state();
        if !state.is_over(label.0) {
            let mailbox = state.mailbox(label);
            // Nobody listens if the team has just ended.
            mailbox.assembler.push(frame)?.into_iter().for_each(|message| _ = mailbox.sender.unbounded_send(message));
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A worker's own port takes messages for it, and nothing else.
impl Calls for Arc<Mailboxes> {
    fn answer(&self, call: Call, frames: Frames) -> BoxFuture<'_, Answer> {
        let mailboxes = self.clone();
        let receive = async move { mailboxes.receive(frames).await.map(|()| FlightData::new()) };
        let answer = match call {
            Call::Send { to, .. } if self.state().member.as_ref() == Some(&to) => {
                Ok(stream::iter([Ok(FlightData::new())]).chain(stream::once(receive)).boxed())
            }
            _ => Err(not_served()),
        };
        std::future::ready(answer).boxed()
    }
}
