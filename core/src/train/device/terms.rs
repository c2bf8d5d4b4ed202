//! Lists the terms of a batch's sums, in the order in which the CPU's scatters add them.

use super::records::{Array, NONE, Sum, Target, Tree, Words};
use crate::kernel::{LANES, Lanes};

/// Those of one result in one batch.
#[derive(Default)]
pub(super) struct Terms {
    /// Each has its `term` among the `places`.
    trees: Vec<Tree>,
    /// Each with its block.
    places: Vec<(u32, u32)>,
}

/// Hands out the numbers of a space that each batch has to itself.
pub(super) struct Space {
    pub taken: usize,
}

impl Space {
    pub fn reserve(&mut self, numbers: usize) -> u32 {
        self.taken += numbers;
        (self.taken - numbers) as u32
    }
}

impl Terms {
    /// As `scatter_uniform` does.
    pub fn sum_all(&mut self, from: Array, observations: usize, block: u32, work: &mut Space) {
        let vectors = (observations / LANES) as u32;
        self.add_tree(from, vectors, NONE, block, work);
        let rest = from.start + vectors * from.rows * LANES as u32;
        self.places.extend((0..(observations % LANES) as u32).map(|lane| (block, rest + lane)));
    }

    /// With `slots`, only the lanes of the `block` count.
    pub fn add_tree(&mut self, from: Array, vectors: u32, slots: u32, block: u32, work: &mut Space) {
        let (to, term) = (work.reserve(from.rows as usize * LANES), self.places.len() as u32);
        self.trees.push(Tree { from: from.start, vectors, slots, block, to, term });
        // Whatever is fetched from there, the tree's sum replaces it.
        self.places.push((block, from.start));
    }

    /// As `scatter` does where it goes lane by lane.
    pub fn scatter(&mut self, from: Array, width: usize, slots: &[Lanes<u32>]) {
        for (vector, slots) in slots.iter().enumerate() {
            self.places.extend(slots.iter().copied().zip(from.start + (vector * width * LANES) as u32..));
        }
    }

    /// As `scatter_ragged` does.
    pub fn scatter_ragged(&mut self, from: Array, slots: &[Lanes<u32>]) {
        let rows = from.rows as usize;
        for (group, lane) in (0..slots.len() / rows.max(1)).flat_map(|group| (0..LANES).map(move |lane| (group, lane)))
        {
            let term = |vector: usize| (slots[vector][lane], from.start + (vector * LANES + lane) as u32);
            self.places.extend((group * rows..(group + 1) * rows).map(term));
        }
    }

    /// Sorts the terms by block, and drops those of the spare one. `reach` has the blocks that are summed, each with
    /// what its sum is divided by. `ranks` has [`NONE`] for every block, before and after.
    pub fn into_target(
        mut self,
        reach: impl Iterator<Item = (u32, u32)>,
        width: u32,
        (ranks, words, space): (&mut [u32], &mut Words, &mut Space),
    ) -> Target {
        let mut sums = Vec::from_iter(reach.map(|(block, reach)| Sum { block, reach, ..Sum::default() }));
        (0..).zip(&sums).for_each(|(rank, sum)| ranks[sum.block as usize] = rank);
        // A counting sort, which keeps each block's terms in order.
        let mut within = Vec::with_capacity(self.places.len());
        for (block, _) in &mut self.places {
            *block = ranks[*block as usize];
            within.push(sums.get_mut(*block as usize).map_or(NONE, |sum| {
                sum.term_count += 1;
                sum.term_count - 1
            }));
        }
        let mut term_count = 0;
        for sum in &mut sums {
            (sum.first_term, ranks[sum.block as usize]) = (term_count, NONE);
            term_count += sum.term_count;
        }
        let sorted = |term: usize| Some(sums.get(self.places[term].0 as usize)?.first_term + within[term]);
        let mut places = vec![0; term_count as usize];
        for (term, &(_, place)) in self.places.iter().enumerate() {
            sorted(term).into_iter().for_each(|term| places[term as usize] = place);
        }
        let trees =
            Vec::from_iter(self.trees.iter().filter_map(|it| Some(Tree { term: sorted(it.term as usize)?, ..*it })));
        // An odd one keeps the rows of a block in different banks of the chip's memory.
        let stride = term_count | 1;
        Target {
            width,
            trees: words.list(&trees),
            tree_count: trees.len() as u32,
            places: words.list(&places),
            term_count,
            first_term: space.reserve(stride as usize * width as usize),
            stride,
            sums: words.list(&sums),
            sum_count: sums.len() as u32,
        }
    }
}
