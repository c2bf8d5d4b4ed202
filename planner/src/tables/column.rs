//! A column that the model reads, as numbers in key order.

use adsl_core::model::{Part, text_digest};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit, UInt64Type,
};
use foldhash::HashMap;

use super::chunks::{is_text, map_text};
use crate::error::{Context, Result};

pub(crate) struct Column {
    numbers: Numbers,
    /// Which rows are null, if any is. They hold 0.
    nulls: Option<Vec<bool>>,
    pub is_time: bool,
}

/// Text is kept as its digest, and a time as days.
enum Numbers {
    I32(Vec<i32>),
    I64(Vec<i64>),
    U64(Vec<u64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Evaluates an expression on the vector, whatever its type.
macro_rules! with_numbers {
    ($numbers:expr, |$vector:ident| $body:expr) => {
        match $numbers {
            Numbers::I32($vector) => $body,
            Numbers::I64($vector) => $body,
            Numbers::U64($vector) => $body,
            Numbers::F32($vector) => $body,
            Numbers::F64($vector) => $body,
        }
    };
}

trait Number: Copy {
    fn float(self) -> f64;
    fn integer(self) -> i128;
}

macro_rules! number {
    ($($kind:ty),*) => {$(
        impl Number for $kind {
            fn float(self) -> f64 {
                self as f64
            }

            fn integer(self) -> i128 {
                self as i128
            }
        }
    )*};
}

number!(i32, i64, u64, f32, f64);

impl Column {
    /// Zeros, to be overwritten with cells of the type `kind`.
    pub(super) fn zeros(kind: &DataType, rows: usize) -> Self {
        let numbers = match kind {
            DataType::Boolean | DataType::Int32 | DataType::Date32 => Numbers::I32(vec![0; rows]),
            DataType::UInt64 => Numbers::U64(vec![0; rows]),
            DataType::Float32 => Numbers::F32(vec![0.0; rows]),
            kind if *kind == DataType::Int64 || is_text(kind) => Numbers::I64(vec![0; rows]),
            _ => Numbers::F64(vec![0.0; rows]),
        };
        Self { numbers, nulls: None, is_time: matches!(kind, DataType::Timestamp(..)) }
    }

    /// Writes `cells` to `rows`.
    pub(super) fn write(&mut self, rows: impl Iterator<Item = u32> + Clone, cells: &ArrayRef) -> Result<()> {
        fn place<T: Copy>(vector: &mut [T], rows: impl Iterator<Item = u32>, cells: &[T]) {
            rows.zip(cells).for_each(|(row, &cell)| vector[row as usize] = cell);
        }
        let to = rows.clone();
        match &mut self.numbers {
            Numbers::I64(vector) if is_text(cells.data_type()) => {
                let mut digests = HashMap::default();
                place(
                    vector,
                    to,
                    &map_text(cells, 0, |text| *digests.entry(text).or_insert_with(|| text_digest(text))),
                );
            }
            Numbers::F64(vector) if matches!(cells.data_type(), DataType::Timestamp(..)) => {
                place(vector, to, &days(cells)?)
            }
            Numbers::I32(vector) => place(vector, to, &values::<Int32Type>(cells)?),
            Numbers::I64(vector) => place(vector, to, &values::<Int64Type>(cells)?),
            Numbers::U64(vector) => place(vector, to, &values::<UInt64Type>(cells)?),
            Numbers::F32(vector) => place(vector, to, &values::<Float32Type>(cells)?),
            Numbers::F64(vector) => place(vector, to, &values::<Float64Type>(cells)?),
        }
        if let Some(valid) = cells.logical_nulls().filter(|valid| valid.null_count() > 0) {
            rows.zip(&valid).filter(|(_, valid)| !valid).for_each(|(row, _)| self.set_null(row as usize));
        }
        Ok(())
    }

    /// Gives `rows` the one value in `cell`, which may be null.
    pub(super) fn repeat(&mut self, rows: impl Iterator<Item = u32>, cell: &ArrayRef) -> Result<()> {
        let mut rows = rows.map(|row| row as usize);
        let Some(first) = rows.next() else { return Ok(()) };
        self.write([first as u32].into_iter(), cell)?;
        match cell.logical_null_count() {
            0 => with_numbers!(&mut self.numbers, |vector| rows.for_each(|row| vector[row] = vector[first])),
            _ => rows.for_each(|row| self.set_null(row)),
        }
        Ok(())
    }

    fn set_null(&mut self, row: usize) {
        with_numbers!(&mut self.numbers, |vector| {
            vector[row] = Default::default();
            self.nulls.get_or_insert_with(|| vec![false; vector.len()])[row] = true;
        });
    }

    pub(super) fn null_rows(&self) -> impl Iterator<Item = u32> {
        (0..).zip(self.nulls.iter().flatten()).filter(|(_, is_null)| **is_null).map(|(row, _)| row)
    }

    pub(super) fn non_finite_rows(&self) -> Vec<u32> {
        fn rows<T: Number>(vector: &[T]) -> Vec<u32> {
            (0..).zip(vector).filter(|(_, number)| !number.float().is_finite()).map(|(row, _)| row).collect()
        }
        match &self.numbers {
            Numbers::F32(vector) => rows(vector),
            Numbers::F64(vector) => rows(vector),
            _ => Vec::new(),
        }
    }

    /// The numbers and the nulls, as they lie in memory.
    pub(super) fn bytes(&self) -> [&[u8]; 2] {
        let nulls = self.nulls.as_deref().unwrap_or_default();
        [with_numbers!(&self.numbers, |vector| bytemuck::cast_slice(vector)), bytemuck::cast_slice(nulls)]
    }

    pub fn has_nulls(&self) -> bool {
        self.nulls.is_some()
    }

    /// Whether sums of the column's integers could lose digits in an `f64`.
    pub fn has_large_integers(&self) -> bool {
        const SMALL: u64 = 1 << 40;
        match &self.numbers {
            Numbers::I64(vector) => vector.iter().any(|number| number.unsigned_abs() > SMALL),
            Numbers::U64(vector) => vector.iter().any(|&number| number > SMALL),
            _ => false,
        }
    }

    /// Reads a part of each of `rows`.
    pub fn read(&self, part: Part, rows: &[u32], into: &mut [f64]) {
        let cells = rows.iter().map(|&row| row as usize).zip(into);
        with_numbers!(&self.numbers, |vector| match part {
            Part::Value => cells.for_each(|(row, to)| *to = vector[row].float()),
            Part::High => cells.for_each(|(row, to)| *to = (vector[row].integer() >> 32) as f64),
            Part::Low => cells.for_each(|(row, to)| *to = (vector[row].integer() & 0xffff_ffff) as f64),
            Part::Known =>
                cells.for_each(|(row, to)| *to = f64::from(self.nulls.as_ref().is_none_or(|nulls| !nulls[row]))),
        });
    }
}

fn values<T: ArrowPrimitiveType>(cells: &ArrayRef) -> Result<ScalarBuffer<T::Native>> {
    Ok(cast(cells, &T::DATA_TYPE).or_invalid("cannot read a column as numbers")?.as_primitive::<T>().values().clone())
}

fn days(cells: &ArrayRef) -> Result<Vec<f64>> {
    let per_second = match cells.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1e9,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1e6,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1e3,
        _ => 1.0,
    };
    Ok(values::<Int64Type>(cells)?.iter().map(|&ticks| ticks as f64 / (86_400.0 * per_second)).collect())
}
