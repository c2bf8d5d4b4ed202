//! `bench/smooth`, with lanes across items, and the scan's adjoint written out.

use std::array::from_fn;
use std::f32::consts::LN_2;
use std::path::Path;

use adsl_core::kernel::{LANES, Lanes};
use arrow::datatypes::{Float32Type, UInt32Type};

use super::Fused;
use super::adam::Table;
use super::data::{WEEKS, YEAR, column};

const GROUPS_IN_BATCH: usize = 64 / LANES;

pub struct Smooth {
    start: Table<1>,
    gain: Table<1>,
    lift: Table<YEAR>,
    stores: Vec<u32>,
    families: Vec<u32>,
    units: Vec<[Lanes<f32>; WEEKS]>,
}

impl Fused for Smooth {
    fn load(folder: &Path) -> Self {
        let [stores, families] = ["store", "family"].map(|name| column::<UInt32Type>(folder, "items", name));
        let across = |items: &[f32]| from_fn(|week| from_fn(|lane| items[lane * WEEKS + week]));
        let units = column::<Float32Type>(folder, "sales", "units").chunks_exact(LANES * WEEKS).map(across).collect();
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
            let (mut level, mut gain) = ([0.0; LANES], [0.0; LANES]);
            for lane in 0..LANES {
                level[lane] = exp(self.start.get(stores[lane])[0]);
                gain[lane] = 1.0 / (1.0 + exp(-self.gain.get(families[lane])[0]));
                season.iter_mut().zip(self.lift.get(families[lane])).for_each(|(week, &lift)| week[lane] = lift);
            }
            for (season, inverse) in season.as_flattened_mut().iter_mut().zip(inverse.as_flattened_mut()) {
                *season = exp(*season);
                *inverse = 1.0 / *season;
            }
            for (week, before) in levels.iter_mut().enumerate() {
                *before = level;
                for lane in 0..LANES {
                    level[lane] += gain[lane] * (units[week][lane] * inverse[week % YEAR][lane] - level[lane]);
                }
            }

            let ([mut losses, mut d_level, mut d_gain], mut d_lift) = ([[0.0; LANES]; 3], [[0.0; LANES]; YEAR]);
            for week in (0..WEEKS).rev() {
                let (season, inverse, d_lift) = (season[week % YEAR], inverse[week % YEAR], &mut d_lift[week % YEAR]);
                for lane in 0..LANES {
                    let (level, sold) = (levels[week][lane], units[week][lane]);
                    let (mean, seen) = (level * season[lane] + 0.01, sold * inverse[lane]);
                    let d_seasonal = (1.0 - sold / mean) * season[lane];
                    losses[lane] += mean - sold * log(mean);
                    d_gain[lane] += d_level[lane] * (seen - level);
                    d_lift[lane] += d_seasonal * level - d_level[lane] * gain[lane] * seen;
                    d_level[lane] = d_level[lane] * (1.0 - gain[lane]) + d_seasonal;
                }
            }
            for lane in 0..LANES {
                loss += f64::from(losses[lane]);
                self.start.add(stores[lane], [d_level[lane] * levels[0][lane]]);
                self.gain.add(families[lane], [d_gain[lane] * gain[lane] * (1.0 - gain[lane])]);
                self.lift.add(families[lane], from_fn(|week| d_lift[week][lane]));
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

/// For moderate arguments only, as is [`log`]. The standard library's would not become vector code.
#[inline(always)]
fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = x * (1.0 / LN_2) + ROUNDER;
    let rest = x - (shifted - ROUNDER) * LN_2;
    let series =
        [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0].iter().fold(0.0, |sum, factorial| sum * rest + 1.0 / factorial);
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[inline(always)]
fn log(x: f32) -> f32 {
    let exponent = x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub(exponent.cast_unsigned() << 23));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 * LN_2 + ratio * [7.0, 5.0, 3.0, 1.0].iter().fold(0.0, |sum, odd| sum * (ratio * ratio) + 2.0 / odd)
}
