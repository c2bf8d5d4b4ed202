//! Bounds, and the two sides of an `abs`.

/// Where a step may go from the current point. The objective is smooth there.
pub(super) struct Face {
    /// The gradient, on the side of an `abs` that a row will take. Zero where a row is not free.
    pub slope: Vec<f64>,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    pub is_free: Vec<bool>,
}

impl Face {
    pub fn clamp(&self, row: usize, value: f64) -> f64 {
        value.clamp(self.low[row], self.high[row])
    }

    pub fn project(&self, point: &[f64], length: f64, step: &[f64]) -> Vec<f64> {
        (0..point.len()).map(|row| self.clamp(row, point[row] + length * step[row])).collect()
    }
}
