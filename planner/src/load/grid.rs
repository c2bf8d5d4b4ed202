//! Puts values that arrive in any order into their rows, and notes which rows came twice or never.

use adsl_core::numbers::NumberType;
use fixedbitset::FixedBitSet;

use super::ranges::{Bucket, partition, range_bits, span};
use crate::tables::{RowSet, Values};

const RANGE_IN_CACHE: usize = 1 << 19;
/// A range is written once it has one in this many of its rows waiting, so that each cache line serves several.
const WAITING_ONE_IN: usize = 8;

pub(super) struct Grid {
    pub columns: Vec<Values>,
    seen: FixedBitSet,
    pub repeated: FixedBitSet,
    /// By range: the buckets that are not yet written, and how many rows they have.
    waiting: Vec<(Vec<Bucket>, usize)>,
}

/// One batch of a source, readied for a grid. That takes longer than to put it there, and needs no lock.
pub(super) enum Insertion {
    Local(RowSet, Vec<Values>),
    Scattered(Vec<Bucket>),
}

impl Insertion {
    pub fn new(rows: Vec<u32>, values: Vec<Values>, rows_in_grid: usize) -> Self {
        let (bits, row_set) = (range_bits(rows_in_grid, RANGE_IN_CACHE), RowSet::new(rows));
        let RowSet::Listed(rows) = &row_set else { return Self::Local(row_set, values) };
        let (low, high) = span(rows);
        if (high - low) >> bits == 0 {
            Self::Local(row_set, values)
        } else {
            Self::Scattered(partition(rows, &values, bits))
        }
    }

    /// Of the types of all its values.
    pub fn sample(&self) -> &[Values] {
        match self {
            Self::Local(_, values) => values,
            Self::Scattered(buckets) => &buckets[0].columns,
        }
    }
}

impl Grid {
    pub fn new(rows: usize, columns: usize) -> Self {
        let columns = (0..columns).map(|_| NumberType::U8.zeros(rows.max(1)).into()).collect();
        let waiting = (0..=rows >> range_bits(rows, RANGE_IN_CACHE)).map(|_| Default::default()).collect();
        Self { columns, seen: FixedBitSet::with_capacity(rows), repeated: FixedBitSet::new(), waiting }
    }

    /// The memory that the grid may take, after `values` were put.
    pub fn bytes_with(&self, values: &[Values]) -> usize {
        let width: usize = self.columns.iter().zip(values).map(|(column, values)| column.width_with(values)).sum();
        let waiting: usize = self.waiting.iter().map(|(_, rows)| rows).sum();
        self.seen.len() * width + self.seen.len() / 8 + waiting * (size_of::<u32>() + width)
    }

    /// Some values may wait until [`Self::flush`].
    pub fn insert(&mut self, insertion: Insertion) {
        self.columns.iter_mut().zip(insertion.sample()).for_each(|(column, values)| column.make_room_for(values));
        let buckets = match insertion {
            Insertion::Local(row_set, values) => return self.put(&row_set, &values),
            Insertion::Scattered(buckets) => buckets,
        };
        for bucket in buckets {
            let (range, (buckets, rows)) = (bucket.range, &mut self.waiting[bucket.range]);
            *rows += bucket.rows.len();
            buckets.push(bucket);
            if *rows * WAITING_ONE_IN >= 1 << range_bits(self.seen.len(), RANGE_IN_CACHE) {
                self.write_range(range);
            }
        }
    }

    pub fn flush(&mut self) {
        (0..self.waiting.len()).for_each(|range| self.write_range(range));
    }

    fn write_range(&mut self, range: usize) {
        for Bucket { rows, columns, .. } in std::mem::take(&mut self.waiting[range]).0 {
            self.put(&RowSet::Listed(rows), &columns);
        }
    }

    pub fn put(&mut self, row_set: &RowSet, values: &[Values]) {
        match row_set {
            RowSet::Run(rows) if !self.seen.contains_any_in_range(rows.start as usize..rows.end as usize) => {
                self.seen.insert_range(rows.start as usize..rows.end as usize);
            }
            RowSet::Run(rows) => self.see(rows.clone()),
            RowSet::Listed(rows) => self.see(rows.iter().copied()),
        }
        self.columns.iter_mut().zip(values).for_each(|(column, values)| column.write(row_set, values));
    }

    fn see(&mut self, rows: impl Iterator<Item = u32>) {
        for row in rows {
            if self.seen.put(row as usize) {
                self.repeated.grow_and_insert(row as usize);
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.seen.is_full()
    }

    pub fn absent_rows(&self) -> impl Iterator<Item = u32> {
        self.seen.zeroes().map(|row| row as u32)
    }

    /// Gives every row that never came the one value that `absent` has for each column.
    pub fn fill(&mut self, absent: &[Values]) {
        const AT_ONCE: usize = 1 << 16;
        let mut unseen = self.seen.zeroes().map(|row| row as u32).peekable();
        while unseen.peek().is_some() {
            let rows: Vec<u32> = unseen.by_ref().take(AT_ONCE).collect();
            let (firsts, row_set) = (vec![0; rows.len()], RowSet::new(rows));
            self.columns
                .iter_mut()
                .zip(absent)
                .for_each(|(column, value)| column.write(&row_set, &value.select(&firsts)));
        }
    }
}

#[cfg(test)]
mod tests {
    use adsl_core::model::Component;
    use adsl_core::numbers::Numbers;

    use super::*;

    #[test]
    fn scattered_values_reach_their_rows_and_a_repeat_is_noted() {
        const ROWS: u32 = 1_200_000;
        let (mut grid, value) = (Grid::new(ROWS as usize, 1), |row: u32| row % 1000);
        // The step shares no factor with the length, so this visits each row once. Row 77 then comes again.
        let order = Vec::from_iter((0..u64::from(ROWS)).map(|at| (at * 400_009 % u64::from(ROWS)) as u32).chain([77]));
        for rows in order.chunks(50_001) {
            let values = Numbers::narrowest(&Vec::from_iter(rows.iter().copied().map(value))).into();
            let insertion = Insertion::new(rows.to_vec(), vec![values], ROWS as usize);
            assert!(matches!(insertion, Insertion::Scattered(_)));
            grid.insert(insertion);
        }
        grid.flush();
        let mut values = Vec::new();
        grid.columns[0].extend(Component::Value, 0..ROWS as usize, &mut values);
        assert!(grid.is_full() && values.into_iter().eq((0..ROWS).map(value).map(f64::from)));
        assert_eq!(Vec::from_iter(grid.repeated.ones()), [77]);
    }
}
