//! Assembles a table that does not fit in memory. Its cells are first dealt out on disk by band of rows, and then
//! each band is put in order by itself.

use std::ops::Range;
use std::sync::Arc;

use super::cells::{Cells, Places};
use super::grid::Grid;
use super::hands::{Hand, band_bits, deal};
use super::numbers::{Number, Numbers, with_numbers};
use super::scratch::{Parked, Scratch};
use super::{Column, Offenders};
use crate::error::Result;

pub(super) struct Bands {
    rows: usize,
    /// A band has 2 to this power rows.
    bits: u32,
    scratch: Scratch,
}

/// A [`Hand`] on disk.
pub(super) struct Piece {
    band: usize,
    rows: Rows,
    columns: Vec<Parked>,
}

/// [`Places`] on disk, counted from the band's first row.
enum Rows {
    Run(Range<u32>),
    Listed(Parked),
}

impl Bands {
    pub fn new(rows: usize, columns: usize, memory: usize) -> Result<Self> {
        /// Such a band fits the largest cache, and is long enough for its pieces to be worth a call to the disk.
        const LONGEST_BAND: usize = 1 << 24;
        let fitting = (memory / (1 + columns * (1 + size_of::<f64>()))).clamp(1, LONGEST_BAND);
        Ok(Self { rows, bits: band_bits(rows, fitting), scratch: Scratch::new()? })
    }

    pub fn deal(&self, rows: &[u32], cells: &[Cells]) -> Result<Vec<Piece>> {
        let park = |Hand { band, mut rows, columns }| {
            rows.iter_mut().for_each(|row| *row &= (1 << self.bits) - 1);
            let rows = match Places::new(rows) {
                Places::Run(rows) => Rows::Run(rows),
                Places::Listed(rows) => Rows::Listed(self.scratch.park(&Numbers::narrowest(&rows).into())?),
            };
            let columns = columns.iter().map(|cells| self.scratch.park(cells)).collect::<Result<_>>()?;
            Ok(Piece { band, rows, columns })
        };
        deal(rows, cells, self.bits).into_iter().map(park).collect()
    }

    /// The columns, and the rows that came twice.
    pub fn assemble(&self, mut pieces: Vec<Piece>, absent: &[Cells]) -> Result<(Vec<Column>, Offenders<u32>)> {
        let (home, mut repeated) = (Arc::new(Scratch::new()?), Offenders::of(None));
        let mut columns: Vec<Column> = absent.iter().map(|_| Column::on_disk(home.clone())).collect();
        pieces.sort_by_key(|piece| piece.band);
        let mut pieces = pieces.into_iter().peekable();
        for (band, first) in (0..self.rows).step_by(1 << self.bits).enumerate() {
            let mut grid = Grid::new((self.rows - first).min(1 << self.bits), absent.len());
            while let Some(piece) = pieces.next_if(|piece| piece.band == band) {
                self.put(piece, &mut grid)?;
            }
            grid.fill(absent);
            repeated.extend(grid.repeated.ones().map(|row| (first + row) as u32));
            columns.iter_mut().zip(&grid.columns).try_for_each(|(column, cells)| column.append(first as u32, cells))?;
        }
        Ok((columns, repeated))
    }

    fn put(&self, piece: Piece, grid: &mut Grid) -> Result<()> {
        let fetch = |parked: &Parked| self.scratch.fetch(parked, 0..parked.len);
        let places = match piece.rows {
            Rows::Run(rows) => Places::Run(rows),
            Rows::Listed(rows) => Places::Listed(with_numbers!(fetch(&rows)?.numbers, |rows| {
                rows.into_iter().map(|row| row.integer() as u32).collect()
            })),
        };
        grid.put(&places, &piece.columns.iter().map(fetch).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}
