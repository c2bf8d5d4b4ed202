//! Parameters, deltas and answers as Arrow record batches. Batches may be split on the way, but keep their order.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::sync::Arc;

use adsl_core::ir::ParameterId;
use adsl_core::train::{Change, Delta, ParameterRows, State};
use adsl_planner::error::{Context, Error, Result};
use arrow::array::{ArrayRef, AsArray, Float64Array, LargeBinaryArray, RecordBatch, UInt32Array};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, UInt32Type};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

const FIELDS: [&str; 4] = ["value", "momentum", "variance", "steps"];

/// Where an executor fetches the current parameters.
pub trait ParameterSource: Send + Sync {
    /// Answers a batch of row numbers with those rows. All batches of the answer share one schema.
    fn fetch(&self, wanted: RecordBatch) -> Result<Vec<RecordBatch>>;

    /// Whether a fetch crosses a network, so that shards had better share one.
    fn is_remote(&self) -> bool {
        true
    }
}

/// The parameters, in the process that merges them.
pub struct ParameterServer {
    pub state: Arc<State>,
    /// Only a round needs the optimiser's state.
    pub with_optimizer: bool,
}

impl ParameterSource for ParameterServer {
    fn is_remote(&self) -> bool {
        false
    }

    fn fetch(&self, wanted: RecordBatch) -> Result<Vec<RecordBatch>> {
        let wanted = [wanted];
        let (parameters, rows) = (column::<UInt32Type>(&wanted, "parameter")?, column::<UInt32Type>(&wanted, "row")?);
        let select = |field: usize| {
            let value = |(&parameter, &row): (&u32, &u32)| {
                self.state.parameters.get(parameter as usize)?.columns()[field].get(row as usize).copied()
            };
            let values: Option<Vec<f64>> = parameters.iter().zip(&*rows).map(value).collect();
            Ok((FIELDS[field], floats(values.ok_or_else(|| malformed("a row that does not exist"))?)))
        };
        Ok(vec![batch((0..if self.with_optimizer { 4 } else { 1 }).map(select).collect::<Result<Vec<_>>>()?)?])
    }
}

/// Fetches some rows of some parameters.
pub fn fetch(source: &dyn ParameterSource, wanted: &[(ParameterId, Vec<u32>)]) -> Result<Vec<ParameterRows>> {
    let parameters = wanted.iter().flat_map(|(id, rows)| std::iter::repeat_n(id.index() as u32, rows.len())).collect();
    let rows = wanted.iter().flat_map(|(_, rows)| rows).copied().collect();
    let answer = source.fetch(batch([("parameter", integers(parameters)), ("row", integers(rows))])?)?;
    split_fields(&answer, wanted.iter().map(|(_, rows)| rows.len()))
}

/// Fetches the rows that each shard reaches of each of `parameters`. A row that several shards reach travels once.
pub fn fetch_for_shards(
    source: &dyn ParameterSource,
    parameters: impl Iterator<Item = ParameterId>,
    mut shards: Vec<Vec<Vec<u32>>>,
) -> Result<Vec<Vec<ParameterRows>>> {
    if let [rows] = &mut shards[..] {
        return Ok(vec![fetch(source, &parameters.zip(rows.drain(..)).collect::<Vec<_>>())?]);
    }
    let distinct = |(place, id): (usize, _)| {
        (id, renumber(shards.iter_mut().map(|rows: &mut Vec<Vec<u32>>| &mut rows[place]).collect()))
    };
    let wanted: Vec<_> = parameters.enumerate().map(distinct).collect();
    let fetched = fetch(source, &wanted)?;
    let select = |(rows, places): (&ParameterRows, &Vec<u32>)| {
        let pick = |column: &Vec<f64>| places.iter().filter_map(|&place| column.get(place as usize).copied()).collect();
        ParameterRows::from_columns(rows.columns().map(pick))
    };
    Ok(shards.par_iter().map(|places| fetched.iter().zip(places).map(select).collect()).collect())
}

/// Returns the distinct rows in the lists, and replaces each row with its place among them.
fn renumber(lists: Vec<&mut Vec<u32>>) -> Vec<u32> {
    let end = lists.iter().flat_map(|rows| rows.iter()).max().map_or(0, |&last| last as usize + 1);
    let (mut distinct, mut places) = (Vec::new(), vec![None::<NonZeroU32>; end]);
    for row in lists.into_iter().flatten() {
        let counted_from_one = places[*row as usize].get_or_insert_with(|| {
            distinct.push(*row);
            NonZeroU32::new(distinct.len() as u32).expect("a row was just added")
        });
        *row = counted_from_one.get() - 1;
    }
    distinct
}

