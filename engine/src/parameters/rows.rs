//! All rows of a parameter with their optimiser state, as a fit begins or ends with them.

use std::sync::Arc;

use adsl_core::kernel::Real;
use adsl_core::raw::{self, into_bytes};
use adsl_core::settings::Precision;
use adsl_core::train::{Row, Trained, is_at_full_speed};
use arrow::array::{ArrayRef, Float32Array, Float64Array};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use bytes::Bytes;

use crate::chunks::Chunks;

#[derive(Clone)]
pub struct ParameterRows {
    pub value: ScalarBuffer<f64>,
    /// The other fields of a [`Row`], in `precision`. They are empty while all are zero.
    moments: [Bytes; 3],
    precision: Precision,
}

/// Evaluates an expression with a name for the type that a [`Precision`] stands for.
macro_rules! with_precision {
    ($precision:expr, |$name:ident| $body:expr) => {
        if $precision == Precision::F32 {
            type $name = f32;
            $body
        } else {
            type $name = f64;
            $body
        }
    };
}

impl ParameterRows {
    /// Rows that have taken no step.
    pub(crate) fn fresh(value: ScalarBuffer<f64>, precision: Precision) -> Self {
        Self { value, moments: Default::default(), precision }
    }

    /// Rounds the fields to `precision`.
    pub(crate) fn of_fields([value, moments @ ..]: [Vec<f64>; 4], precision: Precision) -> Self {
        let narrow =
            |field: Vec<f64>| with_precision!(precision, |T| into_bytes(Vec::from_iter(field.into_iter().map(T::of))));
        Self {
            value: value.into_iter().map(|value| precision.round(value)).collect(),
            moments: moments.map(narrow),
            precision,
        }
    }

    pub(crate) fn to_parts(&self) -> impl Iterator<Item = Bytes> {
        [bytes_of(self.value.inner())].into_iter().chain(self.moments.clone())
    }

    pub(crate) fn of_parts([value, moments @ ..]: [Bytes; 4], precision: Precision) -> Self {
        Self { value: floats_of(value), moments, precision }
    }

    fn row<T: Real>(&self, row: usize) -> Row<T> {
        let moment = |field: &Bytes| {
            field.get(row * size_of::<T>()..(row + 1) * size_of::<T>()).map_or(T::ZERO, bytemuck::pod_read_unaligned)
        };
        let [momentum, variance, steps] = self.moments.each_ref().map(moment);
        [T::of(self.value[row]), momentum, variance, steps]
    }

    /// As executors take them.
    pub(crate) fn to_rows(&self) -> Bytes {
        with_precision!(self.precision, |T| into_bytes(Vec::from_iter(
            (0..self.value.len()).map(|row| self.row::<T>(row))
        )))
    }

    /// Takes in what executors give: the numbers of some rows, and those rows.
    pub(crate) fn overwrite(&mut self, trained: Vec<(Bytes, Chunks)>) {
        with_precision!(self.precision, |T| self.overwrite_in::<T>(trained));
    }

    fn overwrite_in<T: Real>(&mut self, trained: Vec<(Bytes, Chunks)>) {
        let mut value = Vec::from(std::mem::take(&mut self.value));
        let widen = |field: &Bytes| {
            if field.is_empty() { bytemuck::zeroed_vec(value.len()) } else { raw::items::<T>(field).collect() }
        };
        let mut moments = self.moments.each_ref().map(widen);
        for (numbers, rows) in trained {
            for (number, [own, fields @ ..]) in raw::items::<u32>(&numbers).zip(raw::items::<Row<T>>(&rows.join())) {
                value[number as usize] = own.widen();
                moments.iter_mut().zip(fields).for_each(|(moment, field)| moment[number as usize] = field);
            }
        }
        (self.value, self.moments) = (value.into(), moments.map(into_bytes));
    }

    pub(crate) fn set_values(&mut self, rows: &[u32], values: &[f64]) {
        let mut all = self.value.to_vec();
        rows.iter().zip(values).for_each(|(&row, &value)| all[row as usize] = self.precision.round(value));
        self.value = all.into();
    }

    /// One field of every [`Row`], in the fit's precision.
    pub(crate) fn column(&self, field: usize) -> ArrayRef {
        let moment = field.checked_sub(1).map(|moment| match &self.moments[moment] {
            zeros if zeros.is_empty() => {
                with_precision!(self.precision, |T| into_bytes(vec![T::ZERO; self.value.len()]))
            }
            given => given.clone(),
        });
        match (self.precision, moment) {
            (Precision::F32, None) => {
                Arc::new(Float32Array::from_iter_values(self.value.iter().map(|&value| value as f32)))
            }
            (Precision::F32, Some(moment)) => Arc::new(Float32Array::new(floats_of(moment), None)),
            (Precision::F64, moment) => Arc::new(Float64Array::new(moment.map_or(self.value.clone(), floats_of), None)),
        }
    }

    /// How many rows Adam was still moving at nearly its full speed, and how many it has moved at all. Of a large table
    /// it looks at some evenly spaced rows, and counts them all only if those give cause.
    pub(crate) fn still_moving(
        &self,
        trained: &Trained,
        is_alarming: impl Fn(usize, usize) -> bool,
    ) -> Option<(usize, usize)> {
        const SAMPLE: usize = 1 << 16;
        let count = |stride: usize| {
            let row = |row| with_precision!(self.precision, |T| self.row::<T>(row).map(T::widen));
            let stepped = (0..self.value.len()).step_by(stride).map(row).filter(|row| row[3] > 0.0);
            let is_moving = |row: &Row<f64>| trained.low < row[0] && row[0] < trained.high && is_at_full_speed(*row);
            stepped.fold((0, 0), |(moving, all), row| (moving + usize::from(is_moving(&row)), all + 1))
        };
        let (moving, stepped) = count((self.value.len() / SAMPLE) | 1);
        (stepped < SAMPLE / 16 || is_alarming(2 * moving, stepped))
            .then(|| count(1))
            .filter(|&(moving, all)| is_alarming(moving, all))
    }
}

/// Without a copy.
pub(crate) fn bytes_of(buffer: &Buffer) -> Bytes {
    struct Owner(Buffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Owner(buffer.clone()))
}

/// Copies them only if they are not aligned.
pub(crate) fn floats_of<T: Real + ArrowNativeType>(bytes: Bytes) -> ScalarBuffer<T> {
    if bytes.as_ptr().cast::<T>().is_aligned() { Buffer::from(bytes).into() } else { raw::items(&bytes).collect() }
}
