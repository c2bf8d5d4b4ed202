//! Rows of one table, grouped by those of another.

use serde::{Deserialize, Serialize};

/// Group i has `rows[starts[i]..starts[i + 1]]`, which are distinct and in key order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Groups {
    #[serde(with = "adsl_core::raw")]
    starts: Vec<usize>,
    #[serde(with = "adsl_core::raw")]
    rows: Vec<u32>,
}

impl Groups {
    /// `owners` has each row's group, of so many `groups`.
    pub fn of_owners(owners: Vec<u32>, groups: usize) -> Self {
        let mut starts = vec![0; groups + 1];
        owners.iter().for_each(|&owner| starts[owner as usize + 1] += 1);
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let (mut rows, mut next) = (vec![0; owners.len()], starts.clone());
        for (row, owner) in (0..).zip(owners) {
            rows[next[owner as usize]] = row;
            next[owner as usize] += 1;
        }
        Self { starts, rows }
    }

    pub fn of_lists(lists: &[Vec<u32>]) -> Self {
        let ends = lists.iter().scan(0, |end, list| {
            *end += list.len();
            Some(*end)
        });
        Self { starts: [0].into_iter().chain(ends).collect(), rows: lists.concat() }
    }

    pub fn get(&self, group: u32) -> &[u32] {
        &self.rows[self.starts[group as usize]..self.starts[group as usize + 1]]
    }

    /// In all groups.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// In any one group.
    pub fn most_rows(&self) -> usize {
        self.starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.starts[..]) + size_of_val(&self.rows[..])
    }
}
