//! Partitions values that come in no order by row range, so that each range can be written while it is in cache.

use crate::tables::Values;

/// What one batch of a source holds of one range.
pub(super) struct Bucket {
    pub range: usize,
    pub rows: Vec<u32>,
    pub columns: Vec<Values>,
}

/// The `bits` of ranges of up to `wanted` rows, or longer ones where more would cut each batch too small.
pub(super) fn range_bits(rows: usize, wanted: usize) -> u32 {
    wanted.max(rows / 256).ilog2()
}

/// A range has 2 to the power `bits` rows. One that gets no value gets no bucket.
pub(super) fn partition(rows: &[u32], columns: &[Values], bits: u32) -> Vec<Bucket> {
    let range = |row: u32| (row >> bits) as usize;
    let (low, high) = span(rows);
    if range(low) == range(high) {
        return vec![Bucket { range: range(low), rows: rows.to_vec(), columns: columns.to_vec() }];
    }
    let mut ends = vec![0; range(high) + 1];
    rows.iter().for_each(|&row| ends[range(row)] += 1);
    ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    let mut sorted = vec![0; rows.len()];
    for (&row, position) in rows.iter().zip(0..) {
        let end = &mut ends[range(row)];
        sorted[*end] = position;
        *end += 1;
    }
    let bucket = |(range, positions): (usize, &[u32])| Bucket {
        range,
        rows: positions.iter().map(|&position| rows[position as usize]).collect(),
        columns: columns.iter().map(|values| values.select(positions)).collect(),
    };
    let positions = [0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| &sorted[start..end]);
    positions.enumerate().filter(|(_, positions)| !positions.is_empty()).map(bucket).collect()
}

/// The lowest row and the highest.
pub(super) fn span(rows: &[u32]) -> (u32, u32) {
    rows.iter().fold((u32::MAX, 0), |(low, high), &row| (low.min(row), high.max(row)))
}
