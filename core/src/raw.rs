//! For `#[serde(with)]`: writes a vector as it lies in memory, which is many times faster than number by number.

use bytemuck::checked::try_pod_read_unaligned;
use bytemuck::{CheckedBitPattern, NoUninit, Pod};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<T: NoUninit, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(items))
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    <&[u8]>::deserialize(deserializer).map(|bytes| items(bytes).collect())
}

/// As [`deserialize`], where not all bits make an item.
pub fn deserialize_checked<'de, T: CheckedBitPattern, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = <&[u8]>::deserialize(deserializer)?.chunks(size_of::<T>());
    let mut all = Vec::with_capacity(items.len());
    for item in items {
        all.push(try_pod_read_unaligned(item).map_err(serde::de::Error::custom)?);
    }
    Ok(all)
}

/// The items that some bytes hold, wherever those lie.
#[inline]
pub fn items<T: Pod>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// A vector as it lies in memory, without a copy.
pub fn into_bytes<T: Pod + Send>(items: Vec<T>) -> Bytes {
    struct Items<T>(Vec<T>);
    impl<T: Pod> AsRef<[u8]> for Items<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    Bytes::from_owner(Items(items))
}
