//! Spells out a transport error.

/// An error with all of its causes, as transport errors keep the useful part at the bottom.
pub(super) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut messages: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
