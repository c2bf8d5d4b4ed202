//! Applies `fill` to the batches that are read.

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;

use crate::error::Result;
use crate::job::TableSpec;
use crate::source::{Fill, read_error};

/// The `fill` of each of some columns of a table.
pub(super) struct Fills {
    table: String,
    columns: Vec<Option<Fill>>,
}

impl Fills {
    pub fn new(table: &str, spec: &TableSpec, schema: &Schema, names: &[String]) -> Result<Self> {
        let fill = |name: &String| Fill::of(spec, schema.field_with_name(name)?);
        let columns = names.iter().map(fill).collect::<Result<_, _>>().map_err(|error| read_error(table, error))?;
        Ok(Self { table: table.to_owned(), columns })
    }

    pub fn apply(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let apply = |(column, fill): (&ArrayRef, &Option<Fill>)| match fill {
            Some(fill) => fill.apply(column).map_err(|error| read_error(&self.table, error)),
            None => Ok(column.clone()),
        };
        columns.iter().zip(&self.columns).map(apply).collect()
    }
}
