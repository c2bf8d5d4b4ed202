//! A sum of floats that does not depend on their order.
//!
//! The exponents are cut into fixed bins of 64 bits. Each term adds its bits to the integer of each bin that they fall
//! in, and only the highest two bins that any term reaches are kept. There is no carry between bins until the end, so
//! what a bin holds depends on the terms alone. Each term counts to within 2⁻⁶⁴ of the largest.

use bytemuck::{Pod, Zeroable};

/// Bit p of the bins is worth 2^(p − OFFSET). This puts the edges of two bins at 2⁴⁸ and 2⁻⁸⁰, so that the sums of
/// everyday amounts are exact.
const OFFSET: i32 = 1104;

const INFINITY: u32 = 1;
const NEGATIVE_INFINITY: u32 = 2;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable, serde::Serialize, serde::Deserialize)]
#[repr(C)]
pub struct Total {
    /// The highest bin, and the one below it. Each has room for 2⁶³ terms.
    bins: [i128; 2],
    pub terms: u64,
    /// The number of the highest bin.
    top: u32,
    /// Which infinities were among the terms. A NaN counts as both.
    infinities: u32,
}

impl Total {
    pub fn of(terms: &[f64]) -> Self {
        let mut total = Self::default();
        terms.iter().for_each(|&term| total.add(term));
        total
    }

    pub fn add(&mut self, term: f64) {
        self.terms += 1;
        if !term.is_finite() {
            self.infinities |= if term < 0.0 { 0 } else { INFINITY } | if term > 0.0 { 0 } else { NEGATIVE_INFINITY };
            return;
        }
        let (exponent, fraction) = ((term.to_bits() >> 52) as i32 & 0x7ff, term.to_bits() & ((1 << 52) - 1));
        let mantissa = fraction | u64::from(exponent > 0) << 52;
        let lowest_bit = (exponent.max(1) - 1075 + OFFSET) as u32;
        self.raise((lowest_bit + 52) / 64);
        let (bin, bits) = (lowest_bit / 64, u128::from(mantissa) << (lowest_bit % 64));
        for (bin, word) in [(bin, bits as u64), (bin + 1, (bits >> 64) as u64)] {
            self.add_to_bin(bin, if term < 0.0 { -i128::from(word) } else { i128::from(word) });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.terms += other.terms;
        self.infinities |= other.infinities;
        self.raise(other.top);
        self.add_to_bin(other.top, other.bins[0]);
        if other.top > 0 {
            self.add_to_bin(other.top - 1, other.bins[1]);
        }
    }

    /// Rounded once, to the nearest.
    pub fn sum(&self) -> f64 {
        match self.infinities {
            0 => {}
            INFINITY => return f64::INFINITY,
            NEGATIVE_INFINITY => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let (high, low) = (self.bins[0] + (self.bins[1] >> 64), self.bins[1] as u64);
        let scale = 64 * self.top as i32 - OFFSET;
        if high.unsigned_abs() < 1 << 62 {
            libm::scalbn((high << 64 | i128::from(low)) as f64, scale - 64)
        } else {
            // All that `low` can still do is break a tie.
            libm::scalbn((high | i128::from(low != 0)) as f64, scale)
        }
    }

    fn raise(&mut self, top: u32) {
        if top > self.top {
            self.bins = [0, if top == self.top + 1 { self.bins[0] } else { 0 }];
            self.top = top;
        }
    }

    fn add_to_bin(&mut self, bin: u32, bits: i128) {
        if let Some(kept) = self.bins.get_mut(self.top.wrapping_sub(bin) as usize) {
            *kept += bits;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn any_order_and_any_split_give_the_same_bits() {
        for seed in 0..500 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let (middle, spread) = (random.random_range(-900..900), random.random_range(1..120));
            let term = |_| libm::scalbn(random.random_range(-1.0..1.0), middle + random.random_range(-spread..spread));
            let mut terms = Vec::from_iter((0..60).map(term));
            let (expected, size) = (Total::of(&terms).sum(), terms.iter().map(|term| term.abs()).sum::<f64>());
            assert!((expected - terms.iter().sum::<f64>()).abs() <= 1e-14 * size, "seed {seed}");
            terms.shuffle(&mut random);
            let mut merged = Total::default();
            terms.chunks(random.random_range(1..20)).for_each(|chunk| merged.merge(&Total::of(chunk)));
            assert_eq!((merged.sum().to_bits(), merged.terms), (expected.to_bits(), 60), "seed {seed}");
        }
    }

    #[test]
    fn everyday_amounts_give_the_exact_sum_rounded_once() {
        for seed in 0..200 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let cents = |_| f64::from(random.random_range(-1_000_000_000..2_000_000_000) >> (seed % 28)) / 100.0;
            let terms = Vec::from_iter((0..1000).map(cents));
            let exact: i128 = terms.iter().map(|&term| libm::scalbn(term, 64) as i128).sum();
            assert_eq!(Total::of(&terms).sum(), libm::scalbn(exact as f64, -64), "seed {seed}");
        }
        assert_eq!(Total::of(&[0.1; 10]).sum(), 1.0);
        assert_eq!(Total::of(&[1e14, 1e-3, -1e14]).sum(), 1e-3);
    }

    #[test]
    fn a_tie_is_broken_by_the_lower_bin() {
        let (large, half_a_step) = (libm::scalbn(1.0, 47), libm::scalbn(1.0, -6));
        for sign in [1.0, -1.0] {
            assert_eq!(Total::of(&[sign * large, sign * half_a_step]).sum(), sign * large);
            assert_eq!(Total::of(&[sign * large, sign * half_a_step, sign * 1e-20]).sum(), sign * large.next_up());
            assert_eq!(Total::of(&[sign * large, sign * half_a_step, -sign * 1e-20]).sum(), sign * large);
        }
    }

    #[test]
    fn the_edges_of_the_floats_add_up_as_they_should() {
        for term in [0.0, 5e-324, -f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!([Total::of(&[term]).sum(), Total::of(&[term, 0.0, term]).sum()], [term, 2.0 * term]);
        }
        assert_eq!(Total::of(&[f64::MAX, f64::MAX, -f64::MAX]).sum(), f64::MAX);
        assert!(
            Total::of(&[1.0, f64::NAN]).sum().is_nan() && Total::of(&[f64::INFINITY, f64::NEG_INFINITY]).sum().is_nan()
        );
    }
}
