//! Compares predictions with the targets that a fit did not see.

use adsl_core::ir::Node;
use adsl_core::train::State;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::scan::{Evaluated, Query};

/// Sums over held-out rows, where an error is the prediction less the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub rows: u64,
    pub absolute_target: f64,
    pub error: f64,
    pub absolute_error: f64,
    pub squared_error: f64,
}

impl std::ops::AddAssign for Errors {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.absolute_target += other.absolute_target;
        self.error += other.error;
        self.absolute_error += other.absolute_error;
        self.squared_error += other.squared_error;
    }
}

impl Problem {
    /// The target, whether it is known, its clock and its prediction.
    fn scored(&self) -> Option<[Node; 4]> {
        let target = self.model.target.as_ref()?;
        Some([target.actual.value, target.actual.known, target.clock?, target.prediction?])
    }

    pub fn score_pieces(&self) -> u32 {
        self.scored()
            .map_or(0, |nodes| Query::new(&self.observations(), self.inputs(&self.start), &nodes).pieces() as u32)
    }

    /// Scores the known targets from `origin` on.
    pub fn score(&self, piece: u32, origin: f64, state: &State) -> Errors {
        let (mut errors, Some(nodes)) = (Errors::default(), self.scored()) else { return Errors::default() };
        let Evaluated { rows, columns } =
            Query::new(&self.observations(), self.inputs(state), &nodes).evaluate_piece(None, piece as usize);
        for [target, known, clock, prediction] in
            (0..rows.len()).map(|row| [0, 1, 2, 3].map(|column| columns[column][row]))
        {
            if known != 0.0 && clock >= origin {
                let error = prediction - target;
                errors += Errors {
                    rows: 1,
                    absolute_target: target.abs(),
                    error,
                    absolute_error: error.abs(),
                    squared_error: error * error,
                };
            }
        }
        errors
    }
}
