//! How numbers go to disk and to other processes: as codes of a few bits each, wherever that gives them back exactly.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::dictionary::Dictionary;
use super::{Number, NumberType, Numbers, bits, with_type};
use crate::kernel::{Real, Simd};
use crate::{raw, with_numbers};

/// Fewer are not worth a look.
const LEAST_CODED: usize = 1 << 10;
/// A column with more distinct floats is given up early.
const MOST_ENTRIES: usize = 1 << 6;
const SCALES: [f64; 5] = [1.0, 10.0, 100.0, 1000.0, 10_000.0];
/// So many floats tell whether a scale is worth trying on all.
const SAMPLE: usize = 32;

#[derive(Serialize, Deserialize)]
struct Encoded<'a> {
    kind: NumberType,
    /// What the codes mean, how many they are, and their width. Without it the bytes are the numbers themselves.
    codes: Option<(Coding, usize, u8)>,
    #[serde(serialize_with = "raw::serialize")]
    bytes: &'a [u8],
}

#[derive(Serialize, Deserialize)]
enum Coding {
    Integers,
    /// Floats with a few decimal places, as prices and readings have. Each is (least + code) / scale.
    Decimals {
        least: i32,
        scale: f64,
    },
    Entries(Vec<f64>),
}

impl Serialize for Numbers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let packed = Simd::chosen().run(
            #[inline(always)]
            || {
                let (coding, codes) = if self.count() < LEAST_CODED { None } else { codes(self) }?;
                let width = bits::width_of(&codes);
                let mut packed = Vec::new();
                if bits::is_worth_packing(codes.len(), width, self.bytes().len()) {
                    packed.resize(bits::packed_bytes(codes.len(), width), 0);
                    bits::pack(&codes, width, &mut packed);
                }
                (!packed.is_empty()).then_some(((coding, codes.len(), width), packed))
            },
        );
        let (codes, packed) = packed.unzip();
        Encoded { kind: self.kind(), codes, bytes: packed.as_deref().unwrap_or(self.bytes()) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Encoded { kind, codes, bytes } = Encoded::deserialize(deserializer)?;
        match codes {
            None => Ok(with_type!(kind, |N| N::wrap(raw::items(bytes).collect()))),
            Some((coding, len, width @ 1..=32))
                if len / 8 <= bytes.len() && bits::packed_bytes(len, width) == bytes.len() =>
            {
                Ok(with_type!(kind, |N| N::wrap(coding.unpack(len, width, bytes))))
            }
            Some(_) => Err(serde::de::Error::custom("some numbers are cut short")),
        }
    }
}

#[inline(always)]
fn codes(numbers: &Numbers) -> Option<(Coding, Vec<u32>)> {
    match numbers {
        // Most bytes need most of their bits, which is soon seen.
        Numbers::U8(bytes) if bytes.iter().fold(0, |all, byte| all | byte) >= 16 => None,
        Numbers::U8(_) | Numbers::U16(_) | Numbers::I32(_) => Some((Coding::Integers, numbers.to_rows())),
        Numbers::I64(_) | Numbers::U64(_) => None,
        Numbers::F64(floats) if let Some(decimals) = decimals(floats) => Some(decimals),
        Numbers::F32(_) | Numbers::F64(_) => entries(numbers),
    }
}

fn entries(floats: &Numbers) -> Option<(Coding, Vec<u32>)> {
    let mut dictionary = Dictionary::new(MOST_ENTRIES);
    let codes = with_numbers!(floats, |floats| dictionary.encode(floats))?;
    let entries = with_numbers!(dictionary.into_entries(), |all| all.iter().map(|it| it.float()).collect());
    Some((Coding::Entries(entries), codes))
}

