//! Cuts visits into tiles. A tile is padded to its longest visit, so a very long one gets few others beside it.

use adsl_core::kernel::LANES;

/// A tile may take this many times the memory of a full one of usual visits.
const SLACK: usize = 4;
/// Computing so many rows of padding costs about as much as starting a tile.
const TILE_ROWS: usize = 8;

/// Tiles have up to `size` visits, in whole groups of lanes but for the last. `usual` is the mean of `length`.
/// A tile is padded to its longest visit, so a much shorter group starts another.
pub(crate) fn cut_into_tiles(
    mut visits: &[u32],
    size: usize,
    usual: usize,
    length: impl Fn(u32) -> usize,
) -> Vec<&[u32]> {
    if usual == 0 {
        return visits.chunks(size).collect();
    }
    let mut tiles = Vec::new();
    while !visits.is_empty() {
        let (mut len, mut longest) = (0, 0);
        for group in visits[..size.min(visits.len())].chunks(LANES) {
            let own = group.iter().map(|&visit| length(visit)).fold(0, usize::max);
            longest = longest.max(own);
            if len > 0 && ((len + LANES) * longest > SLACK * size * usual || longest > own + own / 4 + TILE_ROWS) {
                break;
            }
            len += group.len();
        }
        tiles.extend(visits.split_off(..len));
    }
    tiles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_visit_pads_only_its_own_group() {
        let visits = Vec::from_iter(0..150);
        let tiles = cut_into_tiles(&visits, 64, 3, |visit| if visit == 40 { 1000 } else { 2 });
        assert_eq!(Vec::from_iter(tiles.iter().map(|tile| tile.len())), [32, 16, 64, 38]);
    }

    #[test]
    fn sorted_visits_of_very_unequal_length_have_little_padding() {
        let (visits, length) =
            (Vec::from_iter(0..1024), |visit: u32| 1 + (200.0 * 0.995_f64.powi(visit as i32)) as usize);
        let rows: usize = visits.iter().map(|&visit| length(visit)).sum();
        let padded: usize =
            cut_into_tiles(&visits, 256, rows / 1024, length).iter().map(|it| it.len() * length(it[0])).sum();
        assert!(4 * padded < 5 * rows, "{padded} for {rows}");
    }
}
