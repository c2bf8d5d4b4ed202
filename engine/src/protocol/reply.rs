//! Replies, and the attachments that an executor can fetch.

use adsl_core::train::{Outcome, Status};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::staging::ShardSize;
use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::chunks::Chunks;

/// What a request brings along that is too large to send to every executor, or that few will need.
pub trait Attachments: Send + Sync {
    fn fetch(&self, wanted: &[usize]) -> Result<Vec<Bytes>>;
}

impl Attachments for Vec<Bytes> {
    fn fetch(&self, wanted: &[usize]) -> Result<Vec<Bytes>> {
        let missing = || Error::Fault("a worker asked for an attachment that does not exist".to_owned());
        wanted.iter().map(|&number| self.get(number).cloned().ok_or_else(missing)).collect()
    }
}

/// One executor's.
#[derive(Default)]
pub struct Reply {
    /// What the transport calls the executor.
    pub worker: String,
    /// Each with a number, by which those of all executors are put in order.
    pub parts: Vec<(usize, Part)>,
    /// In a round or a pass: its slowest shard, and the seconds that it took.
    pub slowest: Option<(u32, f64)>,
}

/// A record batch becomes bytes only if it leaves its process.
pub enum Part {
    Bytes(Bytes),
    Batch(RecordBatch),
    /// As it came from another process.
    Received(Chunks),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    pub shards: Vec<ShardSize>,
    pub stratified_shards: usize,
    /// Of the trained parameters: those that one shard reaches, and those that several do.
    pub owned_rows: usize,
    pub shared_rows: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Progressed {
    /// The executors are new, and what is saved is older than the position. The steps since must be taken again.
    Lost,
    Done(Option<Outcome>),
    Concluded(ErrorNotes),
}

/// If there are standard errors: the noise of each trained parameter's, and whether a kink rules them out.
pub(crate) type ErrorNotes = Option<(Vec<Option<f64>>, bool)>;

/// What the finish found of one executor's rows of a parameter.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RowFindings {
    /// Of those that are not simply fitted, with their numbers.
    pub statuses: Vec<(Status, u32)>,
    /// One for each row, or none.
    pub errors: Vec<f64>,
}

/// What one executor has done for a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub name: String,
    /// From the sources' files.
    pub bytes_read: u64,
    /// Of the dimensions, and of its partitions of the facts.
    pub rows_held: usize,
    /// Sent and received, with other workers and with the coordinator.
    pub bytes_exchanged: u64,
}

impl Reply {
    pub fn of(parts: impl IntoIterator<Item = (usize, Part)>) -> Self {
        Self { parts: parts.into_iter().collect(), ..Self::default() }
    }
}

/// The parts of all replies.
pub(crate) fn in_order(replies: Vec<Reply>) -> Vec<(usize, Part)> {
    let mut parts = Vec::from_iter(replies.into_iter().flat_map(|reply| reply.parts));
    parts.sort_by_key(|(number, _)| *number);
    parts
}

impl Part {
    pub(crate) fn answer(answer: &impl Serialize) -> Result<Self> {
        encode(answer).map(Self::Bytes)
    }

    pub(crate) fn into_answer<T: DeserializeOwned>(self) -> Result<T> {
        decode(&self.into_bytes()?)
    }

    pub fn into_bytes(self) -> Result<Bytes> {
        let batch = match self {
            Self::Bytes(bytes) => return Ok(bytes),
            Self::Received(chunks) => return Ok(chunks.join()),
            Self::Batch(batch) => batch,
        };
        let write = || {
            let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            writer.write(&batch)?;
            writer.into_inner()
        };
        write().map(Bytes::from).or_fault("cannot encode a record batch")
    }

    pub(crate) fn into_chunks(self) -> Result<Chunks> {
        if let Self::Received(chunks) = self { Ok(chunks) } else { self.into_bytes().map(Chunks::from) }
    }

    pub(crate) fn into_batch(self) -> Result<RecordBatch> {
        let decoded = match self {
            Self::Batch(batch) => return Ok(batch),
            encoded => StreamDecoder::new().decode(&mut encoded.into_bytes()?.into()),
        };
        decoded
            .or_fault("cannot decode a record batch")?
            .ok_or_else(|| Error::Fault("a record batch is cut short".to_owned()))
    }
}
