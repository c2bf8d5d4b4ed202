//! Gives a column one type, whatever each of its files holds.

use arrow::datatypes::DataType;

use super::cells::{Notation, Profile, TIMESTAMP};
use super::format::Found;
use crate::job::ColumnType;

pub(super) const TEXT: DataType = DataType::Utf8View;

/// The type that stands for all of a family, so that later stages meet only a few.
pub(super) fn normal(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 | Decimal32(_, ..=0) | Decimal64(_, ..=0) | Decimal128(_, ..=0) | Decimal256(_, ..=0) => Int64,
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Float64,
        Float16 => Float32,
        Date64 => Date32,
        Utf8 | LargeUtf8 => TEXT,
        Dictionary(_, values) => normal(values),
        RunEndEncoded(_, values) => normal(values.data_type()),
        other => other.clone(),
    }
}

/// The narrowest type that holds the values of two [`normal`] types.
fn widen(a: DataType, b: DataType) -> DataType {
    use DataType::*;
    match (a, b) {
        (a, b) if a == b => a,
        (Null, other) | (other, Null) => other,
        (UInt64, other) | (other, UInt64) if other.is_integer() => UInt64,
        (a, b) if a.is_integer() && b.is_integer() => Int64,
        (a, b) if a.is_numeric() && b.is_numeric() => Float64,
        (Boolean, other) | (other, Boolean) if other.is_numeric() => other,
        (Timestamp(_, a), Timestamp(_, b)) if a == b => Timestamp(arrow::datatypes::TimeUnit::Microsecond, a),
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => TIMESTAMP,
        _ => TEXT,
    }
}

/// What is known of a column's values, from all its files.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Evidence {
    /// Its type if it holds plain values.
    pub as_value: DataType,
    /// Its type if it is a key or refers to one: an integer, a date, text, or null if nothing is known.
    pub as_key: DataType,
    /// Whether a text file writes it as `7.0`. That is text, unless it is joined to integers.
    pub whole_floats: bool,
}

impl Evidence {
    pub fn of_type(data_type: &DataType) -> Self {
        let as_value = normal(data_type);
        let as_key = match &as_value {
            DataType::Float32 | DataType::Float64 | DataType::Boolean => DataType::Int64,
            DataType::Timestamp(..) | DataType::Date32 => DataType::Date32,
            other if other.is_integer() || other.is_null() => other.clone(),
            _ => TEXT,
        };
        Self { as_value, as_key, whole_floats: false }
    }

    fn of_cells(profile: &Profile) -> Self {
        let as_value = profile.data_type();
        let whole_floats = profile.open.first() == Some(&Notation::Whole) && !profile.has_marker;
        let as_key = match &as_value {
            _ if profile.has_marker => TEXT,
            _ if whole_floats => DataType::Null,
            DataType::Null | DataType::Int64 | DataType::UInt64 | DataType::Date32 => as_value.clone(),
            _ => TEXT,
        };
        Self { as_value, as_key, whole_floats }
    }

    pub fn of_files<'a>(files: impl IntoIterator<Item = &'a Found>) -> Self {
        let (mut negative, mut all) = (false, Self::of_type(&DataType::Null));
        for found in files {
            let one = match found {
                Found::Typed(data_type) => Self::of_type(data_type),
                Found::Cells(profile) => {
                    negative |= !profile.open.contains(&Notation::Unsigned);
                    Self::of_cells(profile)
                }
            };
            all.as_value = widen(all.as_value, one.as_value);
            all.as_key = widen(all.as_key, one.as_key);
            all.whole_floats |= one.whole_floats;
        }
        if negative && all.as_key == DataType::UInt64 {
            (all.as_value, all.as_key) = (DataType::Float64, TEXT);
        }
        all
    }

    /// The type of a column that is no key. One that is empty throughout counts as numbers.
    pub fn value_type(&self, fixed: Option<ColumnType>) -> DataType {
        match (fixed, &self.as_value) {
            (None, DataType::Null) | (Some(ColumnType::Number), _) => DataType::Float64,
            (None, own) | (Some(ColumnType::Timestamp), own @ DataType::Timestamp(..)) => own.clone(),
            (Some(ColumnType::Integer), own) if own.is_integer() => own.clone(),
            (Some(ColumnType::Integer), _) => DataType::Int64,
            (Some(ColumnType::Text), _) => TEXT,
            (Some(ColumnType::Boolean), _) => DataType::Boolean,
            (Some(ColumnType::Date), _) => DataType::Date32,
            (Some(ColumnType::Timestamp), _) => TIMESTAMP,
        }
    }
}
