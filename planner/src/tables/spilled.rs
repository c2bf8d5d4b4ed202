//! A column's values in a spill file, of which any rows can be read back.

use std::ops::Range;

use adsl_core::numbers::NumberType;

use super::values::Values;
use crate::error::Result;
use crate::spill::SpillFile;

pub(crate) struct Spilled {
    pub len: usize,
    kind: NumberType,
    /// Where the numbers start in the file, and where a byte for each says whether it is null.
    numbers: u64,
    nulls: Option<u64>,
}

impl Spilled {
    pub fn new(file: &SpillFile, values: &Values) -> Result<Self> {
        let nulls =
            values.nulls.as_ref().map(|nulls| file.append(&[bytemuck::cast_slice::<_, u8>(nulls)])).transpose()?;
        let numbers = file.append(&[values.numbers.bytes()])?.start;
        Ok(Self { len: values.len(), kind: values.numbers.kind(), numbers, nulls: nulls.map(|nulls| nulls.start) })
    }

    pub fn read(&self, file: &SpillFile, rows: Range<usize>) -> Result<Values> {
        let mut numbers = self.kind.zeros(rows.len());
        file.read_into(self.numbers + (rows.start * self.kind.width()) as u64, numbers.bytes_mut())?;
        let nulls =
            self.nulls.map(|nulls| file.read(nulls + rows.start as u64..nulls + rows.end as u64)).transpose()?;
        Ok(Values { numbers, nulls: nulls.map(|bytes| bytes.into_iter().map(|byte| byte != 0).collect()) })
    }
}
