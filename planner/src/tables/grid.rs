//! Puts cells that arrive in any order into their rows, and notes which rows came twice or never.

use fixedbitset::FixedBitSet;

use super::cells::{Cells, Places};
use super::numbers::Numbers;

pub(super) struct Grid {
    pub columns: Vec<Cells>,
    seen: FixedBitSet,
    pub repeated: FixedBitSet,
}

impl Grid {
    pub fn new(rows: usize, columns: usize) -> Self {
        let columns = (0..columns).map(|_| Numbers::zeros(rows).into()).collect();
        Self { columns, seen: FixedBitSet::with_capacity(rows), repeated: FixedBitSet::new() }
    }

    /// The memory that the grid would take, after `cells` were put.
    pub fn bytes_with(&self, cells: &[Cells]) -> usize {
        let width: usize = self.columns.iter().zip(cells).map(|(column, cells)| column.width_with(cells)).sum();
        self.seen.len() * width + self.seen.len() / 8
    }

    pub fn put(&mut self, places: &Places, cells: &[Cells]) {
        match places {
            Places::Run(rows) if !self.seen.contains_any_in_range(rows.start as usize..rows.end as usize) => {
                self.seen.insert_range(rows.start as usize..rows.end as usize);
            }
            Places::Run(rows) => rows.clone().for_each(|row| self.see(row)),
            Places::Listed(rows) => rows.iter().for_each(|&row| self.see(row)),
        }
        self.columns.iter_mut().zip(cells).for_each(|(column, cells)| column.write(places, cells));
    }

    fn see(&mut self, row: u32) {
        if self.seen.put(row as usize) {
            self.repeated.grow(self.seen.len());
            self.repeated.insert(row as usize);
        }
    }

    pub fn is_full(&self) -> bool {
        self.seen.is_full()
    }

    /// Gives every row that never came the one cell that `absent` has for each column.
    pub fn fill(&mut self, absent: &[Cells]) {
        const AT_ONCE: usize = 1 << 16;
        let mut unseen = self.seen.zeroes().map(|row| row as u32).peekable();
        while unseen.peek().is_some() {
            let rows: Vec<u32> = unseen.by_ref().take(AT_ONCE).collect();
            let (firsts, places) = (vec![0; rows.len()], Places::new(rows));
            self.columns.iter_mut().zip(absent).for_each(|(column, cell)| column.write(&places, &cell.select(&firsts)));
        }
    }
}
