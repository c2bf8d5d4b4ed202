//! Passes messages on between workers that cannot reach each other.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use arrow_flight::FlightData;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{StreamExt, TryStreamExt, future, stream};
use tonic::Status;
use tracing::warn;

use crate::wire::{Answer, Frames, Member};

/// A team goes in step, so little can be waiting in an inbox.
pub(super) struct Relay {
    inboxes: Mutex<HashMap<String, Inbox>>,
    warning: Once,
}

struct Inbox {
    member: Member,
    sender: UnboundedSender<FlightData>,
    /// Until the member calls for it.
    frames: Option<UnboundedReceiver<FlightData>>,
}

impl Relay {
    pub fn new() -> Self {
        Self { inboxes: Mutex::default(), warning: Once::new() }
    }

    pub fn add(&self, member: &Member) {
        let (sender, frames) = unbounded();
        self.inboxes().insert(member.id.clone(), Inbox { member: member.clone(), sender, frames: Some(frames) });
    }

    pub fn remove(&self, id: &str) {
        self.inboxes().remove(id);
    }

    pub fn inbox(&self, id: &str) -> Answer {
        Ok(self.inboxes().get_mut(id).and_then(|inbox| inbox.frames.take()).ok_or_else(gone)?.map(Ok).boxed())
    }

    pub fn forward(&self, from: &str, to: &str, frames: Frames) -> Answer {
        let inboxes = self.inboxes();
        let (from, Inbox { member: to, sender, .. }) =
            (inboxes.get(from).ok_or_else(gone)?, inboxes.get(to).ok_or_else(gone)?);
        self.warning.call_once(|| {
            let obstacle = to.address.as_ref().map_or("which has no port".to_owned(), |address| format!("at {address}"));
            warn!(
                "worker {} cannot reach worker {}, {obstacle}, so what they exchange passes through the coordinator, which is slower; see --listen in `adsl-worker --help`",
                from.member.name, to.name
            );
        });
        let sender = sender.clone();
        let forwarding =
            frames.try_for_each(move |frame| future::ready(sender.unbounded_send(frame).map_err(|_| gone())));
        Ok(stream::iter([Ok(FlightData::new())]).chain(stream::once(forwarding).map_ok(|()| FlightData::new())).boxed())
    }

    fn inboxes(&self) -> MutexGuard<'_, HashMap<String, Inbox>> {
        self.inboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn gone() -> Status {
    Status::not_found("that worker has left")
}
