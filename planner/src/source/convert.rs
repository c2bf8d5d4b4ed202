//! Converts an array to its column's type, and refuses any value that would not survive.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringViewArray, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::*;
use arrow::util::display::array_value_to_string;

use super::cells::{
    Spelling, is_marker, looks_like_serial_date, mark, parse_moment, parse_number, parse_whole, timestamp, zone_of,
};
use super::column::TEXT;
use super::format::is_text;
use crate::error::{Context, Error, Result};
use crate::keys::as_dictionary;

pub(super) fn convert(array: &ArrayRef, to: &DataType, spelling: &Spelling) -> Result<ArrayRef> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, to) if from == to => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (_, Dictionary(..)) if let Some(words) = as_dictionary(array) => strict(&(Arc::new(words) as ArrayRef), to),
        (from, to) if is_text(from) && is_text(to) => strict(array, to),
        (Dictionary(_, values), _) => convert(&strict(array, values)?, to, spelling),
        (_, Dictionary(..)) => strict(&strict(&convert(array, &TEXT, spelling)?, &Utf8)?, to),
        (FixedSizeBinary(16), Utf8View) => {
            let spell = |bytes| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
            Ok(Arc::new(StringViewArray::from_iter(array.as_fixed_size_binary().iter().map(spell))))
        }
        (from, _) if from.is_string() => parse(&strict(array, &Utf8)?, to, spelling),
        // As text, a whole float must match the integer, and a midnight the date.
        (from, Utf8View) if from.is_floating() => spell(unrounded(array)?, &Int64),
        (from, Utf8View) if from.is_decimal() => spell(array, &Int64),
        (Timestamp(..), Utf8View) => spell(array, &Date32),
        // Arrow divides by a power of ten, which rounds twice once the digits pass 2^53.
        (Decimal64(16.., _) | Decimal128(16.., _) | Decimal256(..), Float64) => strict(&strict(array, &Utf8)?, to),
        (from, Date32) if from.is_numeric() => parse(&strict(&exact(array, &Int64)?, &Utf8)?, to, spelling),
        (from, Timestamp(..)) if from.is_numeric() && spelling.date_format.is_some() => {
            convert(&convert(array, &TEXT, spelling)?, to, spelling)
        }
        (Timestamp(..), Date32) => exact(array, to),
        // By way of a time with no zone, a date becomes midnight where it is, and not in UTC.
        (Date32 | Date64, Timestamp(unit, Some(_))) => strict(&strict(array, &Timestamp(*unit, None))?, to),
        (from, to) if from.is_floating() && to.is_integer() => exact(unrounded(array)?, to),
        (from, to) if from.is_decimal() && to.is_integer() => exact(array, to),
        (from, Boolean) if from.is_numeric() => exact(array, to),
        _ => strict(array, to),
    }
}

/// Whether any timestamp is not at midnight in its own zone.
pub(super) fn has_time(timestamps: &ArrayRef) -> Result<bool> {
    Ok(round_trip(timestamps, &DataType::Date32)?.1.true_count() > 0)
}

fn noun(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Boolean => "true or false",
        DataType::Date32 => "a date",
        DataType::Timestamp(..) => "a date and time",
        other if other.is_integer() => "an integer",
        other if other.is_floating() => "a number",
        _ => "text",
    }
}

fn strict(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .or_invalid(format_args!("a value cannot be read as {}; `types` can set another type", noun(to)))
}

/// Casts, and tells for each row whether the way back gives another value.
fn round_trip(array: &ArrayRef, to: &DataType) -> Result<(ArrayRef, BooleanArray)> {
    let attempt = || {
        // Adding zero turns -0.0, which compares as different, into 0.0.
        let array = match array.as_primitive_opt::<Float64Type>() {
            Some(floats) => Arc::new(floats.unary::<_, Float64Type>(|value| value + 0.0)),
            None => array.clone(),
        };
        let result = cast(&array, to)?;
        let back = match array.data_type() {
            // By way of a time with no zone, a date becomes midnight where it is, and not in UTC.
            DataType::Timestamp(unit, Some(_)) => cast(&result, &DataType::Timestamp(*unit, None))?,
            _ => result.clone(),
        };
        let changed = distinct(&cast(&back, array.data_type())?, &array)?;
        Ok::<_, arrow::error::ArrowError>((result, changed))
    };
    attempt().or_invalid(format_args!("a value cannot be read as {}", noun(to)))
}

