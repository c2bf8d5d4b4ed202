//! RAD and SPAD: each step follows, for each parameter, just one of its paths to the loss.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Trained;
use crate::ir::{Fork, Program};
use crate::kernel::Kernel;

/// The adjoint with a gate on each branch of each tupling.
pub(super) struct Gated {
    pub kernel: Kernel,
    forks: Vec<Fork>,
}

impl Gated {
    pub fn new(loss: &Program) -> Self {
        let (adjoint, forks) = loss.gated_adjoint();
        Self { kernel: Kernel::new(&adjoint), forks }
    }

    /// RAD: one branch of each fork, weighted by their number, so that the mean over draws is the gradient.
    pub fn draw(&self, identity: [u64; 3]) -> Vec<f64> {
        self.gates(&self.branches(identity), |fork| fork.gates.len() as f64)
    }

    /// SPAD: of a few random paths, each parameter takes the one whose gradient `measure` finds largest.
    pub fn strongest(
        &self,
        identity: [u64; 3],
        trained: &[Trained],
        mut measure: impl FnMut(Vec<f64>) -> Vec<f64>,
    ) -> Vec<f64> {
        let drawn = self.branches(identity);
        let (mut chosen, mut largest) = (drawn.clone(), vec![0.0; trained.len()]);
        // Turning every fork by one branch at a time tries each branch of each.
        for turn in 0..self.forks.iter().map(|fork| fork.gates.len()).max().unwrap_or(0) {
            let turned = |(fork, branch): (&Fork, &usize)| (branch + turn) % fork.gates.len();
            let candidate: Vec<usize> = self.forks.iter().zip(&drawn).map(turned).collect();
            let sizes = measure(self.gates(&candidate, |_| 1.0));
            for ((trained, size), largest) in trained.iter().zip(sizes).zip(&mut largest) {
                if size > *largest {
                    *largest = size;
                    let own = (0..self.forks.len()).filter(|&fork| self.forks[fork].parameter == trained.id);
                    own.for_each(|fork| chosen[fork] = candidate[fork]);
                }
            }
        }
        self.gates(&chosen, |_| 1.0)
    }

    /// `identity` is the seed, the shard and the step.
    fn branches(&self, identity: [u64; 3]) -> Vec<usize> {
        let seed = blake3::derive_key("adsl paths", identity.map(u64::to_le_bytes).as_flattened());
        let mut random = Xoshiro256PlusPlus::from_seed(seed);
        self.forks.iter().map(|fork| random.random_range(0..fork.gates.len() as u32) as usize).collect()
    }

    fn gates(&self, branches: &[usize], weight: impl Fn(&Fork) -> f64) -> Vec<f64> {
        let mut gates = vec![0.0; self.forks.last().map_or(0, |fork| fork.gates.end)];
        self.forks.iter().zip(branches).for_each(|(fork, branch)| gates[fork.gates.start + branch] = weight(fork));
        gates
    }
}
