//! What a worker and its coordinator say to each other, over Arrow Flight.
//!
//! | Call | Method | Up | Down |
//! |---|---|---|---|
//! | `Join` | `DoExchange` | heartbeats and Ballista's task statuses | Ballista's task definitions |
//! | `Fetch` | `DoExchange` | a group: the rows wanted | a group: their values |
//! | `Reply` | `DoPut` | a group for each shard | nothing |

use std::time::Duration;

use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::{DictionaryHandling, FlightDataEncoderBuilder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::future::try_join_all;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tonic::{Status, Streaming};

/// Results are the same bit for bit only within one release, so a cluster runs only one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The time between a worker's signs of life.
pub const HEARTBEAT: Duration = Duration::from_millis(500);

/// The most bytes in one message. Flight cuts batches into messages of 2 MiB, so only a single cell can near this.
pub const LARGEST_MESSAGE: usize = 256 << 20;

/// Names one request of one coordinator process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId {
    /// Drawn afresh by each coordinator, so that nothing meant for its predecessor counts.
    pub run: u128,
    pub number: u64,
}

/// The first message of every call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    Join {
        name: String,
        threads: u32,
    },
    Fetch {
        request: RequestId,
    },
    /// With the time that each shard took, or with the reason that there are no groups.
    Reply {
        request: RequestId,
        shards: Result<Vec<(u32, f64)>>,
    },
}

impl Call {
    /// The version comes first, where any other release can read it.
    pub fn message(&self) -> FlightData {
        FlightData::new().with_descriptor(FlightDescriptor::new_cmd(encode(&(VERSION, self))))
    }

    pub async fn receive(messages: &mut Streaming<FlightData>) -> Result<Self, Status> {
        let stranger = || Status::invalid_argument("this port is for adsl-worker; to read results, use `serve`");
        let descriptor = messages.message().await?.and_then(|first| first.flight_descriptor).ok_or_else(stranger)?;
        match postcard::take_from_bytes::<&str>(&descriptor.cmd).map_err(|_| stranger())? {
            (VERSION, call) => postcard::from_bytes(call).map_err(|_| stranger()),
            (other, _) => Err(Status::failed_precondition(format!(
                "the worker is version {other:?} and the coordinator {VERSION:?}; install one release on both"
            ))),
        }
    }
}

/// Sends groups of record batches, each of any size and with a schema of its own.
///
/// Flight cuts large batches up and drops empty ones, so a group opens with their row counts. They also show if it
/// was cut short.
pub fn send_batches(groups: Vec<Vec<RecordBatch>>) -> impl Stream<Item = Result<FlightData, FlightError>> {
    stream::iter(groups).flat_map(|batches| {
        let lengths: Vec<usize> = batches.iter().map(RecordBatch::num_rows).collect();
        let encoder = FlightDataEncoderBuilder::new().with_dictionary_handling(DictionaryHandling::Resend);
        let opening = FlightData::new().with_app_metadata(encode(&lengths));
        stream::iter([Ok(opening)]).chain(encoder.build(stream::iter(batches).map(Ok)))
    })
}

/// Receives the `count` groups that [`send_batches`] was given.
pub async fn receive_batches(
    messages: impl Stream<Item = Result<FlightData, Status>>,
    count: usize,
) -> Result<Vec<Vec<RecordBatch>>> {
    let messages: Vec<FlightData> = messages.try_collect().await.or_fault(RECEIVING)?;
    let groups: Vec<&[FlightData]> = messages.chunk_by(|_, next| next.app_metadata.is_empty()).collect();
    if groups.len() != count {
        return Err(cut_short());
    }
    try_join_all(groups.into_iter().map(decode_group)).await
}

async fn decode_group(group: &[FlightData]) -> Result<Vec<RecordBatch>> {
    let lengths: Vec<usize> = postcard::from_bytes(&group[0].app_metadata).or_fault(RECEIVING)?;
    let mut decoder = FlightRecordBatchStream::new_from_flight_data(stream::iter(group[1..].to_vec()).map(Ok));
    let mut pieces = (&mut decoder).try_collect::<Vec<_>>().await.or_fault(RECEIVING)?.into_iter();
    let rejoin = |length: usize| {
        let (mut slices, mut rows) = (Vec::new(), 0);
        while rows < length {
            let piece = pieces.next().ok_or_else(cut_short)?;
            rows += piece.num_rows();
            slices.push(piece);
        }
        concat_batches(decoder.schema().ok_or_else(cut_short)?, &slices).or_fault(RECEIVING)
    };
    lengths.into_iter().map(rejoin).collect()
}

const RECEIVING: &str = "cannot receive record batches";

fn cut_short() -> Error {
    Error::Fault(format!("{RECEIVING}: they were cut short"))
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serialises")
}
