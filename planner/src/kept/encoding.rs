//! The values that can be kept, and their bytes.

use adsl_core::train::{ReachedRows, ShardRound};
use bytes::Bytes;

use crate::codec::{decode, encode, encode_sized};
use crate::error::{Context, Result};

/// A value that can go to disk, or to another process.
pub trait Spill: Sized {
    /// The memory that it takes.
    fn bytes(&self) -> usize;
    fn to_bytes(&self) -> Result<Bytes>;
    fn from_bytes(bytes: Bytes) -> Result<Self>;

    /// Its bytes, where they need not lie together.
    fn to_chunks(&self) -> Result<Vec<Bytes>> {
        Ok(vec![self.to_bytes()?])
    }
}

/// Implements [`Spill`] by serde, for a type that has its own method `bytes`.
#[macro_export]
macro_rules! spill_by_serde {
    ($type:ty) => {
        impl $crate::kept::Spill for $type {
            fn bytes(&self) -> usize {
                <$type>::bytes(self)
            }

            fn to_bytes(&self) -> $crate::error::Result<bytes::Bytes> {
                $crate::codec::encode_sized(self, <$type>::bytes(self))
            }

            fn from_bytes(bytes: bytes::Bytes) -> $crate::error::Result<Self> {
                $crate::codec::decode(&bytes)
            }
        }
    };
}

/// A round is read in every epoch, so its batches are used where they lie. They come first, then all else, and then
/// their length.
impl Spill for ShardRound {
    fn bytes(&self) -> usize {
        ShardRound::bytes(self)
    }

    fn to_bytes(&self) -> Result<Bytes> {
        Ok(self.to_chunks()?.concat().into())
    }

    fn to_chunks(&self) -> Result<Vec<Bytes>> {
        let round = self.compact();
        let (rest, length) = (encode(&round)?, round.contents().map(Bytes::len).sum::<usize>().to_le_bytes());
        Ok(round.contents().cloned().chain([rest, Bytes::from_owner(length)]).collect())
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        const DAMAGED: &str = "cannot read a shard back";
        let rest = bytes.split_last_chunk().and_then(|(all, length)| all.get(usize::from_le_bytes(*length)..));
        let round: Self = decode(rest.ok_or("it has no end").or_fault(DAMAGED)?)?;
        round.with_contents(bytes).ok_or("it is cut short").or_fault(DAMAGED)
    }
}

impl Spill for Vec<ReachedRows> {
    fn bytes(&self) -> usize {
        self.iter().map(|rows| (rows.starts.len() + rows.offsets.len() + rows.reach.len()) * size_of::<u32>()).sum()
    }

    fn to_bytes(&self) -> Result<Bytes> {
        encode_sized(self, self.bytes())
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        decode(&bytes)
    }
}

impl Spill for Bytes {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn to_bytes(&self) -> Result<Bytes> {
        Ok(self.clone())
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        Ok(bytes)
    }
}
