//! The Hessian's diagonal blocks. With their eigenvalues made positive, they are the *metric* M.

use super::block::Block;

pub(super) struct Curvature {
    pub diagonal: Vec<f64>,
    /// The sum of the squares of the observations' gradients.
    pub spread: Vec<f64>,
    /// Positive. A step's square length is Σ scale × step².
    pub scale: Vec<f64>,
    pub groups: Vec<Blocks>,
    pub valleys: Vec<Valley>,
}

/// Raising a row, and lowering the finer rows within it, changes only penalties. No block sees how flat that is.
pub(super) struct Valley {
    pub coarse: usize,
    pub fine: Vec<usize>,
    /// Along that direction: the Hessian's, and the metric's.
    pub curvature: f64,
    pub stiffness: f64,
}

/// Those of one group, end to end.
#[derive(Default)]
pub(super) struct Blocks {
    pub size: usize,
    pub rows: Vec<usize>,
    pub bases: Vec<f64>,
    pub values: Vec<f64>,
}

impl Curvature {
    pub fn blocks(&self, group: usize) -> impl Iterator<Item = Block<'_>> {
        let Blocks { size, rows, bases, values } = &self.groups[group];
        let (size, Self { diagonal, spread, scale, .. }) = ((*size).max(1), self);
        let parts = rows.chunks(size).zip(bases.chunks(size * size)).zip(values.chunks(size));
        parts.map(move |((rows, basis), values)| Block { rows, basis, values, diagonal, spread, scale })
    }

    pub fn all_blocks(&self) -> impl Iterator<Item = Block<'_>> {
        (0..self.groups.len()).flat_map(|group| self.blocks(group))
    }

    /// Those of several parameters. For the others, the metric is the scale.
    pub fn joint_blocks(&self) -> impl Iterator<Item = Block<'_>> {
        (0..self.groups.len()).filter(|&group| self.groups[group].size > 1).flat_map(|group| self.blocks(group))
    }

    /// M⁻¹v. This and all that follow need a `scale` that is the curvature.
    pub fn divide(&self, vector: &[f64]) -> Vec<f64> {
        let mut quotient = Vec::from_iter(vector.iter().zip(&self.scale).map(|(entry, scale)| entry / scale));
        self.map_blocks(&mut quotient, |row| vector[row], |value| 1.0 / value, |_| 1.0);
        quotient
    }

    /// Adds to M⁻¹v what the valleys in the free rows add to (H + damping × M)⁻¹v.
    pub fn add_valleys(&self, quotient: &mut [f64], vector: &[f64], is_free: &[bool], damping: f64) {
        for Valley { coarse, fine, curvature, stiffness } in &self.valleys {
            if is_free[*coarse] && fine.iter().all(|&row| is_free[row]) {
                let along = fine.iter().fold(vector[*coarse], |sum, &row| sum - vector[row])
                    / (curvature + damping * stiffness);
                quotient[*coarse] += along;
                fine.iter().for_each(|&row| quotient[row] -= along);
            }
        }
    }

    /// Mv.
    pub fn multiply(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = Vec::from_iter(vector.iter().zip(&self.scale).map(|(entry, scale)| entry * scale));
        self.map_blocks(&mut product, |row| vector[row] * self.scale[row], |value| value, |row| self.scale[row]);
        product
    }

    /// Lv, where LLᵀ = M.
    pub fn multiply_by_root(&self, vector: &[f64]) -> Vec<f64> {
        let rooted = |row: usize| vector[row] * self.scale[row].sqrt();
        let mut product = Vec::from_iter((0..vector.len()).map(rooted));
        self.map_blocks(&mut product, rooted, f64::sqrt, |row| self.scale[row]);
        product
    }

    /// The diagonal of M⁻¹.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let mut diagonal = Vec::from_iter(self.scale.iter().map(|scale| 1.0 / scale));
        for block in self.joint_blocks() {
            for (at, &row) in block.rows.iter().enumerate() {
                let terms = block.vectors().zip(block.positive_values());
                diagonal[row] = terms.map(|((vector, _), value)| vector[at] * vector[at] / value).sum();
            }
        }
        diagonal
    }

    /// Weighs each coordinate of `input` by a function of its eigenvalue, and each row of the result by `factor`.
    fn map_blocks(
        &self,
        into: &mut [f64],
        input: impl Fn(usize) -> f64,
        weight: impl Fn(f64) -> f64,
        factor: impl Fn(usize) -> f64,
    ) {
        for block in self.joint_blocks() {
            block.rows.iter().for_each(|&row| into[row] = 0.0);
            for ((vector, _), value) in block.vectors().zip(block.positive_values()) {
                let entries = || block.rows.iter().copied().zip(vector);
                let coordinate = weight(value) * entries().map(|(row, entry)| entry * input(row)).sum::<f64>();
                entries().for_each(|(row, entry)| into[row] += coordinate * entry * factor(row));
            }
        }
    }
}
