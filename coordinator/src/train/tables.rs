//! Writes a fit's parameters and outputs into a run.

use std::sync::Arc;

use adsl_planner::error::{Context, Result};
use adsl_worker::order::Request;
use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::Fitting;
use crate::store::{Draft, Kind};

/// How many pieces of an output table are in memory at once.
const PIECES_AT_ONCE: u32 = 32;

/// Returns the fingerprint.
pub(super) async fn write_parameters(draft: &Draft<'_>, fitting: &Fitting<'_>) -> Result<String> {
    let mut fingerprint = Fingerprint::default();
    for (table, start) in fitting.summary.parameter_tables.iter().zip(&fitting.start_tables) {
        let keys = &start.columns()[..start.num_columns() - table.parameters.len()];
        let values: Vec<&[f64]> =
            table.parameters.iter().map(|(id, _)| &fitting.descent.state.parameters[id.index()].value[..]).collect();
        fingerprint.add_table(&table.name, keys, &values).or_fault("cannot hash the keys")?;
        let values = values.into_iter().map(|values| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef);
        let batch = RecordBatch::try_new(start.schema(), keys.iter().cloned().chain(values).collect())
            .or_fault("cannot assemble a table")?;
        let mut writer = draft.table(Kind::Parameters, &table.name, batch.schema()).await?;
        writer.write(&batch).await?;
        writer.finish().await?;
    }
    Ok(fingerprint.0.finalize().to_hex().to_string())
}

pub(super) async fn write_outputs(draft: &Draft<'_>, fitting: &Fitting<'_>) -> Result<()> {
    for table in &fitting.summary.output_tables {
        let mut writer = None;
        for first in (0..table.pieces).step_by(PIECES_AT_ONCE as usize) {
            let pieces = first..table.pieces.min(first + PIECES_AT_ONCE);
            for batch in fitting.run(Request::Outputs(table.clone()), pieces).await?.iter().flatten() {
                let writer = match &mut writer {
                    Some(writer) => writer,
                    None => writer.insert(draft.table(Kind::Outputs, &table.name, batch.schema()).await?),
                };
                writer.write(batch).await?;
            }
        }
        if let Some(writer) = writer {
            writer.finish().await?;
        }
    }
    Ok(())
}

/// A hash of every key and parameter bit.
#[derive(Default)]
struct Fingerprint(blake3::Hasher);

impl Fingerprint {
    /// Keys count as they print, so that the width of a file's integers makes no difference.
    fn add_table(&mut self, name: &str, keys: &[ArrayRef], values: &[&[f64]]) -> Result<(), ArrowError> {
        self.add(name.as_bytes());
        for key in keys {
            let formatter = ArrayFormatter::try_new(key, &FormatOptions::default())?;
            // UTF-8 never has this byte, so it can end each key.
            let printed =
                (0..key.len()).flat_map(|row| formatter.value(row).to_string().into_bytes().into_iter().chain([0xff]));
            self.add(&printed.collect::<Vec<u8>>());
        }
        values
            .iter()
            .for_each(|values| self.add(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>()));
        Ok(())
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
    }
}
