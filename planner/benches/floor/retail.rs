//! `bench/retail`, with lanes along the weeks of the year.

use std::array::from_fn;
use std::path::Path;

use super::Fused;
use super::adam::Table;
use super::data::{WEEKS, YEAR, item_keys, sales};

const BATCH: usize = 64;

pub struct Retail {
    /// Store, color and size, with each item's key.
    factors: [(Table<1>, Vec<u32>); 3],
    season: Table<YEAR>,
    families: Vec<u32>,
    units: Vec<[u8; WEEKS]>,
}

impl Fused for Retail {
    fn load(folder: &Path, order: &[u32]) -> Self {
        let keys = |name| item_keys(folder, name, order);
        let factors = ["store", "color", "size"].map(keys).map(|keys| (Table::new(&keys, 1.0, 0.01), keys));
        let (families, units) = (keys("family"), sales(folder, order));
        Self { factors, season: Table::new(&families, 1.0, 0.01), families, units }
    }

    fn terms(&self) -> usize {
        self.units.len() * WEEKS
    }

    #[inline(always)]
    fn epoch(&mut self) -> f64 {
        let mut loss = 0.0;
        for (item, units) in self.units.iter().enumerate() {
            let [a, b, c] = self.factors.each_ref().map(|(table, keys)| table.get(keys[item])[0]);
            let (level, season) = (a * b * c, self.season.get(self.families[item]));
            let (mut slopes, mut squares) = ([0.0; YEAR], [0.0; YEAR]);
            for year in units.as_chunks::<YEAR>().0 {
                for week in 0..YEAR {
                    let error = level * season[week] - f32::from(year[week]);
                    slopes[week] += 2.0 * error;
                    squares[week] += error * error;
                }
            }
            loss += f64::from(total(squares));
            let slope = total(from_fn(|week| slopes[week] * season[week]));
            self.season.add(self.families[item], slopes.map(|slope| slope * level));
            for ((table, keys), others) in self.factors.iter_mut().zip([b * c, a * c, a * b]) {
                table.add(keys[item], [slope * others]);
            }
            if (item + 1).is_multiple_of(BATCH) {
                self.season.step();
                self.factors.iter_mut().for_each(|(table, _)| table.step());
            }
        }
        loss
    }
}

/// In four lanes, as the compiler may not reorder a sum.
#[inline(always)]
fn total(terms: [f32; YEAR]) -> f32 {
    let add = |sums: [f32; 4], terms: &[f32; 4]| from_fn(|lane| sums[lane] + terms[lane]);
    terms.as_chunks().0.iter().fold([0.0; 4], add).iter().sum()
}
