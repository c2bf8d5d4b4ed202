//! Reads and writes at listed places. A list is checked once, by a vector loop, which is far quicker than each place.

use super::{Lanes, Real, end_vector};

/// Panics unless every place is below `len`.
#[inline(always)]
pub(super) fn check_places(places: &[u32], len: usize) {
    let mut last = 0;
    for &place in places {
        last = last.max(place);
    }
    assert!(places.is_empty() || (last as usize) < len, "a place lies beyond its table");
}

/// Fills each lane with the number at its place.
#[inline(always)]
pub(crate) fn read_at<S: Real, T: Real>(numbers: &[S], places: &[Lanes<u32>], into: &mut [Lanes<T>]) {
    check_places(places.as_flattened(), numbers.len());
    for (values, places) in into.iter_mut().zip(places) {
        for (value, &place) in values.iter_mut().zip(places) {
            // SAFETY: the places were checked.
            *value = T::of(unsafe { numbers.get_unchecked(place as usize) }.widen());
        }
        end_vector();
    }
}

/// Adds each lane to the sum at its place, in order.
#[inline(always)]
pub(crate) fn add_at<T: Real>(sums: &mut [T], places: &[Lanes<u32>], terms: &[Lanes<T>]) {
    check_places(places.as_flattened(), sums.len());
    for (terms, places) in terms.iter().zip(places) {
        for (&term, &place) in terms.iter().zip(places) {
            // SAFETY: the places were checked.
            let sum = unsafe { sums.get_unchecked_mut(place as usize) };
            *sum = *sum + term;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::LANES;

    #[test]
    #[should_panic(expected = "beyond its table")]
    fn a_place_past_the_end_is_refused() {
        add_at(&mut [0.0; LANES - 1], &[std::array::from_fn(|lane| lane as u32)], &[[1.0; LANES]]);
    }
}
