//! One sheet of a workbook. Its cells are typed by the same rules as those of a CSV.

use std::io::{Cursor, Read};

use adsl_core::suggest::advice;
use calamine::{Data, Range, Reader, SheetType, SheetVisible};
use chrono::NaiveTime;
use csv::{Position, StringRecord as Row};

use super::{Fragment, grid};
use crate::error::{Context, Error, Result};
use crate::job::{DecimalMark, TableSpec, fold};
use crate::source::cells::Profile;

const DAMAGED: &str = "it cannot be read as a workbook";

pub(super) fn open(name: String, mut file: std::fs::File, spec: &TableSpec) -> Result<Fragment> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).or_invalid("cannot read it")?;
    let sheet = choose_sheet(&bytes, spec)?;
    let first_line = sheet.start().map_or(0, |(row, _)| u64::from(row)) + 1;
    let rows = (first_line..).zip(sheet.rows()).map(|(line, cells)| {
        let mut row: Row = cells.iter().map(|cell| spell(cell, spec)).collect();
        row.set_position(Some(Position::new().set_line(line).clone()));
        Ok(row)
    });
    grid::read(name, rows, &Profile::default(), spec)
}

/// The sheet that the job names, or else the only one that shows anything.
fn choose_sheet(bytes: &[u8], spec: &TableSpec) -> Result<Range<Data>> {
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).or_invalid(DAMAGED)?;
    let sheets = book.sheets_metadata().to_vec();
    let names = || sheets.iter().map(|sheet| sheet.name.as_str());
    if let Some(wanted) = &spec.sheet {
        let Some(name) = names().find(|name| fold(name) == fold(wanted)) else {
            return Err(Error::Invalid(format!("it has no sheet `{wanted}`; {}", advice(wanted, names()))));
        };
        return book.worksheet_range(name).or_invalid(DAMAGED);
    }
    let mut chosen = Range::empty();
    for sheet in
        sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet)
    {
        let cells = book.worksheet_range(&sheet.name).or_invalid(DAMAGED)?;
        if chosen.is_empty() {
            chosen = cells;
        } else if !cells.is_empty() {
            return Err(Error::Invalid(format!("it has several sheets, so set `sheet`; {}", advice("", names()))));
        }
    }
    Ok(chosen)
}

fn spell(cell: &Data, spec: &TableSpec) -> String {
    let number = |value: f64| {
        // A sheet keeps 15 digits, so a longer number must not pass for an exact integer.
        let text = if value.abs() < 1e15 { value.to_string() } else { format!("{value:e}") };
        if spec.decimal == Some(DecimalMark::Comma) { text.replace('.', ",") } else { text }
    };
    match cell {
        Data::Float(value) => number(*value),
        // A time of day or a duration is a number of days.
        Data::DateTime(serial) => match serial.as_datetime().filter(|_| serial.is_datetime() && serial.as_f64() >= 1.0)
        {
            Some(moment) if moment.time() == NaiveTime::MIN => moment.date().to_string(),
            Some(moment) => moment.to_string(),
            None => number(serial.as_f64()),
        },
        other => other.to_string(),
    }
}
