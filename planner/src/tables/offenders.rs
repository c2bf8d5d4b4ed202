//! Counts what is wrong, and keeps a few examples for the message.

use std::collections::BTreeSet;

const EXAMPLES: usize = 5;

/// The examples are the least, so they do not depend on the order of the rows.
pub(crate) struct Offenders<T> {
    count: usize,
    examples: BTreeSet<T>,
}

impl<T: Ord> Offenders<T> {
    pub fn of(items: impl IntoIterator<Item = T>) -> Self {
        let mut offenders = Self { count: 0, examples: BTreeSet::new() };
        offenders.extend(items);
        offenders
    }

    pub fn extend(&mut self, items: impl IntoIterator<Item = T>) {
        for item in items {
            self.count += 1;
            if self.examples.len() <= EXAMPLES || self.examples.last().is_some_and(|last| item < *last) {
                self.examples.insert(item);
            }
            if self.examples.len() > EXAMPLES + 1 {
                self.examples.pop_last();
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// `7 rows (a; b; c; d; e; …)`, or `None` if there are none.
    pub fn describe(&self, noun: &str, show: impl Fn(&T) -> String) -> Option<String> {
        let mut shown: Vec<String> = self.examples.iter().take(EXAMPLES).map(show).collect();
        shown.extend((self.examples.len() > EXAMPLES).then(|| "…".to_owned()));
        (self.count > 0).then(|| format!("{} ({})", plural(self.count, noun), shown.join("; ")))
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
