//! Jacobi's method, which finds even the tiny eigenvalues of a graded matrix to full precision. It needs no function but
//! the square root, so its bits are the same everywhere.

/// The eigenvalues of a symmetric `matrix` of `size` rows. The vectors in `basis`, which lie end to end, are rotated
/// along: unit vectors become the eigenvectors.
pub(super) fn diagonalize(matrix: &mut [f64], basis: &mut [f64], size: usize) -> Vec<f64> {
    const MOST_SWEEPS: usize = 40;
    for _ in 0..MOST_SWEEPS {
        let mut has_rotated = false;
        for (p, q) in (0..size).flat_map(|q| (0..q).map(move |p| (p, q))) {
            let [first, between, second] = [p * size + p, p * size + q, q * size + q].map(|at| matrix[at]);
            if between.abs() <= f64::EPSILON * first.abs().sqrt() * second.abs().sqrt() {
                continue;
            }
            let ratio = (second - first) / (2.0 * between);
            let tangent = ratio.signum() / (ratio.abs() + (1.0 + ratio * ratio).sqrt());
            let cosine = 1.0 / (1.0 + tangent * tangent).sqrt();
            let rotate = |numbers: &mut [f64], a: usize, b: usize| {
                let (x, y) = (numbers[a], numbers[b]);
                (numbers[a], numbers[b]) = (cosine * (x - tangent * y), cosine * (y + tangent * x));
            };
            for other in 0..size {
                rotate(basis, p * size + other, q * size + other);
                if other != p && other != q {
                    rotate(matrix, p * size + other, q * size + other);
                    rotate(matrix, other * size + p, other * size + q);
                }
            }
            (matrix[p * size + p], matrix[q * size + q]) = (first - tangent * between, second + tangent * between);
            (matrix[p * size + q], matrix[q * size + p], has_rotated) = (0.0, 0.0, true);
        }
        if !has_rotated {
            break;
        }
    }
    (0..size).map(|row| matrix[row * size + row]).collect()
}

pub(super) fn identity(size: usize) -> Vec<f64> {
    (0..size * size).map(|at| f64::from(at / size == at % size)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::finish::vectors::dot;

    #[test]
    fn it_finds_eigenvectors_and_a_value_far_below_the_rounding_of_the_others() {
        let matrix = [2.0, 1.0, 0.0, 1.0, 2.0, 1e-20, 0.0, 1e-20, 1e-30];
        let mut vectors = identity(3);
        let values = diagonalize(&mut matrix.clone(), &mut vectors, 3);
        for (vector, value) in vectors.chunks(3).zip(&values) {
            assert!(matrix.chunks(3).zip(vector).all(|(row, own)| (dot(row, vector) - value * own).abs() < 1e-15));
        }
        assert!((values[2] / (1e-30 - 2e-40 / 3.0) - 1.0).abs() < 1e-14, "{values:?}");
    }
}
