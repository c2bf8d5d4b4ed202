//! Numbers the distinct floats of a column. One that follows from a count, a category or a price list has few.

use super::{Number, NumberType, Numbers, bits};
use crate::kernel::{LANES, Lanes, Real, read_at};

const FREE: u16 = u16::MAX;
/// So that a search seldom goes past its first slot, which no branch could foresee.
const SLOTS_PER_ENTRY: usize = 8;

pub(crate) struct Dictionary {
    /// Open-addressed.
    codes: Vec<u16>,
    /// The bits of each float, as an `f64`.
    entries: Vec<u64>,
    widest: NumberType,
    has_overflowed: bool,
}

impl Dictionary {
    /// With room for about so many, and at most 8,192.
    pub fn new(room: usize) -> Self {
        let codes = vec![FREE; SLOTS_PER_ENTRY << room.clamp(1, 1 << 13).ilog2()];
        Self { codes, entries: Vec::new(), widest: NumberType::F32, has_overflowed: false }
    }

    /// `None` if one of them finds no room, and from then on.
    pub fn encode<N: Number>(&mut self, floats: &[N]) -> Option<Vec<u32>> {
        /// A column of many values is given up after so many.
        const AT_ONCE: usize = 1 << 8;
        let mut codes = Vec::with_capacity(floats.len());
        self.widest = self.widest.max(N::TYPE);
        for floats in floats.chunks(AT_ONCE) {
            if self.has_overflowed {
                break;
            }
            codes.extend(floats.iter().map(|float| u32::from(self.code(float.float().to_bits()))));
        }
        (!self.has_overflowed).then_some(codes)
    }

    /// [`FREE`] if there is no room.
    #[inline(always)]
    fn code(&mut self, bits: u64) -> u16 {
        let last = self.codes.len() - 1;
        let mut at = ((bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize & last;
        while let Some(&entry) = self.entries.get(usize::from(self.codes[at])) {
            if entry == bits {
                return self.codes[at];
            }
            at = (at + 1) & last;
        }
        if SLOTS_PER_ENTRY * self.entries.len() < self.codes.len() {
            self.codes[at] = self.entries.len() as u16;
            self.entries.push(bits);
        } else {
            self.has_overflowed = true;
        }
        self.codes[at]
    }

    pub fn into_entries(self) -> Numbers {
        let floats = self.entries.into_iter().map(f64::from_bits);
        match self.widest {
            NumberType::F32 => Numbers::F32(floats.map(|float| float as f32).collect()),
            _ => Numbers::F64(floats.collect()),
        }
    }
}

/// Fills `into` with those of a dictionary's `entries` that some `packed` codes stand for.
#[inline(always)]
pub(crate) fn decode<S: Real, T: Real>(entries: &[S], packed: &[u8], width: u8, into: &mut [Lanes<T>]) {
    const AT_ONCE: usize = 4;
    // By way of memory, as taking a vector apart lane by lane is far slower.
    let mut codes = [[0; LANES]; AT_ONCE];
    for (group, into) in into.chunks_mut(AT_ONCE).enumerate() {
        let codes = &mut codes[..into.len()];
        for (vector, codes) in codes.iter_mut().enumerate() {
            *codes = bits::vector_at(packed, width, group * AT_ONCE + vector);
        }
        read_at(entries, codes, into);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_stand_for_the_very_bits_until_there_is_no_room() {
        let mut dictionary = Dictionary::new(4);
        assert_eq!(dictionary.encode(&[0.0_f32, -0.0, 0.0, 0.5]), Some(vec![0, 1, 0, 2]));
        assert_eq!(dictionary.encode(&[0.5, 0.1_f64]), Some(vec![2, 3]));
        assert_eq!(dictionary.encode(&[0.5, 0.1_f32]), None);
        assert_eq!(dictionary.encode(&[0.5_f32]), None);
        assert_eq!(dictionary.into_entries().bytes(), bytemuck::cast_slice::<f64, u8>(&[0.0, -0.0, 0.5, 0.1]));
    }
}
