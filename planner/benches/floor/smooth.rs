//! `bench/smooth`, with lanes across items, and the scan's adjoint written out.

use std::array::from_fn;
use std::f32::consts::LN_2;
use std::path::Path;

use adsl_core::kernel::{LANES, Lanes};

use super::Fused;
use super::adam::Table;
use super::data::{WEEKS, YEAR, item_keys, sales};

const GROUPS_IN_BATCH: usize = 64 / LANES;

/// A vector, from a formula for one lane. With `from_fn` the formula may stay a call, and so scalar.
macro_rules! lanes {
    (|$lane:ident| $formula:expr) => {{
        let mut vector = [0.0_f32; LANES];
        for $lane in 0..LANES {
            vector[$lane] = $formula;
        }
        vector
    }};
}

pub struct Smooth {
    start: Table<1>,
    gain: Table<1>,
    lift: Table<YEAR>,
    stores: Vec<u32>,
    families: Vec<u32>,
    units: Vec<[Lanes<u8>; WEEKS]>,
}

impl Fused for Smooth {
    fn load(folder: &Path, order: &[u32]) -> Self {
        let [stores, families] = ["store", "family"].map(|name| item_keys(folder, name, order));
        let across = |items: &[[u8; WEEKS]]| from_fn(|week| from_fn(|lane| items[lane][week]));
        let units = sales(folder, order).chunks_exact(LANES).map(across).collect();
        let (start, gain) = (Table::new(&stores, 0.0, f32::MIN), Table::new(&families, 0.0, f32::MIN));
        Self { start, gain, lift: Table::new(&families, 0.0, f32::MIN), stores, families, units }
    }

    fn terms(&self) -> usize {
        self.units.len() * LANES * WEEKS
    }

    #[inline(always)]
    fn epoch(&mut self) -> f64 {
        let (mut loss, mut levels) = (0.0, [[0.0; LANES]; WEEKS]);
        let (mut season, mut inverse) = ([[0.0; LANES]; YEAR], [[0.0; LANES]; YEAR]);
        for (group, units) in self.units.iter().enumerate() {
            let (stores, families) = (&self.stores[group * LANES..][..LANES], &self.families[group * LANES..][..LANES]);
            let (mut start, mut logit) = ([0.0; LANES], [0.0; LANES]);
            for lane in 0..LANES {
                [start[lane], logit[lane]] = [self.start.get(stores[lane])[0], self.gain.get(families[lane])[0]];
                for (week, &lift) in season.iter_mut().zip(self.lift.get(families[lane])) {
                    week[lane] = lift;
                }
            }
            for (season, inverse) in season.as_flattened_mut().iter_mut().zip(inverse.as_flattened_mut()) {
                *season = exp(*season);
                *inverse = 1.0 / *season;
            }
            let (mut level, gain) = (lanes!(|lane| exp(start[lane])), lanes!(|lane| 1.0 / (1.0 + exp(-logit[lane]))));
            for (levels, units) in levels.as_chunks_mut::<YEAR>().0.iter_mut().zip(units.as_chunks::<YEAR>().0) {
                for week in 0..YEAR {
                    levels[week] = level;
                    let (sold, inverse) = (units[week], inverse[week]);
                    level =
                        lanes!(|lane| level[lane] + gain[lane] * (f32::from(sold[lane]) * inverse[lane] - level[lane]));
                    keep_order();
                }
            }

            let ([mut losses, mut d_level, mut d_gain], mut d_lift) = ([[0.0; LANES]; 3], [[0.0; LANES]; YEAR]);
            for (levels, units) in levels.as_chunks::<YEAR>().0.iter().zip(units.as_chunks::<YEAR>().0).rev() {
                for week in (0..YEAR).rev() {
                    let (level, sold, season, inverse) = (levels[week], units[week], season[week], inverse[week]);
                    let mean = lanes!(|lane| level[lane] * season[lane] + 0.01);
                    let seen = lanes!(|lane| f32::from(sold[lane]) * inverse[lane]);
                    let d_seasonal = lanes!(|lane| (1.0 - f32::from(sold[lane]) / mean[lane]) * season[lane]);
                    let d_seen = lanes!(|lane| d_level[lane] * gain[lane]);
                    losses = lanes!(|lane| losses[lane] + (mean[lane] - f32::from(sold[lane]) * log(mean[lane])));
                    d_gain = lanes!(|lane| d_gain[lane] + d_level[lane] * (seen[lane] - level[lane]));
                    d_lift[week] =
                        lanes!(|lane| d_lift[week][lane] + d_seasonal[lane] * level[lane] - d_seen[lane] * seen[lane]);
                    d_level = lanes!(|lane| d_level[lane] + d_seasonal[lane] - d_seen[lane]);
                    keep_order();
                }
            }
            let [losses, d_level, d_gain] = std::hint::black_box([losses, d_level, d_gain]);
            for lane in 0..LANES {
                loss += f64::from(losses[lane]);
                self.start.add(stores[lane], [d_level[lane] * levels[0][lane]]);
                self.gain.add(families[lane], [d_gain[lane] * gain[lane] * (1.0 - gain[lane])]);
                let mut slopes = [0.0; YEAR];
                for week in 0..YEAR {
                    slopes[week] = d_lift[week][lane];
                }
                self.lift.add(families[lane], slopes);
            }
            if (group + 1).is_multiple_of(GROUPS_IN_BATCH) {
                self.start.step();
                self.gain.step();
                self.lift.step();
            }
        }
        loss
    }
}

/// Keeps the compiler from vectorising across the weeks instead of the lanes.
#[inline(always)]
fn keep_order() {
    std::hint::black_box(());
}

/// For moderate arguments only, as is [`log`]. The standard library's would not become vector code.
#[inline(always)]
fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = x * (1.0 / LN_2) + ROUNDER;
    let rest = x - (shifted - ROUNDER) * LN_2;
    polynomial(rest, [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0])
        * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[inline(always)]
fn log(x: f32) -> f32 {
    let exponent = x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub(exponent.cast_unsigned() << 23));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 * LN_2 + ratio * polynomial(ratio * ratio, [3.5, 2.5, 1.5, 0.5])
}

/// From the inverses of its coefficients, the highest first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, divisors: [f32; N]) -> f32 {
    let mut sum = 1.0 / divisors[0];
    for divisor in &divisors[1..] {
        sum = sum * x + 1.0 / divisor;
    }
    sum
}
