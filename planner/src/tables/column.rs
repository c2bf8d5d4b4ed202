//! A column that the model reads, as numbers in key order, in memory or on disk.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::kernel::LANES;
use adsl_core::model::Part;

use super::Offenders;
use super::cells::Cells;
use super::numbers::{Number, Numbers};
use super::scratch::{Parked, Scratch};
use crate::error::Result;

pub(crate) struct Column {
    storage: Storage,
    pub(super) nulls: Offenders<u32>,
    pub(super) non_finite: Offenders<u32>,
    /// Whether sums of the column's integers could lose digits in an `f64`.
    pub(super) has_large_integers: bool,
    pub is_time: bool,
}

enum Storage {
    Memory(Cells),
    /// All bands but the last are as long as the first.
    Disk(Arc<Scratch>, Vec<Parked>),
}

impl Column {
    pub(super) fn in_memory(cells: Cells) -> Self {
        let mut column = Self::unexamined(Storage::Memory(Numbers::zeros(0).into()));
        column.examine(0, &cells);
        Self { storage: Storage::Memory(cells), ..column }
    }

    /// Empty, until bands are appended.
    pub(super) fn on_disk(scratch: Arc<Scratch>) -> Self {
        Self::unexamined(Storage::Disk(scratch, Vec::new()))
    }

    pub(super) fn append(&mut self, first_row: u32, band: &Cells) -> Result<()> {
        self.examine(first_row, band);
        if let Storage::Disk(scratch, bands) = &mut self.storage {
            bands.push(scratch.park(band)?);
        }
        Ok(())
    }

    fn unexamined(storage: Storage) -> Self {
        Self {
            storage,
            nulls: Offenders::of(None),
            non_finite: Offenders::of(None),
            has_large_integers: false,
            is_time: false,
        }
    }

    fn examine(&mut self, first_row: u32, cells: &Cells) {
        const SMALL: u64 = 1 << 40;
        fn non_finite<T: Number>(first_row: u32, numbers: &[T]) -> impl Iterator<Item = u32> {
            let are_finite = numbers.iter().fold(true, |all, number| all & number.float().is_finite());
            let suspects = (first_row..).zip(if are_finite { &[] } else { numbers });
            suspects.filter(|(_, number)| !number.float().is_finite()).map(|(row, _)| row)
        }
        let nulls = (first_row..).zip(cells.nulls.iter().flatten());
        self.nulls.extend(nulls.filter(|(_, is_null)| **is_null).map(|(row, _)| row));
        match &cells.numbers {
            Numbers::F32(numbers) => self.non_finite.extend(non_finite(first_row, numbers)),
            Numbers::F64(numbers) => self.non_finite.extend(non_finite(first_row, numbers)),
            Numbers::I64(numbers) => self.has_large_integers |= numbers.iter().any(|n| n.unsigned_abs() > SMALL),
            Numbers::U64(numbers) => self.has_large_integers |= numbers.iter().any(|&number| number > SMALL),
            Numbers::U8(_) | Numbers::U16(_) | Numbers::I32(_) => {}
        }
    }

    pub(super) fn bytes_in_memory(&self) -> usize {
        match &self.storage {
            Storage::Memory(cells) => cells.len() * cells.width_with(cells),
            Storage::Disk(..) => 0,
        }
    }

    /// Reads a part of rows `start + offset`, with the starts side by side in lanes.
    pub fn read(&self, part: Part, starts: &[u32], offsets: &[u32], into: &mut [f64]) {
        if let Storage::Memory(cells) = &self.storage {
            return cells.read(part, starts, offsets, into);
        }
        let runs: Vec<&[u32]> = offsets.chunk_by(|offset, next| offset + 1 == *next).collect();
        for (place, start) in starts.iter().enumerate() {
            let mut at = place / LANES * LANES * offsets.len() + place % LANES;
            for run in &runs {
                for value in self.run(part, start + run[0]..start + run[0] + run.len() as u32) {
                    into[at] = value;
                    at += LANES;
                }
            }
        }
    }

    /// Reads a part of consecutive rows.
    pub fn run(&self, part: Part, rows: Range<u32>) -> Vec<f64> {
        let (mut rows, mut values) = (rows.start as usize..rows.end as usize, Vec::new());
        match &self.storage {
            Storage::Memory(cells) => cells.extend(part, rows, &mut values),
            Storage::Disk(scratch, bands) => {
                while !rows.is_empty() {
                    let (band, first) = (&bands[rows.start / bands[0].len], rows.start % bands[0].len);
                    let len = rows.len().min(band.len - first);
                    let cells = scratch.fetch(band, first..first + len).expect("a temporary file can be read back");
                    cells.extend(part, 0..len, &mut values);
                    rows.start += len;
                }
            }
        }
        values
    }
}
