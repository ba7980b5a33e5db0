//! Columns of plain text, for output of any length.

use std::io::{self, Write};

/// The widths come from this many rows, so that a long table starts at once and is never held.
const SAMPLE_ROWS: usize = 1_000;

/// Writes `rows` under `titles`, or nothing if there are none. The cells are already escaped.
pub fn write<const COLUMNS: usize>(
    out: &mut impl Write,
    titles: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> io::Result<()> {
    let mut rows = rows.fuse();
    let mut sample = vec![titles.map(String::from)];
    sample.extend(rows.by_ref().take(SAMPLE_ROWS));
    if sample.len() == 1 {
        return Ok(());
    }
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        let widths = sample.iter().map(|row| row[column].chars().count());
        widths.fold(0, usize::max)
    });
    for row in sample.into_iter().chain(rows) {
        for (cell, width) in row.iter().zip(widths).take(COLUMNS - 1) {
            write!(out, "{cell:width$}  ")?;
        }
        writeln!(out, "{}", row[COLUMNS - 1])?;
    }
    Ok(())
}