fn exact(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (result, changed) = round_trip(array, to)?;
    let Some(row) = changed.values().set_indices().next() else { return Ok(result) };
    Err(Error::Invalid(format!(
        "{} is not {}, as its use as a key or its entry in `types` demands; \
         make it one in an `sql` table, or give the column the type \"text\" in `types`",
        array_value_to_string(array, row).unwrap_or_default(),
        noun(to)
    )))
}

/// Refuses floats so large that neighbouring integers round to one of them.
fn unrounded(array: &ArrayRef) -> Result<&ArrayRef> {
    let bits = if *array.data_type() == DataType::Float32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    let floats = strict(array, &DataType::Float64)?;
    let mut values = floats.as_primitive::<Float64Type>().iter().flatten();
    match values.find(|value| value.abs() >= (1_u64 << bits) as f64) {
        None => Ok(array),
        Some(value) => Err(Error::Invalid(format!(
            "{value} is held as a float, and is too large to be exact; export the column as integers or text"
        ))),
    }
}

/// Writes each value as the `simpler` type would, where that loses nothing.
fn spell(array: &ArrayRef, simpler: &DataType) -> Result<ArrayRef> {
    let (simple, changed) = round_trip(array, simpler)?;
    arrow::compute::kernels::zip::zip(&changed, &strict(array, &TEXT)?, &strict(&simple, &TEXT)?)
        .or_fault("cannot write values as text")
}

fn parse(text: &ArrayRef, to: &DataType, spelling: &Spelling) -> Result<ArrayRef> {
    let whole = |cell: &str| parse_whole(cell, spelling.decimal);
    let moment = |cell: &str| parse_moment(mark::text(cell), spelling.order, spelling.date_format.as_deref());
    let zone: Option<Tz> = zone_of(to).map(|zone| zone.parse()).transpose().or_invalid("its time zone is unknown")?;
    let parsed = match to {
        DataType::Int32 | DataType::Int64 => each::<Int64Type>(text, |cell| whole(cell)?.try_into().ok()),
        DataType::UInt64 => each::<UInt64Type>(text, |cell| whole(cell)?.try_into().ok()),
        DataType::Float32 | DataType::Float64 => each::<Float64Type>(text, |cell| {
            parse_number(cell, spelling.decimal).or_else(|| truth(cell).filter(|_| cell.len() > 3).map(f64::from))
        }),
        DataType::Boolean => each::<Int8Type>(text, truth),
        DataType::Date32 => each::<Date32Type>(text, |cell| {
            moment(cell).filter(|moment| !moment.has_time()).map(|day| Date32Type::from_naive_date(day.local.date()))
        }),
        DataType::Timestamp(..) => each::<Int64Type>(text, |cell| moment(cell)?.microseconds(zone.as_ref())),
        _ => return strict(text, to),
    };
    let parsed = parsed.map_err(|cell| {
        let advice = match mark::text(cell) {
            cell if zone.is_some() && moment(cell).is_some() => {
                "the clocks of its zone show that time twice or never, so write it with its offset"
            }
            cell if to.is_temporal() && looks_like_serial_date(cell) => {
                "if it is a spreadsheet's number for a day, set the table's date_format = \"excel\""
            }
            _ if to.is_temporal() => "correct it, or set `types`, `missing` or `date_format`",
            _ => "correct it, or set `types`, `missing` or `decimal`",
        };
        Error::Invalid(format!("{:?} is not {}; {advice}", mark::text(cell), noun(to)))
    })?;
    match to {
        DataType::Timestamp(_, zone) => strict(&strict(&parsed, &timestamp(zone.clone()))?, to),
        _ => strict(&parsed, to),
    }
}

fn truth(cell: &str) -> Option<i8> {
    match cell.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(1),
        "false" | "f" | "no" | "n" | "0" => Some(0),
        _ => None,
    }
}

/// Reads every cell, or gives the first that cannot be read.
fn each<T: ArrowPrimitiveType>(text: &ArrayRef, read: impl Fn(&str) -> Option<T::Native>) -> Result<ArrayRef, &str> {
    let cells = text.as_string::<i32>().iter().map(|cell| {
        let cell = cell.unwrap_or_default().trim();
        read(cell).map(Some).or_else(|| is_marker(cell).then_some(None)).ok_or(cell)
    });
    Ok(Arc::new(cells.collect::<Result<PrimitiveArray<T>, _>>()?))
}
