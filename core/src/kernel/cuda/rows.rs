//! Writes a loop over an axis as a call of `in_turn`, from `rows.cu`.

use indexmap::IndexMap;

use crate::ir::{Axis, Direction};

/// About so many values are read ahead, each into a register.
const MOST_READS: usize = 32;
/// The body is repeated for each row that is read ahead, up to about so many lines.
const MOST_LINES: usize = 256;
const MOST_ROWS: usize = 8;

pub(super) struct Loop {
    pub axis: Axis,
    direction: Direction,
    /// Expressions by their names.
    reads: IndexMap<String, String>,
    pub lines: Vec<String>,
}

impl Loop {
    pub fn new(axis: Axis, direction: Direction) -> Self {
        Self { axis, direction, reads: IndexMap::new(), lines: Vec::new() }
    }

    /// Names a `value` that no earlier row changes, and gives the name back.
    pub fn read_ahead(&mut self, name: String, value: String) -> String {
        self.reads.insert(name.clone(), value);
        name
    }

    pub fn finish(self) -> String {
        let reads = self.reads.iter().map(|(name, value)| format!("\n    const auto {name} = {value};"));
        let lines = self.lines.iter().map(|line| format!("\n{line}").replace('\n', "\n    "));
        let (reads, lines) = (String::from_iter(reads), String::from_iter(lines));
        if self.axis == Axis::SCALAR {
            return format!("{{{reads}{lines}\n}}");
        }
        let ahead =
            (MOST_READS / self.reads.len().max(1)).min(MOST_LINES / self.lines.len().max(1)).clamp(1, MOST_ROWS);
        let (rows, names) =
            (format!("o.rows({})", self.axis.index()), self.reads.keys().map(|name| format!(", {name}")));
        let order = match self.direction {
            Direction::Ascending => "0, 1".to_owned(),
            Direction::Descending => format!("{rows} - 1, -1"),
        };
        let rest = format!("\nreturn [&, row{}] {{{lines}\n}};", String::from_iter(names)).replace('\n', "\n    ");
        format!("in_turn<{ahead}>({order}, {rows}, [&](u32 row) {{{reads}{rest}\n}});")
    }
}
