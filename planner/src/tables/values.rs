//! Some values of a column, in memory. Text is kept as its digest, and a time as days.

use std::borrow::Cow;
use std::ops::Range;

use adsl_core::check::text_digest;
use adsl_core::kernel::LANES;
use adsl_core::model::Component;
use adsl_core::numbers::{Number, Numbers};
use adsl_core::with_numbers;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit, UInt64Type,
};
use foldhash::HashMap;

use crate::error::{Context, Result};
use crate::keys::{is_text, map_text};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Values {
    pub numbers: Numbers,
    /// Which values are null, if any is. They hold 0.
    pub nulls: Option<Vec<bool>>,
}

/// The rows to which some values belong. A sorted source gives runs, which are copied whole.
pub(crate) enum RowSet {
    Run(Range<u32>),
    Listed(Vec<u32>),
}

impl RowSet {
    pub fn new(rows: Vec<u32>) -> Self {
        let first = rows.first().copied().unwrap_or(0);
        let is_run = rows.iter().zip(first..).fold(true, |is_run, (&row, expected)| is_run & (row == expected));
        if is_run { Self::Run(first..first + rows.len() as u32) } else { Self::Listed(rows) }
    }

    fn scatter<T: Copy>(&self, from: &[T], to: &mut [T]) {
        match self {
            Self::Run(rows) => to[rows.start as usize..rows.end as usize].copy_from_slice(from),
            Self::Listed(rows) => rows.iter().zip(from).for_each(|(&row, &value)| to[row as usize] = value),
        }
    }
}

impl From<Numbers> for Values {
    fn from(numbers: Numbers) -> Self {
        Self { numbers, nulls: None }
    }
}

