//! What the processes of a cluster say to each other. Each call is a `DoExchange` of Arrow Flight.
//!
//! | Call | To | Up | Down |
//! |---|---|---|---|
//! | `Join` | The coordinator | Heartbeats, and Ballista's task statuses | The worker's id, and then [`Order`]s |
//! | `Fetch` | The coordinator | Nothing | A message with the attachments |
//! | `Reply` | The coordinator | A message with the parts | Nothing |
//! | `Send` | A worker, or else the coordinator | Messages | A welcome |
//! | `Inbox` | The coordinator | Nothing | The messages that were sent there for this worker |

use std::time::Duration;

use adsl_planner::error::Result;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tonic::Status;

use super::body::Frames;

/// Results are the same bit for bit only within one release, so a cluster runs only one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The time between a worker's signs of life.
pub const HEARTBEAT: Duration = Duration::from_millis(500);

/// Names one request, or one team, of one coordinator process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sequence {
    /// Drawn afresh by each coordinator, so that nothing meant for its predecessor counts.
    pub run: u128,
    pub number: u64,
}

/// The workers among which a job is divided. It lasts until one is lost, another joins, or a request fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Team {
    pub id: Sequence,
    /// By rank.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// New each time that it joins, so that nothing meant for one stay reaches another.
    pub id: String,
    pub name: String,
    pub threads: u32,
    /// Where the others can try to reach it.
    pub address: Option<String>,
}

/// A request, as each member of a team gets it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: Sequence,
    pub team: Team,
    #[serde(with = "adsl_core::raw")]
    pub request: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Ballista's definition of some tasks.
    Stage(#[serde(with = "adsl_core::raw")] Vec<u8>),
    /// A round or a pass of the finish, which is over sooner than Ballista would schedule it.
    Step(Task),
}

/// The numbers of a reply's parts, and its slowest shard.
pub type Outcome = Result<(Vec<usize>, Option<(u32, f64)>)>;

/// The first message of every call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    Join {
        name: String,
        threads: u32,
        address: Option<String>,
    },
    Fetch {
        request: Sequence,
        wanted: Vec<usize>,
    },
    Reply {
        request: Sequence,
        rank: usize,
        outcome: Outcome,
    },
    /// By the members' ids.
    Send {
        from: String,
        to: String,
    },
    Inbox {
        member: String,
    },
}

impl Call {
    /// The version comes first, where any other release can read it.
    pub fn message(&self) -> FlightData {
        FlightData::new().with_descriptor(FlightDescriptor::new_cmd(encode(&(VERSION, self))))
    }

    pub async fn receive(messages: &mut Frames) -> Result<Self, Status> {
        let stranger = not_served;
        let descriptor = messages.try_next().await?.and_then(|first| first.flight_descriptor).ok_or_else(stranger)?;
        match postcard::take_from_bytes::<&str>(&descriptor.cmd).map_err(|_| stranger())? {
            (VERSION, call) => postcard::from_bytes(call).map_err(|_| stranger()),
            (other, _) => Err(Status::failed_precondition(format!(
                "the worker is version {other:?} and the coordinator {VERSION:?}; install one release on both"
            ))),
        }
    }
}

impl Order {
    pub fn message(&self) -> FlightData {
        FlightData::new().with_app_metadata(encode(self))
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serialises")
}

pub fn not_served() -> Status {
    Status::invalid_argument("this port is for adsl-worker; to read results, use `serve`")
}
