//! What a worker and its coordinator say to each other, over Arrow Flight.
//!
//! | Call | Method | Up | Down |
//! |---|---|---|---|
//! | `Join` | `DoExchange` | heartbeats and Ballista's task statuses | Ballista's task definitions |
//! | `Fetch` | `DoExchange` | a parcel: the request | a parcel: the answer |
//! | `Reply` | `DoPut` | a parcel: the shard's result | nothing |

use std::time::Duration;

use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::{DictionaryHandling, FlightDataEncoderBuilder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tonic::{Status, Streaming};

/// Results are the same bit for bit only within one release, so a cluster runs only one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The time between a worker's signs of life.
pub const HEARTBEAT: Duration = Duration::from_millis(500);

/// Names one job of one coordinator process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobKey {
    /// Drawn afresh by each coordinator, so that nothing meant for its predecessor counts.
    pub run: u128,
    pub number: u64,
}

/// The first message of every call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    Join { name: String, threads: u32 },
    Fetch { job: JobKey },
    Reply { job: JobKey, shard: u32, seconds: f64 },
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

/// Sends record batches of any size, or an error in their place.
///
/// Flight cuts large batches up and drops empty ones, so their row counts go first. They also show a parcel that
/// was cut short.
pub fn send_parcel(contents: Result<Vec<RecordBatch>>) -> impl Stream<Item = Result<FlightData, FlightError>> + use<> {
    let lengths: Result<Vec<usize>, &Error> =
        contents.as_ref().map(|batches| batches.iter().map(RecordBatch::num_rows).collect());
    let header = FlightData::new().with_app_metadata(encode(&lengths));
    let batches = stream::iter(contents.unwrap_or_default()).map(Ok);
    let encoder = FlightDataEncoderBuilder::new().with_dictionary_handling(DictionaryHandling::Resend);
    stream::iter([Ok(header)]).chain(encoder.build(batches))
}

/// Receives what [`send_parcel`] was given. The outer error is the transport's, and the inner one the sender's.
pub async fn receive_parcel(
    mut messages: BoxStream<'static, Result<FlightData, Status>>,
) -> Result<Result<Vec<RecordBatch>>> {
    const DOING: &str = "cannot receive record batches";
    let cut_short = || Error::Fault(format!("{DOING}: they were cut short"));
    let header = messages.try_next().await.or_fault(DOING)?.ok_or_else(cut_short)?;
    let lengths = match postcard::from_bytes::<Result<Vec<usize>>>(&header.app_metadata).or_fault(DOING)? {
        Ok(lengths) => lengths,
        Err(error) => return Ok(Err(error)),
    };
    let mut decoder = FlightRecordBatchStream::new_from_flight_data(messages.err_into());
    let mut pieces = (&mut decoder).try_collect::<Vec<_>>().await.or_fault(DOING)?.into_iter();
    let rejoin = |length: usize| {
        let (mut parts, mut rows) = (Vec::new(), 0);
        while rows < length {
            let piece = pieces.next().ok_or_else(cut_short)?;
            rows += piece.num_rows();
            parts.push(piece);
        }
        concat_batches(decoder.schema().ok_or_else(cut_short)?, &parts).or_fault(DOING)
    };
    lengths.into_iter().map(rejoin).collect::<Result<_>>().map(Ok)
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serialises")
}
