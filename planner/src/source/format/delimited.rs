//! CSV and its kin.

use std::io::Read;

use super::Part;
use super::spool::CellWriter;
use crate::error::{Context, Result};
use crate::job::TableSpec;
use crate::source::cells::Profile;

pub(super) fn open(name: String, bytes: impl Read, spec: &TableSpec) -> Result<Part> {
    let delimiter = spec.delimiter.unwrap_or(',') as u8;
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(bytes);
    let mut writer = CellWriter::new(spec);
    for column in reader.headers().or_invalid("cannot read it")? {
        writer.add_column(column, Profile::default());
    }
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record).or_invalid("cannot read it")? {
        writer.push_row(record.position().map_or(0, csv::Position::line), &record)?;
    }
    writer.finish(name)
}
