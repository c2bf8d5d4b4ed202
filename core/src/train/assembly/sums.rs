//! Adds up the terms of one round of a shard.

use std::ops::Range;

use super::pattern::{Panel, Pattern, Term};
use crate::kernel::{LANES, Lanes, Real, Simd, math};
use crate::train::BlockLayout;
use crate::train::slots::Slots;
use crate::train::transfer::{scatter, scatter_uniform};

/// So many groups of observations are taken at a time, so that their results stay in the first-level cache.
const GROUPS: usize = 4;

/// One of the kernel's results, for so many.
type Factor<T> = [Lanes<T>; GROUPS];

pub(in crate::train) struct Assembly<'a, T> {
    pattern: &'a Pattern,
    terms: &'a [Term],
    layouts: &'a [BlockLayout],
    /// For each parameter, the number within it of each row that the round reaches.
    numbers: Vec<Vec<u32>>,
    sums: Vec<T>,
    /// Those of the entries of bare parameters, lane by lane.
    bare_sums: Vec<Lanes<T>>,
    factors: usize,
    products: Vec<Lanes<T>>,
}

impl<'a, T: Real> Assembly<'a, T> {
    /// `rows` has each parameter's rows that the round reaches, as numbers among all.
    pub fn new(pattern: &'a Pattern, terms: &'a [Term], layouts: &'a [BlockLayout], rows: &[Vec<u32>]) -> Self {
        let own = |(rows, all): (&Vec<u32>, &Range<usize>)| rows.iter().map(|row| row - all.start as u32).collect();
        let bare = pattern.panels.iter().find(|panel| panel.sides.is_empty()).map_or(0, |panel| panel.entries.len());
        Self {
            pattern,
            terms,
            layouts,
            numbers: rows.iter().zip(&pattern.rows).map(own).collect(),
            sums: vec![T::ZERO; pattern.size()],
            bare_sums: vec![[T::ZERO; LANES]; bare],
            factors: terms.as_flattened().iter().max().map_or(0, |last| last + 1),
            products: vec![[T::ZERO; LANES]; GROUPS * terms.len()],
        }
    }

    pub fn into_sums(mut self) -> Vec<T> {
        // The panel of bare parameters is the first.
        self.sums
            .chunks_mut(1)
            .zip(self.bare_sums.chunks(1))
            .for_each(|(sum, lanes)| scatter_uniform(Simd::chosen(), sum, LANES, lanes));
        self.sums
    }

    /// Adds a tile, given the kernel's results.
    #[inline(always)]
    pub fn add<'r>(
        &mut self,
        simd: Simd,
        slots: &Slots,
        observations: usize,
        result: impl Fn(usize) -> &'r [Lanes<T>],
    ) {
        for first in (0..observations.div_ceil(LANES)).step_by(GROUPS) {
            let real = (observations - first * LANES).min(GROUPS * LANES);
            // Padding adds zero to the first cell.
            let pad = |index: usize| {
                let mut padded = [[T::ZERO; LANES]; GROUPS];
                padded.as_flattened_mut()[..real].copy_from_slice(&result(index)[first..].as_flattened()[..real]);
                padded
            };
            let padded = Vec::from_iter((0..if real < GROUPS * LANES { self.factors } else { 0 }).map(pad));
            let factor = |index: usize| padded.get(index).or_else(|| result(index)[first..].first_chunk());
            let factors = Vec::from_iter((0..self.factors).map(|index| factor(index).expect("it is whole or padded")));
            let mut terms = self.terms;
            for panel in &self.pattern.panels {
                let own = terms.split_off(..panel.entries.len()).expect("each entry has a term");
                if panel.sides.is_empty() {
                    self.add_bare(own, &factors);
                } else {
                    let cells = self.cells(panel, slots, first * LANES..first * LANES + real);
                    self.add_to_cells(simd, panel, own, &factors, &cells);
                }
            }
        }
    }

    #[inline(always)]
    fn add_bare(&mut self, terms: &[Term], factors: &[&Factor<T>]) {
        for (sums, &[a, b]) in self.bare_sums.iter_mut().zip(terms) {
            let mut own = *sums;
            for (a, b) in factors[a].iter().zip(factors[b]) {
                own = math::zip(own, math::zip(*a, *b, |a, b| a * b), |sum, term| sum + term);
            }
            *sums = own;
        }
    }

    #[inline(always)]
    fn cells(&self, panel: &Panel, slots: &Slots, observations: Range<usize>) -> [Lanes<u32>; GROUPS] {
        let mut cells = [[0; LANES]; GROUPS];
        for &side in &panel.sides {
            let (numbers, rows) = (&self.numbers[side], self.pattern.rows[side].len() as u32);
            // There are no slots where all observations load the first row.
            let slots = slots.of_parameters(self.layouts[side].lookup).as_flattened().get(observations.clone());
            let slots = slots.unwrap_or(&[0; GROUPS * LANES][..observations.len()]);
            for (cell, &slot) in cells.as_flattened_mut().iter_mut().zip(slots) {
                *cell = *cell * rows + numbers[slot as usize];
            }
        }
        cells
    }

    #[inline(always)]
    fn add_to_cells(
        &mut self,
        simd: Simd,
        panel: &Panel,
        terms: &[Term],
        factors: &[&Factor<T>],
        cells: &[Lanes<u32>],
    ) {
        let products = &mut self.products[..GROUPS * terms.len()];
        for (group, products) in products.chunks_exact_mut(terms.len()).enumerate() {
            for (product, &[a, b]) in products.iter_mut().zip(terms) {
                *product = math::zip(factors[a][group], factors[b][group], |a, b| a * b);
            }
        }
        scatter(simd, &mut self.sums[panel.sums.clone()], terms.len(), cells, None, products);
    }
}
