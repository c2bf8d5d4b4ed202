//! Tables as plain text.

/// Indented lines whose columns line up.
pub(super) fn grid<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).fold(String::new(), |line, (cell, width)| format!("{line}  {cell:width$}"))
    };
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