impl Values {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let nulls = array.logical_nulls().filter(|valid| valid.null_count() > 0);
        let nulls: Option<Vec<bool>> = nulls.map(|valid| valid.iter().map(|is_valid| !is_valid).collect());
        let numbers = match array.data_type() {
            DataType::Boolean | DataType::Int32 | DataType::Date32 => Numbers::narrowest(&values::<Int32Type>(array)?),
            DataType::Int64 => Numbers::narrowest(&values::<Int64Type>(array)?),
            DataType::UInt64 => Numbers::U64(values::<UInt64Type>(array)?.into()),
            DataType::Float32 => Numbers::F32(values::<Float32Type>(array)?.into()),
            DataType::Timestamp(unit, _) => Numbers::F64(days(&values::<Int64Type>(array)?, *unit)),
            kind if is_text(kind) => {
                let mut digests = HashMap::default();
                Numbers::I64(map_text(array, 0, |text| *digests.entry(text).or_insert_with(|| text_digest(text))))
            }
            _ => Numbers::F64(values::<Float64Type>(array)?.into()),
        };
        Ok(Self { numbers, nulls })
    }

    pub fn concat(parts: &[&Self]) -> Self {
        let nulls = |part: &&Self| part.nulls.clone().unwrap_or_else(|| vec![false; part.len()]);
        Self {
            numbers: Numbers::concat(&Vec::from_iter(parts.iter().map(|part| &part.numbers))),
            nulls: parts.iter().any(|part| part.nulls.is_some()).then(|| parts.iter().flat_map(nulls).collect()),
        }
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.width_with(self)
    }

    pub fn len(&self) -> usize {
        self.numbers.count()
    }

    /// The bytes that each value would take, after `other` was written here.
    pub fn width_with(&self, other: &Self) -> usize {
        self.numbers.kind().width().max(other.numbers.kind().width())
            + usize::from(self.nulls.is_some() || other.nulls.is_some())
    }

    /// Takes on a type that holds `other`'s values too.
    pub fn make_room_for(&mut self, other: &Self) {
        if self.numbers.kind() < other.numbers.kind() {
            self.numbers = self.numbers.widened(other.numbers.kind());
        }
        if other.nulls.is_some() {
            self.nulls.get_or_insert_with(|| vec![false; self.numbers.count()]);
        }
    }

    pub fn write(&mut self, rows: &RowSet, from: &Self) {
        self.make_room_for(from);
        let is_narrower = from.numbers.kind() < self.numbers.kind();
        let numbers = if is_narrower {
            Cow::Owned(from.numbers.widened(self.numbers.kind()))
        } else {
            Cow::Borrowed(&from.numbers)
        };
        with_numbers!(&mut self.numbers, |vector| rows.scatter(bytemuck::cast_slice(numbers.bytes()), vector));
        if let Some((from, to)) = from.nulls.as_ref().zip(self.nulls.as_mut()) {
            rows.scatter(from, to);
        }
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        let nulls = self.nulls.as_ref().map(|nulls| rows.iter().map(|&row| nulls[row as usize]).collect());
        Self { numbers: self.numbers.select(rows), nulls }
    }

    /// Reads a component of rows `start + offset`, with the starts side by side in lanes.
    pub fn read(&self, component: Component, starts: &[u32], offsets: &[u32], into: &mut [f64]) {
        match (component, &self.nulls) {
            (Component::Known, None) => into.fill(1.0),
            (Component::Known, Some(nulls)) => gather(nulls, starts, offsets, into, |is_null| f64::from(!is_null)),
            _ => with_numbers!(&self.numbers, |vector| match component {
                Component::High =>
                    gather(vector, starts, offsets, into, |number| (number.integer() >> 32) as i64 as f64),
                Component::Low => gather(vector, starts, offsets, into, |number| f64::from(number.integer() as u32)),
                _ => gather(vector, starts, offsets, into, Number::float),
            }),
        }
    }

    /// Appends a component of consecutive rows to `values`.
    pub fn extend(&self, component: Component, rows: Range<usize>, values: &mut Vec<f64>) {
        if component == Component::Value {
            return with_numbers!(&self.numbers, |vector| values.extend(vector[rows].iter().map(|n| n.float())));
        }
        let (first, rows) = (values.len(), Vec::from_iter(rows.start as u32..rows.end as u32));
        values.resize(first + rows.len(), 0.0);
        self.read(component, &rows, &[0], &mut values[first..]);
    }
}

/// With more than one offset, the starts must fill their lanes.
pub(crate) fn gather<T: Copy>(from: &[T], starts: &[u32], offsets: &[u32], into: &mut [f64], read: impl Fn(T) -> f64) {
    if let [offset] = *offsets {
        return into.iter_mut().zip(starts).for_each(|(to, start)| *to = read(from[(start + offset) as usize]));
    }
    for (rows, starts) in into.as_chunks_mut::<LANES>().0.chunks_mut(offsets.len()).zip(starts.as_chunks::<LANES>().0) {
        for (row, offset) in rows.iter_mut().zip(offsets) {
            for (to, start) in row.iter_mut().zip(starts) {
                *to = read(from[(start + offset) as usize]);
            }
        }
    }
}

/// With 0 under each null, where Arrow may have anything.
fn values<T: ArrowPrimitiveType>(array: &ArrayRef) -> Result<ScalarBuffer<T::Native>> {
    let array = cast(array, &T::DATA_TYPE).or_invalid("cannot read a column as numbers")?;
    let array = array.as_primitive::<T>();
    Ok(if array.null_count() == 0 {
        array.values().clone()
    } else {
        array.iter().map(Option::unwrap_or_default).collect()
    })
}

fn days(ticks: &[i64], unit: TimeUnit) -> Vec<f64> {
    let per_second = match unit {
        TimeUnit::Nanosecond => 1e9,
        TimeUnit::Microsecond => 1e6,
        TimeUnit::Millisecond => 1e3,
        TimeUnit::Second => 1.0,
    };
    ticks.iter().map(|&ticks| ticks as f64 / (86_400.0 * per_second)).collect()
}
