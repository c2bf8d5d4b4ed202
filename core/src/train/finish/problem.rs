//! What the finish is given, and what it finds.

use serde::{Deserialize, Serialize};

use super::vectors::Segment;
use crate::settings::Errors;
use crate::train::{Hessian, Pass, Pattern, Shape};

/// The observations, and the other processes.
pub trait Passes {
    /// `direction` is empty if the pass takes none.
    fn run(
        &mut self,
        pass: Pass,
        is_smoothed: bool,
        gates: &[f64],
        point: &[f64],
        direction: &[f64],
    ) -> Result<Sums, Halt>;

    /// One pass that sums all of the Hessian, if it is finite. The `gates` are empty unless the kinks are smoothed.
    fn assemble(&mut self, pattern: &Pattern, gates: &[f64], point: &[f64]) -> Result<Option<Hessian>, Halt>;

    /// Adds up each list with its like in every other process, to the same bits for terms in any order.
    fn sums(&mut self, terms: &[Vec<f64>]) -> Result<Vec<f64>, Halt>;

    /// The greatest that any process has.
    fn greatest(&mut self, own: f64) -> Result<f64, Halt>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The [`Passes`] know why.
    Failed,
    OutOfPasses,
}

/// What a [`Pass`] found.
#[derive(Clone, Debug, Default)]
pub struct Sums {
    pub total: f64,
    /// For each of this process's rows.
    pub first: Vec<f64>,
    pub second: Vec<f64>,
}

/// What stays the same throughout a finish.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub segments: &'a [Segment],
    pub shape: &'a Shape,
    pub layout: &'a Layout,
    /// In all processes.
    pub rows: usize,
    pub observations: usize,
    pub terms: usize,
    pub most_passes: u32,
    /// Whether to stop short of the optimum, once further passes gain little.
    pub may_stop_early: bool,
    pub errors: Option<Errors>,
}

/// How the rows of the parameters go together.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The places of parameters of which each observation loads the same row, or a short vector for that row. Such a row's
    /// values are a *block*, and given all else, the blocks of a group are problems of their own.
    pub groups: Vec<Vec<usize>>,
    /// For each trained parameter, how many of its rows an observation loads together.
    pub widths: Vec<usize>,
    /// Whether the one group is all there is.
    pub is_separable: bool,
    /// For some of the shape's nests: each row of the finer parameter, with its row of the coarser.
    pub nests: Vec<Vec<[usize; 2]>>,
    /// Where the Hessian is small enough to be summed whole.
    pub pattern: Option<Pattern>,
}

impl Layout {
    /// `sizes` has each parameter's blocks and their width. Each value of a block takes a pass to measure.
    pub fn new(shape: &Shape, sizes: &[(usize, usize)], terms: usize, most_passes: u32) -> Self {
        let moving = shape.roles.iter().filter(|role| !role.is_held).count();
        let (largest, mut groups) = ((most_passes as usize / 8).clamp(1, 64), Vec::new());
        for family in &shape.families {
            let (mut singles, mut vectors): (Vec<_>, Vec<_>) =
                family.iter().partition(|&&place| shape.roles[place].is_single);
            let (blocks, size) = (sizes[family[0]].0, family.iter().map(|&place| sizes[place].1).sum::<usize>());
            // Eigenvectors must not take longer than the passes.
            let is_affordable = 3 * blocks * size * size <= terms.max(100_000);
            if is_affordable && size <= if family.len() == moving { largest } else { largest.min(24) } {
                vectors.append(&mut singles);
                groups.push(vectors);
            }
            let most = ((1 << 24) / blocks.max(1)).isqrt().clamp(1, largest);
            groups.extend(singles.chunks(most).map(<[usize]>::to_vec));
        }
        let (is_separable, widths) = (groups.first().map_or(0, Vec::len) == moving, sizes.iter().map(|size| size.1));
        Self { groups, widths: widths.collect(), is_separable, nests: Vec::new(), pattern: None }
    }

    pub(super) fn block_size(&self, group: usize) -> usize {
        self.groups[group].iter().map(|&place| self.widths[place]).sum()
    }

    pub(super) fn is_in_block(&self, place: usize) -> bool {
        self.groups.iter().any(|group| group.contains(&place))
    }
}

/// What the finish found of a parameter row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    #[default]
    Fitted,
    /// No observation has a slope in it.
    Untrained,
    /// The objective falls without end as it moves on.
    RunsOff,
    /// A scale whose observations fit exactly, so that it would run off. It is held at its start.
    Collapses,
    /// It has moved to where it has no effect, and so no slope can lead it back.
    OnPlateau,
    /// Other values are as good.
    Unidentified,
    /// A scale that ends on its lower bound.
    OnBound,
    /// It could still gain.
    Unsettled,
}
