//! The quadratic model of one block, in the eigenvectors of its Hessian.

use super::face::Face;
use super::vectors::{add_scaled, dot};

/// An eigenvalue below this share of the largest is rounding.
pub(super) const NULL: f64 = 1e-24;

#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub rows: &'a [usize],
    /// The eigenvectors end to end, each of length 1 by the `scale`. A row that is not free has a vector of
    /// zeros.
    pub basis: &'a [f64],
    pub values: &'a [f64],
    /// For all rows, as in [`super::curvature::Curvature`].
    pub diagonal: &'a [f64],
    pub spread: &'a [f64],
    pub scale: &'a [f64],
}

impl Block<'_> {
    pub fn vectors(&self) -> impl Iterator<Item = (&[f64], f64)> {
        self.basis.chunks(self.rows.len()).zip(self.values.iter().copied())
    }

    pub fn largest(&self) -> f64 {
        self.values.iter().fold(0.0, |largest, value| value.abs().max(largest))
    }

    /// The product of each eigenvector with the block's rows of something.
    pub fn coordinates(&self, of: impl Fn(usize) -> f64) -> Vec<f64> {
        let own = Vec::from_iter(self.rows.iter().map(|&row| of(row)));
        self.vectors().map(|(vector, _)| dot(vector, &own)).collect()
    }

    /// The sum of the eigenvectors, with these weights.
    pub fn combine(&self, coordinates: &[f64]) -> Vec<f64> {
        let mut sum = vec![0.0; self.rows.len()];
        self.vectors().zip(coordinates).for_each(|((vector, _), &weight)| add_scaled(&mut sum, weight, vector));
        sum
    }

    /// The slope along each eigenvector, or zero where it is only the rounding of the gradient.
    pub fn slopes(&self, face: &Face) -> Vec<f64> {
        let Self { spread, scale, .. } = *self;
        let free = self.rows.iter().filter(|&&row| face.is_free[row]);
        let size: f64 = free.map(|&row| (spread[row] + face.slope[row] * face.slope[row]) / scale[row]).sum();
        let mut slopes = self.coordinates(|row| face.slope[row]);
        slopes.iter_mut().filter(|slope| slope.abs() < 1e-14 * size.sqrt()).for_each(|slope| *slope = 0.0);
        slopes
    }

    /// Twice what Newton's step would gain.
    pub fn decrement(&self, slopes: &[f64]) -> f64 {
        slopes.iter().zip(self.values).filter(|(slope, _)| **slope != 0.0).map(|(a, value)| a * a / value.abs()).sum()
    }

    /// The scatter of the observations, in units of the objective. A decrement of this is a step of one standard error.
    pub fn dispersion(&self, face: &Face) -> f64 {
        let Self { spread, diagonal, .. } = *self;
        let curved = self.rows.iter().filter(|&&row| face.is_free[row] && diagonal[row] != 0.0 && spread[row] > 0.0);
        curved.map(|&row| spread[row] / diagonal[row].abs()).reduce(f64::min).unwrap_or(0.0)
    }

    /// Whether Newton's step is within √`tolerance` standard errors, or lost in the rounding of the `point`.
    pub fn is_level(&self, face: &Face, point: &[f64], tolerance: f64) -> bool {
        let (Self { spread, diagonal, .. }, decrement) = (*self, self.decrement(&self.slopes(face)));
        let size: f64 = self.rows.iter().map(|&row| diagonal[row].abs() * point[row] * point[row]).sum();
        let is_slight = |&row: &usize| face.slope[row] * face.slope[row] <= tolerance * spread[row];
        decrement <= 1e-27 * size || decrement <= tolerance * self.dispersion(face) && self.rows.iter().all(is_slight)
    }

    /// The eigenvector along which the objective curves down most, if it clearly does.
    pub fn concave(&self) -> Option<usize> {
        let lowest = (0..self.values.len()).min_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        lowest.filter(|&lowest| self.values[lowest] < -1e-6 * self.largest())
    }

    /// Newton's step, downhill also where the objective curves down. With no curvature it follows the slope.
    pub fn newton_step(&self, slopes: &[f64]) -> Vec<f64> {
        let along = |(slope, value): (&f64, &f64)| -slope / if *value == 0.0 { 1.0 } else { value.abs() };
        slopes.iter().zip(self.values).map(along).collect()
    }

    /// That step, damped until it is about within `radius` (Moré and Sorensen).
    pub fn step(&self, slopes: &[f64], radius: f64) -> Vec<f64> {
        // No one coordinate may be beyond the radius, which gives a damping to start from.
        let least = |(slope, value): (&f64, &f64)| slope.abs() / radius - value.abs();
        let mut damping = slopes.iter().zip(self.values).map(least).fold(0.0, f64::max);
        loop {
            let stiffness = |at: usize| (self.values[at].abs() + damping).max(f64::MIN_POSITIVE);
            let step = Vec::from_iter((0..slopes.len()).map(|at| -slopes[at] / stiffness(at)));
            let length = dot(&step, &step).sqrt();
            let softness: f64 = (0..step.len()).map(|at| (step[at] / length).powi(2) / stiffness(at)).sum();
            let more = damping + (length / radius - 1.0) / softness;
            if !(length > 1.05 * radius && more > damping) {
                return step;
            }
            damping = more;
        }
    }

    /// What the model says that a step gains, in the coordinates of the eigenvectors.
    pub fn predicted_gain(&self, slopes: &[f64], step: &[f64]) -> f64 {
        (0..step.len()).map(|at| -step[at] * (slopes[at] + 0.5 * self.values[at] * step[at])).sum()
    }

    /// Those that have a part in an eigenvector whose value is at most this `share` of the largest.
    pub fn rows_flatter_than(&self, share: f64) -> Vec<usize> {
        let flat = self.vectors().filter(|(_, value)| value.abs() <= share * self.largest());
        let parts = flat.flat_map(|(vector, _)| self.rows.iter().copied().zip(vector));
        parts.filter(|(row, part)| part.abs() * self.scale[*row].sqrt() > 1e-6).map(|(row, _)| row).collect()
    }

    /// The eigenvalues of a positive definite matrix that is otherwise like the Hessian.
    pub fn positive_values(&self) -> impl Iterator<Item = f64> {
        let largest = self.largest();
        let positive = move |value: &f64| match value.abs() {
            size if size <= NULL * largest => {
                if largest > 0.0 {
                    largest
                } else {
                    1.0
                }
            }
            size => size.max(1e-15 * largest),
        };
        self.values.iter().map(positive)
    }
}
