//! Puts cells that arrive in any order into their rows, and notes which rows came twice or never.

use fixedbitset::FixedBitSet;

use super::cells::{Cells, Places};
use super::hands::{Hand, band_bits, deal, span};
use super::numbers::Numbers;

const BAND_IN_CACHE: usize = 1 << 19;
/// A band is written once it has one in this many of its rows waiting, so that each cache line serves several.
const WAITING_ONE_IN: usize = 8;

pub(super) struct Grid {
    pub columns: Vec<Cells>,
    seen: FixedBitSet,
    pub repeated: FixedBitSet,
    /// By band: the hands that are not yet written, and how many rows they have.
    waiting: Vec<(Vec<Hand>, usize)>,
}

/// One batch of a source, readied for a grid. That takes longer than to put it there, and needs no lock.
pub(super) enum Delivery {
    Local(Places, Vec<Cells>),
    Scattered(Vec<Hand>),
}

impl Delivery {
    pub fn new(rows: Vec<u32>, cells: Vec<Cells>, rows_in_grid: usize) -> Self {
        let (bits, places) = (band_bits(rows_in_grid, BAND_IN_CACHE), Places::new(rows));
        let Places::Listed(rows) = &places else { return Self::Local(places, cells) };
        let (low, high) = span(rows);
        if (high - low) >> bits == 0 { Self::Local(places, cells) } else { Self::Scattered(deal(rows, &cells, bits)) }
    }

    /// Of the types of all its cells.
    pub fn sample(&self) -> &[Cells] {
        match self {
            Self::Local(_, cells) => cells,
            Self::Scattered(hands) => &hands[0].columns,
        }
    }
}

impl Grid {
    pub fn new(rows: usize, columns: usize) -> Self {
        let columns = (0..columns).map(|_| Numbers::zeros(rows).into()).collect();
        let waiting = (0..=rows >> band_bits(rows, BAND_IN_CACHE)).map(|_| Default::default()).collect();
        Self { columns, seen: FixedBitSet::with_capacity(rows), repeated: FixedBitSet::new(), waiting }
    }

    /// The memory that the grid may take, after `cells` were put.
    pub fn bytes_with(&self, cells: &[Cells]) -> usize {
        let width: usize = self.columns.iter().zip(cells).map(|(column, cells)| column.width_with(cells)).sum();
        let waiting: usize = self.waiting.iter().map(|(_, rows)| rows).sum();
        self.seen.len() * width + self.seen.len() / 8 + waiting * (size_of::<u32>() + width)
    }

    /// Some cells may wait until [`Self::settle`].
    pub fn accept(&mut self, delivery: Delivery) {
        self.columns.iter_mut().zip(delivery.sample()).for_each(|(column, cells)| column.make_room_for(cells));
        let hands = match delivery {
            Delivery::Local(places, cells) => return self.put(&places, &cells),
            Delivery::Scattered(hands) => hands,
        };
        for hand in hands {
            let (band, (hands, rows)) = (hand.band, &mut self.waiting[hand.band]);
            *rows += hand.rows.len();
            hands.push(hand);
            if *rows * WAITING_ONE_IN >= 1 << band_bits(self.seen.len(), BAND_IN_CACHE) {
                self.write_band(band);
            }
        }
    }

    pub fn settle(&mut self) {
        (0..self.waiting.len()).for_each(|band| self.write_band(band));
    }

    fn write_band(&mut self, band: usize) {
        for Hand { rows, columns, .. } in std::mem::take(&mut self.waiting[band]).0 {
            self.put(&Places::Listed(rows), &columns);
        }
    }

    pub fn put(&mut self, places: &Places, cells: &[Cells]) {
        match places {
            Places::Run(rows) if !self.seen.contains_any_in_range(rows.start as usize..rows.end as usize) => {
                self.seen.insert_range(rows.start as usize..rows.end as usize);
            }
            Places::Run(rows) => self.see(rows.clone()),
            Places::Listed(rows) => self.see(rows.iter().copied()),
        }
        self.columns.iter_mut().zip(cells).for_each(|(column, cells)| column.write(places, cells));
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

#[cfg(test)]
mod tests {
    use adsl_core::model::Part;

    use super::*;

    #[test]
    fn scattered_cells_reach_their_rows_and_a_repeat_is_noted() {
        const ROWS: u32 = 1_200_000;
        let (mut grid, value) = (Grid::new(ROWS as usize, 1), |row: u32| row % 1000);
        // The step shares no factor with the length, so this visits each row once. Row 77 then comes again.
        let order = Vec::from_iter((0..u64::from(ROWS)).map(|at| (at * 400_009 % u64::from(ROWS)) as u32).chain([77]));
        for rows in order.chunks(50_001) {
            let cells = Numbers::narrowest(&Vec::from_iter(rows.iter().copied().map(value))).into();
            let delivery = Delivery::new(rows.to_vec(), vec![cells], ROWS as usize);
            assert!(matches!(delivery, Delivery::Scattered(_)));
            grid.accept(delivery);
        }
        grid.settle();
        let mut values = Vec::new();
        grid.columns[0].extend(Part::Value, 0..ROWS as usize, &mut values);
        assert!(grid.is_full() && values.into_iter().eq((0..ROWS).map(value).map(f64::from)));
        assert_eq!(Vec::from_iter(grid.repeated.ones()), [77]);
    }
}
