//! For `#[serde(with)]`: integers of which most fit a byte, as the counts of a large table's rows do.

use bytemuck::Pod;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::raw;

/// Stands for the next of the large integers.
const ESCAPE: u8 = u8::MAX;

#[derive(Serialize, Deserialize)]
struct Encoded<'a> {
    #[serde(serialize_with = "raw::serialize")]
    bytes: &'a [u8],
    #[serde(with = "raw")]
    large: Vec<u32>,
}

pub fn serialize<S: Serializer>(integers: &[u32], serializer: S) -> Result<S::Ok, S::Error> {
    let bytes = Vec::from_iter(integers.iter().map(|&integer| integer.min(ESCAPE.into()) as u8));
    let large = integers.iter().copied().filter(|&integer| integer >= ESCAPE.into()).collect();
    Encoded { bytes: &bytes, large }.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u32>, D::Error> {
    Encoded::deserialize(deserializer)?.decode().ok_or_else(|| D::Error::custom("some integers are cut short"))
}

impl Encoded<'_> {
    /// Most runs have no escape, and are taken as vectors.
    fn decode(self) -> Option<Vec<u32>> {
        const RUN: usize = 32;
        let (mut integers, mut large) = (Vec::with_capacity(self.bytes.len()), self.large.into_iter());
        for bytes in self.bytes.chunks(RUN * RUN) {
            let first = integers.len();
            integers.extend(bytes.iter().map(|&byte| u32::from(byte)));
            for (bytes, integers) in bytes.chunks(RUN).zip(integers[first..].chunks_mut(RUN)) {
                if bytes.iter().fold(false, |any, &byte| any | (byte == ESCAPE)) {
                    for integer in integers.iter_mut().filter(|integer| **integer == u32::from(ESCAPE)) {
                        *integer = large.next()?;
                    }
                }
            }
        }
        Some(integers)
    }
}

/// The same for integers that mostly rise in small steps, as the rows that a round reaches do.
pub mod rising {
    use super::*;

    pub fn serialize<T: Pod, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
        let mut last = 0;
        let step = |&integer: &u32| integer.wrapping_sub(std::mem::replace(&mut last, integer));
        super::serialize(&Vec::from_iter(bytemuck::cast_slice(items).iter().map(step)), serializer)
    }

    pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
        let (mut integers, mut sum) = (super::deserialize(deserializer)?, 0_u32);
        for integer in &mut integers {
            sum = sum.wrapping_add(*integer);
            *integer = sum;
        }
        Ok(bytemuck::cast_vec(integers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Both(#[serde(with = "super")] Vec<u32>, #[serde(with = "rising")] Vec<u32>);

    #[test]
    fn any_integers_come_back_and_small_ones_take_a_byte() {
        let odd = Vec::from_iter([0, 254, 255, 256, u32::MAX, 7, 262, 1 << 31, 255].into_iter().cycle().take(2500));
        let usual = Both((0..5000).map(|at| at % 255).collect(), (0..5000).map(|at| 1_000_000 + 3 * at).collect());
        assert!(postcard::to_stdvec(&usual).unwrap().len() < 10_020);
        for both in [Both(Vec::new(), Vec::new()), Both(odd.clone(), odd), usual] {
            assert_eq!(postcard::from_bytes::<Both>(&postcard::to_stdvec(&both).unwrap()).unwrap(), both);
        }
        assert!(postcard::from_bytes::<Both>(&[1, ESCAPE, 0, 0, 0]).is_err());
    }
}