/// One row for each row that was reached, in the order of the trained parameters, and a last one with the loss.
pub fn encode_delta(delta: &Delta) -> Result<Vec<RecordBatch>> {
    let changes = || delta.changes.iter();
    let places = changes().zip(0..).flat_map(|(change, place)| std::iter::repeat_n(place, change.rows.len()));
    let mut columns = vec![
        ("trained", integers(places.chain([u32::MAX]).collect())),
        ("row", integers(changes().flat_map(|change| &change.rows).copied().chain([0]).collect())),
        ("reach", integers(changes().flat_map(|change| &change.counts).copied().chain([0]).collect())),
    ];
    for (field, name) in FIELDS.into_iter().enumerate() {
        let values: Vec<f64> =
            changes().flat_map(|change| change.values.columns()[field]).copied().chain([delta.loss]).collect();
        columns.extend((values.len() == columns[0].1.len()).then(|| (name, floats(values))));
    }
    Ok(vec![batch(columns)?])
}

pub fn decode_delta(batches: &[RecordBatch], trained: usize) -> Result<Delta> {
    let [places, rows, counts] = ["trained", "row", "reach"].map(|name| column::<UInt32Type>(batches, name));
    let (places, rows, counts) = (places?, rows?, counts?);
    let first = |place: usize| places.partition_point(|&other| (other as usize) < place);
    let lengths = (0..trained).map(|place| first(place + 1) - first(place));
    let mut values = split_fields(batches, lengths.chain([1]))?;
    let loss = values.pop().map_or(f64::NAN, |last| last.value[0]);
    let change = |(place, values): (usize, ParameterRows)| {
        let own = first(place)..first(place + 1);
        Change { rows: rows[own.clone()].to_vec(), counts: counts[own].to_vec(), values }
    };
    Ok(Delta { loss, changes: values.into_iter().enumerate().map(change).collect() })
}

/// Anything small, as one cell.
pub fn encode_answer(answer: &impl Serialize) -> Result<Vec<RecordBatch>> {
    let bytes = postcard::to_stdvec(answer).or_fault("cannot write an answer")?;
    Ok(vec![batch([("answer", Arc::new(LargeBinaryArray::from_iter_values([bytes])) as ArrayRef)])?])
}

pub fn decode_answer<T: DeserializeOwned>(batches: &[RecordBatch]) -> Result<T> {
    let cell =
        batches.iter().find_map(|batch| batch.column_by_name("answer")?.as_binary_opt::<i64>()?.iter().next()?);
    postcard::from_bytes(cell.ok_or_else(|| malformed("no answer"))?).or_fault("cannot read an answer")
}

/// Cuts the columns of `FIELDS` into runs of the given lengths. A column that was not sent stays empty.
fn split_fields(batches: &[RecordBatch], lengths: impl Iterator<Item = usize> + Clone) -> Result<Vec<ParameterRows>> {
    let mut runs = vec![ParameterRows::default(); lengths.clone().count()];
    for (field, name) in FIELDS.into_iter().enumerate() {
        if field > 0 && batches.iter().all(|batch| batch.column_by_name(name).is_none()) {
            continue;
        }
        let all = column::<Float64Type>(batches, name)?;
        let mut rest = &all[..];
        for (run, len) in runs.iter_mut().zip(lengths.clone()) {
            *run.columns_mut()[field] = rest.split_off(..len).ok_or_else(|| malformed("too few rows"))?.to_vec();
        }
    }
    Ok(runs)
}

/// A column's values, over all batches.
pub fn column<'a, T: ArrowPrimitiveType>(batches: &'a [RecordBatch], name: &str) -> Result<Cow<'a, [T::Native]>> {
    let parts = batches.iter().map(|batch| Some(&batch.column_by_name(name)?.as_primitive_opt::<T>()?.values()[..]));
    let parts = parts.collect::<Option<Vec<_>>>().ok_or_else(|| malformed(&format!("no column `{name}`")))?;
    Ok(if let [whole] = parts[..] { whole.into() } else { parts.concat().into() })
}

fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter(columns).or_fault("cannot assemble a message")
}

fn integers(values: Vec<u32>) -> ArrayRef {
    Arc::new(UInt32Array::from(values))
}

fn floats(values: Vec<f64>) -> ArrayRef {
    Arc::new(Float64Array::from(values))
}

fn malformed(what: &str) -> Error {
    Error::Fault(format!("a message between coordinator and worker has {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_survives_being_split() {
        let change = |rows: &[u32]| Change {
            rows: rows.to_vec(),
            counts: vec![2; rows.len()],
            values: ParameterRows::fresh(rows.iter().map(|&row| f64::from(row) / 3.0).collect()),
        };
        let delta = Delta { loss: 1.5, changes: vec![change(&[4, 9]), change(&[]), change(&[1])] };
        let whole = &encode_delta(&delta).unwrap()[0];
        assert_eq!(decode_delta(&[whole.slice(0, 1), whole.slice(1, 3)], 3).unwrap(), delta);
    }
}
