//! Scores for a target of zeros and ones, whose prediction is the chance of a one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Beyond so many distinct predictions, those that agree in their leading bits count as ties.
const MOST_RANKS: usize = 1 << 17;
/// A forecast is taken to be no surer than this, so that one miss does not make the log loss infinite.
const LEAST_CHANCE: f64 = 1e-15;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BinaryErrors {
    /// Whether any target was neither 0 nor 1, and whether any prediction was no chance.
    has_other_target: bool,
    has_other_prediction: bool,
    log_loss: f64,
    /// The zeros and the ones, by the prediction's bits less the last `shift`.
    ranks: BTreeMap<u64, [u64; 2]>,
    shift: u32,
}

impl BinaryErrors {
    pub(super) fn add(&mut self, prediction: f64, target: f64) {
        if self.has_other_target || target != 0.0 && target != 1.0 {
            (self.has_other_target, self.ranks) = (true, BTreeMap::new());
            return;
        }
        self.has_other_prediction |= !(0.0..=1.0).contains(&prediction);
        self.log_loss -= libm::log(if target == 1.0 { prediction } else { 1.0 - prediction }.max(LEAST_CHANCE));
        let bits = (prediction + 0.0).to_bits();
        let ordered = if prediction < 0.0 { !bits } else { bits | 1 << 63 };
        self.ranks.entry(ordered >> self.shift).or_default()[target as usize] += 1;
        self.coarsen(self.shift);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.has_other_target |= other.has_other_target;
        self.has_other_prediction |= other.has_other_prediction;
        self.log_loss += other.log_loss;
        self.coarsen(other.shift.max(self.shift));
        self.count(&other.ranks, self.shift - other.shift);
        self.coarsen(self.shift);
    }

    fn count(&mut self, ranks: &BTreeMap<u64, [u64; 2]>, shift: u32) {
        for (rank, counts) in ranks {
            let own = self.ranks.entry(rank >> shift).or_default();
            *own = [own[0] + counts[0], own[1] + counts[1]];
        }
    }

    /// To the least shift from `least` on that leaves few enough ranks, which does not depend on the order of the rows.
    fn coarsen(&mut self, least: u32) {
        while self.shift < least || self.ranks.len() > MOST_RANKS {
            let ranks = std::mem::take(&mut self.ranks);
            self.count(&ranks, 4);
            self.shift += 4;
        }
    }

    pub(super) fn log_loss(&self, rows: u64) -> Option<f64> {
        (!self.has_other_target && !self.has_other_prediction && rows > 0).then(|| self.log_loss / rows as f64)
    }

    /// The chance that a one is ranked above a zero. A tie counts as half.
    pub(super) fn auc(&self) -> Option<f64> {
        let (mut zeros, mut ones, mut wins) = (0.0, 0.0, 0.0);
        for [tied_zeros, tied_ones] in self.ranks.values().map(|counts| counts.map(|count| count as f64)) {
            wins += tied_ones * (zeros + tied_zeros / 2.0);
            (zeros, ones) = (zeros + tied_zeros, ones + tied_ones);
        }
        (!self.has_other_target && zeros * ones > 0.0).then(|| wins / (zeros * ones))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_predictions_are_ranked_alike_however_they_are_divided() {
        // A one at prediction k beats the k + 1 zeros below it.
        let rows = Vec::from_iter((0..400_000).map(|row| (f64::from(row) / 4e5, f64::from(row % 2))));
        let auc = |parts: usize| {
            let mut all = BinaryErrors::default();
            for rows in rows.chunks(rows.len() / parts) {
                let mut part = BinaryErrors::default();
                rows.iter().for_each(|&(prediction, target)| part.add(prediction, target));
                all.merge(&part);
            }
            all.auc().unwrap()
        };
        assert!(auc(1) == auc(8) && (auc(1) - 0.500_002_5).abs() < 1e-5);
    }
}
