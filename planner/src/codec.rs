//! The form in which values go to disk and to other processes of the same release.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Context, Result};

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Bytes> {
    encode_sized(value, 0)
}

/// As [`encode`], for a value that takes about so many `bytes` in memory.
pub fn encode_sized<T: Serialize + ?Sized>(value: &T, bytes: usize) -> Result<Bytes> {
    let mut bytes = postcard::to_io(value, Vec::with_capacity(bytes + bytes / 8)).or_fault("cannot encode a value")?;
    bytes.shrink_to_fit();
    Ok(bytes.into())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).or_fault("cannot decode a value")
}

/// What a batch's own rows take, though they may be a slice of more.
pub fn slice_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

pub(crate) fn encode_array(array: &ArrayRef) -> Result<Vec<u8>, ArrowError> {
    let batch = RecordBatch::try_from_iter([("", array.clone())])?;
    let options = IpcWriteOptions::try_new(8, false, arrow::ipc::MetadataVersion::V5)?;
    let room = Vec::with_capacity(array.to_data().get_slice_memory_size()? + array.len() / 8 + 512);
    let mut writer = StreamWriter::try_new_with_options(room, batch.schema_ref(), options)?;
    writer.write(&batch)?;
    let mut encoded = writer.into_inner()?;
    encoded.shrink_to_fit();
    Ok(encoded)
}

pub(crate) fn decode_array(encoded: &[u8]) -> Result<ArrayRef, ArrowError> {
    let batch = StreamReader::try_new(encoded, None)?.next();
    Ok(Arc::clone(batch.ok_or_else(|| ArrowError::IpcError("there is no array".to_owned()))??.column(0)))
}

/// For `#[serde(with)]`, on a list of Arrow arrays.
pub(crate) mod arrays {
    use super::*;

    pub fn serialize<S: Serializer>(arrays: &[ArrayRef], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(arrays.iter().cloned().map(Cells))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ArrayRef>, D::Error> {
        Ok(Vec::<Cells>::deserialize(deserializer)?.into_iter().map(|cells| cells.0).collect())
    }
}

/// An Arrow array that serde can take.
#[derive(Clone, Debug)]
pub(crate) struct Cells(pub ArrayRef);

impl Cells {
    pub fn bytes(array: &ArrayRef) -> usize {
        array.get_buffer_memory_size()
    }
}

impl Serialize for Cells {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&encode_array(&self.0).map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode_array(<&[u8]>::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}
