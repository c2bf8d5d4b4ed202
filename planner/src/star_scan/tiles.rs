//! Cuts visits into tiles. A tile is padded to its longest visit, so a very long one gets few others beside it.

use adsl_core::kernel::LANES;

/// A tile may take this many times the memory of a full one of usual visits.
const SLACK: usize = 4;

/// Tiles have up to `size` visits, in whole groups of lanes but for the last. `usual` is the mean of `length`.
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
            longest = group.iter().map(|&visit| length(visit)).fold(longest, usize::max);
            if len > 0 && (len + LANES) * longest > SLACK * size * usual {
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
}
