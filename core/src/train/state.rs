//! A parameter's rows with their optimiser state, and what a shard returns.

use serde::{Deserialize, Serialize};

use crate::ir::ParameterId;
use crate::kernel::Real;
use crate::kernel::math::select;

/// A parameter that the loss depends on, with its learning rate and its bounds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trained {
    pub id: ParameterId,
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

/// One row of a parameter: its value, the optimiser's momentum and variance, and the steps that it has taken.
pub type Row<T> = [T; 4];

/// What one shard returns from a task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delta<V> {
    /// The sum of the losses of the observations visited.
    pub loss: f64,
    /// For each trained parameter, its reached rows: as a round left them, or their sums in a pass of the finish.
    pub rows: Vec<Vec<V>>,
}

impl Trained {
    /// A merge's rounding can overshoot a bound, or zero, by a last bit.
    #[inline]
    pub fn settle<T: Real>(&self, [value, momentum, variance, steps]: Row<T>) -> Row<T> {
        let [low, high] = [T::of(self.low), T::of(self.high)];
        [
            select(value < low, low, select(value > high, high, value)),
            momentum,
            select(variance < T::ZERO, T::ZERO, variance),
            steps,
        ]
    }
}
