//! A set of small integers that numbers its members in order, in a quarter of a byte for each that it could have.

use fixedbitset::FixedBitSet;

/// The rank of a value that is not in the set.
pub(crate) const MISSING: u32 = u32::MAX;

const WORD: usize = usize::BITS as usize;

/// Each word of bits, and how many are set before it.
pub(crate) struct RankedBits(Vec<(usize, u32)>);

impl RankedBits {
    pub fn new(members: &FixedBitSet) -> Self {
        let rank =
            |before: &mut u32, &word: &usize| Some((word, std::mem::replace(before, *before + word.count_ones())));
        Self(members.as_slice().iter().scan(0, rank).collect())
    }

    /// How many members are less, or [`MISSING`] if it is none.
    #[inline(always)]
    pub fn rank(&self, member: usize) -> u32 {
        match self.0.get(member / WORD) {
            Some((word, before)) if word >> (member % WORD) & 1 == 1 => {
                before + (word & ((1 << (member % WORD)) - 1)).count_ones()
            }
            _ => MISSING,
        }
    }
}
