//! Packs small integers into a few bits each. Each lane has a stream of words of its own, so one shift unpacks a vector.

use crate::kernel::{LANES, Lanes};

const WORD: usize = u32::BITS as usize;
const VECTOR: usize = size_of::<Lanes<u32>>();

/// So many integers end with a word, whatever their width, so those after them can be unpacked by themselves.
pub(crate) const BLOCK: usize = WORD * LANES;

/// The bits that the greatest needs, and at least one.
#[inline(always)]
pub(crate) fn width_of(integers: &[u32]) -> u8 {
    let mut all = 1;
    for integer in integers {
        all |= integer;
    }
    all.ilog2() as u8 + 1
}

/// The places of the bits that are set. Their number is known beforehand, so no loop over them need ask for room.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let place = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        place
    })
}

/// The bytes that so many integers take.
pub(crate) fn packed_bytes(len: usize, width: u8) -> usize {
    (len.div_ceil(LANES) * usize::from(width)).div_ceil(WORD) * VECTOR
}

/// Whether that saves half a byte on each, against their `plain` bytes. Less would not pay for unpacking them.
pub(crate) fn is_worth_packing(len: usize, width: u8, plain: usize) -> bool {
    packed_bytes(len, width) + len / 2 <= plain && len > 0
}

/// Fills the [`packed_bytes`].
#[inline(always)]
pub(crate) fn pack(integers: &[u32], width: u8, into: &mut [u8]) {
    let (vectors, rest) = integers.as_chunks::<LANES>();
    let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0));
    let (into, mut word, mut words, mut shift) = (into.as_chunks_mut::<VECTOR>().0, 0, [0_u32; LANES], 0);
    for vector in 0..integers.len().div_ceil(LANES) {
        let integers = vectors.get(vector).unwrap_or(&last);
        for lane in 0..LANES {
            words[lane] |= integers[lane] << shift;
        }
        into[word] = bytemuck::cast(words);
        if shift + usize::from(width) >= WORD {
            for lane in 0..LANES {
                words[lane] = integers[lane] >> 1 >> (WORD - 1 - shift);
            }
            word += 1;
        }
        shift = (shift + usize::from(width)) % WORD;
    }
    if let Some(into) = into.get_mut(word) {
        *into = bytemuck::cast(words);
    }
}

/// Fills `into` with what `convert` makes of each integer.
#[inline(always)]
pub(crate) fn unpack<T>(packed: &[u8], width: u8, into: &mut [T], convert: impl Fn(u32) -> T) {
    let (vectors, rest) = into.as_chunks_mut::<LANES>();
    for (vector, to) in vectors.iter_mut().enumerate() {
        let integers = vector_at(packed, width, vector);
        for lane in 0..LANES {
            to[lane] = convert(integers[lane]);
        }
    }
    if !rest.is_empty() {
        for (to, integer) in rest.iter_mut().zip(vector_at(packed, width, vectors.len())) {
            *to = convert(integer);
        }
    }
}

#[inline(always)]
pub(super) fn vector_at(packed: &[u8], width: u8, vector: usize) -> Lanes<u32> {
    let words = packed.as_chunks::<VECTOR>().0;
    let (first, mask) = (vector * usize::from(width), u32::MAX >> (WORD - usize::from(width)));
    let (shift, last) = (first % WORD, first + usize::from(width) - 1);
    // Where both are one word, the mask takes off what the second adds.
    let (mut integers, high): (Lanes<u32>, Lanes<u32>) =
        (bytemuck::cast(words[first / WORD]), bytemuck::cast(words[last / WORD]));
    for lane in 0..LANES {
        integers[lane] = (integers[lane] >> shift | high[lane] << ((WORD - shift) % WORD)) & mask;
    }
    integers
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn integers_of_every_width_come_back_however_many_they_are() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        for (width, len) in (1..=32).flat_map(|width| [0, 1, 16, 47, 256, 512, 1001].map(|len| (width, len))) {
            let integers = Vec::from_iter((0..len).map(|_| random.random::<u32>() >> (32 - width)));
            assert!(width_of(&integers) <= width && (len < 256 || width_of(&integers) == width));
            let (mut packed, mut unpacked) = (vec![0xff; packed_bytes(len, width)], vec![0; len]);
            pack(&integers, width, &mut packed);
            unpack(&packed, width, &mut unpacked, |integer| integer);
            assert_eq!(unpacked, integers, "{width} bits");
        }
    }
}
