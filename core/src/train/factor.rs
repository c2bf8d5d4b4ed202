//! The best product of two vectors for a matrix with missing cells.

const MOST_SWEEPS: usize = 1000;
const TOLERANCE: f64 = 1e-13;

/// The u and v that minimise Σ (a − uᵢ vⱼ)² over the given `([i, j], a)` cells, with equal norms and Σ u ≥ 0. A row
/// or a column that has no cell is NaN.
///
/// Each side is solved exactly for the other in turn. With no cell missing that is power iteration, and the result
/// is the first term of the SVD, √σ u₁ and √σ v₁.
pub fn rank_one(cells: &[([u32; 2], f64)], sizes: [usize; 2]) -> [Vec<f64>; 2] {
    // Positive, to meet a positive matrix's first vector; uneven, so that no symmetry makes it orthogonal to another's.
    let start: Vec<f64> = (0..sizes[1]).map(|column| 1.0 + 1.0 / (2.0 + column as f64).sqrt()).collect();
    let mut sides = [vec![0.0; sizes[0]], start];
    for _ in 0..MOST_SWEEPS {
        let before = sides[0].clone();
        for side in [0, 1] {
            sides[side] = solve(cells, side, sizes[side], &sides[1 - side]);
        }
        balance(&mut sides);
        let moves = sides[0].iter().zip(&before).map(|(now, before)| now - before);
        if norm(moves) <= TOLERANCE * norm(sides[0].iter().copied()) {
            break;
        }
    }
    sides
}

/// Least squares for one side, given the `other`.
fn solve(cells: &[([u32; 2], f64)], side: usize, size: usize, other: &[f64]) -> Vec<f64> {
    let mut sums = vec![None; size];
    for &(pair, cell) in cells {
        let (weight, [product, square]) =
            (other[pair[1 - side] as usize], sums[pair[side] as usize].get_or_insert([0.0; 2]));
        *product += cell * weight;
        *square += weight * weight;
    }
    let quotient = |[product, square]: [f64; 2]| if square == 0.0 { 0.0 } else { product / square };
    sums.into_iter().map(|sums| sums.map_or(f64::NAN, quotient)).collect()
}

fn balance([u, v]: &mut [Vec<f64>; 2]) {
    let sign = if u.iter().filter(|x| !x.is_nan()).sum::<f64>() < 0.0 { -1.0 } else { 1.0 };
    let factor = sign * (norm(v.iter().copied()) / norm(u.iter().copied())).sqrt();
    if factor.is_normal() {
        u.iter_mut().for_each(|x| *x *= factor);
        v.iter_mut().for_each(|x| *x /= factor);
    }
}

fn norm(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.filter(|x| !x.is_nan()).map(|x| x * x).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_cell_is_not_a_zero() {
        let cells = [([0, 0], 2.0), ([0, 1], 6.0), ([1, 0], 4.0)];
        let [u, v] = rank_one(&cells, [3, 2]);
        assert!((u[1] * v[1] - 12.0).abs() < 1e-9 && u[2].is_nan());
    }

    #[test]
    fn rows_that_sum_to_zero_are_factored() {
        let [u, v] = rank_one(&[([0, 0], 1.0), ([0, 1], -1.0), ([1, 0], 2.0), ([1, 1], -2.0)], [2, 2]);
        assert!((u[1] * v[1] + 2.0).abs() < 1e-12 && u[0] > 0.0);
    }
}
