//! For `#[serde(with)]`: writes a vector as it lies in memory, which is many times faster than number by number.

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<T: Pod, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(items))
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    <&[u8]>::deserialize(deserializer).map(|bytes| items(bytes).collect())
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
