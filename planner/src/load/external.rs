//! Assembles a whole cross that does not fit in memory. Its values are first partitioned on disk by row range, and then
//! each range is put in order by itself.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::numbers::Numbers;

use super::grid::Grid;
use super::ranges::{Bucket, partition, range_bits};
use crate::error::Result;
use crate::offenders::Offenders;
use crate::spill::SpillFile;
use crate::tables::{Column, RowSet, Spilled, Values};

const CONTENTS: &str = "a table";

pub(super) struct ExternalGrid {
    rows: usize,
    /// A range has 2 to this power rows.
    bits: u32,
    file: SpillFile,
}

/// A [`Bucket`] on disk.
pub(super) struct SpilledBucket {
    range: usize,
    rows: SpilledRows,
    columns: Vec<Spilled>,
}

/// [`RowSet`] on disk, counted from the range's first row.
enum SpilledRows {
    Run(Range<u32>),
    Listed(Spilled),
}

impl ExternalGrid {
    pub fn new(rows: usize, columns: usize, memory: usize) -> Self {
        /// Such a range fits the largest cache, and is long enough for its buckets to be worth a call to the disk.
        const LONGEST_RANGE: usize = 1 << 24;
        let fitting = (memory / (1 + columns * (1 + size_of::<f64>()))).clamp(1, LONGEST_RANGE);
        Self { rows, bits: range_bits(rows, fitting), file: SpillFile::new(CONTENTS) }
    }

    pub fn partition(&self, rows: &[u32], values: &[Values]) -> Result<Vec<SpilledBucket>> {
        let spill = |Bucket { range, mut rows, columns }| {
            rows.iter_mut().for_each(|row| *row &= (1 << self.bits) - 1);
            let rows = match RowSet::new(rows) {
                RowSet::Run(rows) => SpilledRows::Run(rows),
                RowSet::Listed(rows) => {
                    SpilledRows::Listed(Spilled::new(&self.file, &Numbers::narrowest(&rows).into())?)
                }
            };
            let columns = columns.iter().map(|values| Spilled::new(&self.file, values)).collect::<Result<_>>()?;
            Ok(SpilledBucket { range, rows, columns })
        };
        partition(rows, values, self.bits).into_iter().map(spill).collect()
    }

    /// The columns, and the rows that came twice.
    pub fn assemble(
        &self,
        mut buckets: Vec<SpilledBucket>,
        absent: &[Values],
    ) -> Result<(Vec<Column>, Offenders<u32>)> {
        let (file, mut repeated) = (Arc::new(SpillFile::new(CONTENTS)), Offenders::of(None));
        let mut columns: Vec<Column> = absent.iter().map(|_| Column::on_disk(file.clone())).collect();
        buckets.sort_by_key(|bucket| bucket.range);
        let mut buckets = buckets.into_iter().peekable();
        for (range, first) in (0..self.rows).step_by(1 << self.bits).enumerate() {
            let mut grid = Grid::new((self.rows - first).min(1 << self.bits), absent.len());
            while let Some(bucket) = buckets.next_if(|bucket| bucket.range == range) {
                self.put(bucket, &mut grid)?;
            }
            grid.fill(absent);
            repeated.extend(grid.repeated.ones().map(|row| (first + row) as u32));
            columns
                .iter_mut()
                .zip(&grid.columns)
                .try_for_each(|(column, values)| column.append(first as u32, values))?;
        }
        Ok((columns, repeated))
    }

    fn put(&self, bucket: SpilledBucket, grid: &mut Grid) -> Result<()> {
        let read = |spilled: &Spilled| spilled.read(&self.file, 0..spilled.len);
        let rows = match bucket.rows {
            SpilledRows::Run(rows) => RowSet::Run(rows),
            SpilledRows::Listed(rows) => RowSet::Listed(read(&rows)?.numbers.to_rows()),
        };
        grid.put(&rows, &bucket.columns.iter().map(read).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}
