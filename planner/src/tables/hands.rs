//! Deals cells that come in no order out by band of rows, so that each band can be written while it is in cache.

use super::cells::Cells;

/// What one batch of a source holds of one band.
pub(super) struct Hand {
    pub band: usize,
    pub rows: Vec<u32>,
    pub columns: Vec<Cells>,
}

/// The `bits` of bands of up to `wanted` rows, or longer ones where more would cut each batch into crumbs.
pub(super) fn band_bits(rows: usize, wanted: usize) -> u32 {
    wanted.max(rows / 256).ilog2()
}

/// A band has 2 to the power `bits` rows. One that gets no cell gets no hand.
pub(super) fn deal(rows: &[u32], columns: &[Cells], bits: u32) -> Vec<Hand> {
    let band = |row: u32| (row >> bits) as usize;
    let (low, high) = span(rows);
    if band(low) == band(high) {
        return vec![Hand { band: band(low), rows: rows.to_vec(), columns: columns.to_vec() }];
    }
    let mut ends = vec![0; band(high) + 1];
    rows.iter().for_each(|&row| ends[band(row)] += 1);
    ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    let mut sorted = vec![0; rows.len()];
    for (&row, place) in rows.iter().zip(0..) {
        let end = &mut ends[band(row)];
        sorted[*end] = place;
        *end += 1;
    }
    let hand = |(band, places): (usize, &[u32])| Hand {
        band,
        rows: places.iter().map(|&place| rows[place as usize]).collect(),
        columns: columns.iter().map(|cells| cells.select(places)).collect(),
    };
    let places = [0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| &sorted[start..end]);
    places.enumerate().filter(|(_, places)| !places.is_empty()).map(hand).collect()
}

/// The lowest row and the highest.
pub(super) fn span(rows: &[u32]) -> (u32, u32) {
    rows.iter().fold((u32::MAX, 0), |(low, high), &row| (low.min(row), high.max(row)))
}