#[inline(always)]
fn decimals(floats: &[f64]) -> Option<(Coding, Vec<u32>)> {
    let sample = floats.iter().step_by(floats.len().div_ceil(SAMPLE));
    for scale in SCALES.into_iter().filter(|&scale| sample.clone().all(|&float| scaled(float, scale).1)) {
        let (mut codes, mut least, mut are_exact) = (vec![0; floats.len()], i32::MAX, true);
        for (code, &float) in codes.iter_mut().zip(floats) {
            let (integer, is_exact) = scaled(float, scale);
            (*code, least, are_exact) = (integer.cast_unsigned(), least.min(integer), are_exact & is_exact);
        }
        if are_exact {
            for code in &mut codes {
                *code = code.wrapping_sub(least.cast_unsigned());
            }
            return Some((Coding::Decimals { least, scale }, codes));
        }
    }
    None
}

/// The nearest integer, and whether it gives the float back.
#[inline(always)]
fn scaled(float: f64, scale: f64) -> (i32, bool) {
    let integer = (float * scale + f64::ROUNDER).to_bits() as i32;
    (integer, (f64::from(integer) / scale).to_bits() == float.to_bits())
}

impl Coding {
    fn unpack<N: Number>(&self, len: usize, width: u8, packed: &[u8]) -> Vec<N> {
        /// So many are zeroed and then filled, while they are in the cache.
        const AT_ONCE: usize = 4 * bits::BLOCK;
        let mut numbers = Vec::with_capacity(len);
        Simd::chosen().run(
            #[inline(always)]
            || {
                for packed in packed.chunks(bits::packed_bytes(AT_ONCE, width)) {
                    let first = numbers.len();
                    numbers.resize(len.min(first + AT_ONCE), N::default());
                    let into = &mut numbers[first..];
                    match *self {
                        Self::Integers => bits::unpack(packed, width, into, |code| N::of_integer(code.into())),
                        Self::Decimals { least, scale } => bits::unpack(packed, width, into, |code| {
                            N::of_float(f64::from(least.wrapping_add_unsigned(code)) / scale)
                        }),
                        Self::Entries(ref entries) => {
                            bits::unpack(packed, width, into, |code| N::of_float(entries[code as usize]));
                        }
                    }
                }
            },
        );
        numbers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_to_the_bit_and_take_only_the_bits_that_they_need() {
        const LEN: usize = 5001;
        // The sample passes over the odd one.
        let prices =
            |odd| Numbers::F64((0..LEN).map(|at| if at == 1 { odd } else { (at * 7) as f64 / 100.0 }).collect());
        let cases = [
            (prices(655.35), 16),
            (prices(-0.07), 16),
            (prices(0.0001), 22),
            (prices(-21_474_836.48), 32),
            (prices(21_474_836.48), 64),
            (prices(0.1 + 0.2), 64),
            (prices(-0.0), 64),
            (prices(f64::NAN), 64),
            (Numbers::F64((0..LEN).map(|at| [-0.0, 0.1 + 0.2, f64::INFINITY][at % 3]).collect()), 2),
            (Numbers::F32((0..LEN).map(|at| 1.0 / (at % 50) as f32).collect()), 6),
            (Numbers::F32((0..LEN).map(|at| 1.0 / at as f32).collect()), 32),
            (Numbers::U8((0..LEN).map(|at| at as u8 % 2).collect()), 1),
            (Numbers::U8((0..LEN).map(|at| at as u8 % 17).collect()), 8),
            (Numbers::U16((0..LEN).map(|at| at as u16 % 1000).collect()), 10),
            (Numbers::I32((0..LEN).map(|at| 100 * at as i32).collect()), 19),
            (Numbers::I32((0..LEN).map(|at| at as i32 - 1).collect()), 32),
            (Numbers::I64((0..LEN).map(|at| at as i64).collect()), 64),
        ];
        for (case, (numbers, bits)) in cases.into_iter().enumerate() {
            let encoded = postcard::to_stdvec(&numbers).unwrap();
            let decoded: Numbers = postcard::from_bytes(&encoded).unwrap();
            assert!(decoded.kind() == numbers.kind() && decoded.bytes() == numbers.bytes(), "case {case}");
            assert_eq!(8 * encoded.len() / LEN, bits, "case {case}");
        }
    }
}
