//! Reads this process's share of a source, once, for all the tables that are made from it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use adsl_core::star::TableId;
use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;

use super::Loader;
use super::chunk::Chunk;
use super::fills::Fills;
use super::findings::{Findings, Flaw};
use super::layout::{Layout, select};
use crate::error::{Context, Error, Result};
use crate::keys::{Distinct, show_cells};
use crate::offenders::{Example, Offenders};
use crate::source::read_error;

/// A `by` table of facts passes its keys on once they take this much. Those that come again meet in their partition.
const DISTINCT_BYTES: usize = 32 << 20;

impl Loader<'_> {
    /// The table whose source has this one's rows. A `by` table shares its parent's, so that the file is read once.
    pub(super) fn origin(&self, table: TableId) -> TableId {
        let (catalog, is_plain) = (self.catalog(), |table| self.job.tables[self.name(table)].fill.is_empty());
        match catalog[table].by {
            Some(parent) if catalog[parent].cross.is_none() && is_plain(table) => self.origin(parent),
            _ => table,
        }
    }

    /// Hands `take` the chunks of each of `tables`, which have one origin.
    pub(super) fn read(&self, tables: &[TableId], take: impl Fn(&Layout, Chunk) -> Result<()> + Sync) -> Result<()> {
        let (origin, findings, rows) = (self.origin(tables[0]), Findings::default(), AtomicUsize::new(0));
        let layouts = Vec::from_iter(tables.iter().map(|&table| self.layout(table)));
        let names = Vec::from_iter(layouts.iter().flat_map(Layout::columns).cloned().collect::<BTreeSet<_>>());
        let (fills, kinds) = (self.fills(origin, &names)?, |key| self.kinds(origin, key));
        let distinct = |layout: &Layout| {
            let by = self.catalog()[layout.table].by;
            by.map(|_| Distinct::new(&kinds(&self.catalog()[layout.table].key)?)).transpose()
        };
        let distinct = layouts.iter().map(distinct).collect::<Result<Vec<_>>>()?;
        // A `by` table has no columns but its key.
        let take_distinct = |layout: &Layout, distinct: &Distinct| {
            take(layout, self.chunk(layout, &layout.references[0].columns, &distinct.take()?, &findings)?)
        };

        let streams = self.wait(self.sources.read_share(self.name(origin), &names, self.peers))?;
        self.drain(origin, streams, |batch| {
            rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
            let columns = fills.apply(batch.columns())?;
            for (layout, distinct) in layouts.iter().zip(&distinct) {
                let (table, key) = (layout.table, &self.catalog()[layout.table].key);
                let keys = select(&names, &columns, key);
                match distinct {
                    _ if !findings.note(Flaw::NullKey(table), null_keys(key, &keys)) => {}
                    None => take(layout, self.chunk(layout, &names, &columns, &findings)?)?,
                    Some(distinct) => match distinct.add(&keys)? {
                        DISTINCT_BYTES.. if self.division.facts.contains(&table) => take_distinct(layout, distinct)?,
                        bytes => drop(self.pin_keys(table, bytes)?),
                    },
                }
            }
            Ok(())
        })?;
        for (layout, distinct) in layouts.iter().zip(&distinct) {
            distinct.iter().try_for_each(|distinct| take_distinct(layout, distinct))?;
        }
        if !self.peers.any(rows.into_inner() > 0)? && self.catalog()[origin].cross.is_none() {
            let name = self.name(origin);
            return Err(Error::Invalid(format!(
                "table {name} has no rows; check its source, and any filter in its SQL"
            )));
        }
        self.check_together(&findings)
    }

    /// Drains the streams side by side, and gathers what `digest` makes of each batch.
    pub(super) fn drain<T: Send>(
        &self,
        table: TableId,
        streams: Vec<SendableRecordBatchStream>,
        digest: impl Fn(RecordBatch) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let failed = self.peers.abandoned().child_token();
        let drain = |mut stream: SendableRecordBatchStream| {
            let mut digests = Vec::new();
            while let Some(batch) = self.runtime.block_on(failed.run_until_cancelled(stream.next())).flatten() {
                let batch = batch.map_err(|error| read_error(self.name(table), error))?;
                digests.extend((batch.num_rows() > 0).then(|| digest(batch)).transpose()?);
            }
            Ok(digests)
        };
        // Each has a thread, as the partitions of a query wait for each other.
        let digests: Vec<Result<Vec<T>>> = std::thread::scope(|scope| {
            let spawn = |stream| scope.spawn(|| drain(stream).inspect_err(|_| failed.cancel()));
            let threads = Vec::from_iter(streams.into_iter().map(spawn));
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        self.peers.proceed()?;
        Ok(digests.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    pub(super) fn fills(&self, table: TableId, columns: &[String]) -> Result<Fills> {
        let name = self.name(table);
        Fills::new(name, &self.job.tables[name], &self.sources.schema(name), columns)
    }

    /// What some columns hold where the source has nothing.
    pub(super) fn absent(&self, table: TableId, names: &[String]) -> Result<Vec<ArrayRef>> {
        let (name, schema) = (self.name(table), self.sources.schema(self.name(table)));
        let null =
            |column: &String| Ok(new_null_array(schema.field_with_name(column).or_invalid(name)?.data_type(), 1));
        self.fills(table, names)?.apply(&names.iter().map(null).collect::<Result<Vec<_>>>()?)
    }

    /// The types of some columns, once they are filled.
    pub(super) fn kinds(&self, table: TableId, names: &[String]) -> Result<Vec<DataType>> {
        Ok(self.absent(table, names)?.iter().map(|column| column.data_type().clone()).collect())
    }
}

fn null_keys(key: &[String], columns: &[ArrayRef]) -> Offenders<Example> {
    let has_nulls = columns.iter().any(|column| column.logical_null_count() > 0);
    let nulls = Vec::from_iter(columns.iter().filter(|_| has_nulls).filter_map(|column| column.logical_nulls()));
    let rows =
        (0..nulls.first().map_or(0, |nulls| nulls.len())).filter(|&row| nulls.iter().any(|nulls| nulls.is_null(row)));
    Offenders::of(rows.map(|row| show_cells(key, columns, row).into()))
}
