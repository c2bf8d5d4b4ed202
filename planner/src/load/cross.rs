//! Streams the values of a cross that every process has whole straight into their rows. Its keys are never kept.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::numbers::Numbers;
use adsl_core::star::{Relation, TableId};
use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::TableReference;
use datafusion::prelude::ident;

use super::build::{Builder, zero_link};
use super::chunk::KeyRuns;
use super::external::ExternalGrid;
use super::findings::{Findings, Flaw};
use super::grid::{Grid, Insertion};
use super::layout::{Layout, Reference};
use super::{Loader, check_size};
use crate::error::{Error, Result};
use crate::job::fold;
use crate::offenders::Offenders;
use crate::source::{execute, is_out_of_memory, read_error};
use crate::tables::{Column, RowSet, Table, Tables, Values};

/// The columns, and the rows that the source has twice.
type Read = (Vec<Column>, Offenders<u32>);

impl Loader<'_> {
    pub(super) fn add_whole_cross(&self, cross: TableId, tables: &mut Tables) -> Result<()> {
        let (layout, findings) = (self.layout(cross), Findings::default());
        let mut table = Table { rows: tables.combinations(&self.catalog().leaves(cross)), ..Table::default() };
        check_size(self.name(cross), table.rows)?;
        let mut repeated = Offenders::default();
        if self.has_cells(&layout) {
            let (absent, columns);
            absent = self.absent_values(&layout)?;
            (columns, repeated) = match self.read_into_memory(&layout, table.rows, &absent)? {
                Some(read) => read,
                None => self.read_onto_disk(&layout, table.rows, &absent)?,
            };
            table.columns = self.named(&layout, columns);
        }
        for relation in self.relations.iter().filter(|relation| relation.fine == cross && repeated.is_empty()) {
            table.links.insert(relation.coarse, self.link_cross(&layout, table.rows, relation)?);
        }
        tables.tables.insert(cross, Arc::new(table));
        Builder { loader: self, partition: 0, findings: &findings }.note(
            Flaw::Duplicate(cross),
            cross,
            &repeated,
            tables,
        );
        self.check(&findings)
    }

    /// Whether a cross has a source that the model needs.
    pub(super) fn has_cells(&self, layout: &Layout) -> bool {
        let is_needed =
            !layout.values.is_empty() || self.relations.iter().any(|relation| relation.fine == layout.table);
        is_needed && self.job.tables[self.name(layout.table)].has_source()
    }

    /// The rows of a cross, from the key columns of its leaves. `None` if any has no match.
    fn locate(&self, layout: &Layout, mut columns: &[ArrayRef], findings: &Findings) -> Option<Vec<u32>> {
        let (mut rows, mut all_match) = (vec![0_u32; columns[0].len()], true);
        for reference in &layout.references {
            let keys = columns.split_off(..reference.columns.len()).unwrap_or_default();
            let (found, len) =
                (self.find(layout.table, reference, keys, findings), self.indexes[&reference.to].len() as u32);
            all_match &= found.is_some();
            rows.iter_mut().zip(found.unwrap_or_default()).for_each(|(row, digit)| *row = *row * len + digit);
        }
        all_match.then_some(rows)
    }

    fn find(&self, fine: TableId, reference: &Reference, keys: &[ArrayRef], findings: &Findings) -> Option<Vec<u32>> {
        let Reference { to, columns } = reference;
        let (rows, unmatched) = KeyRuns::new(keys.to_vec()).find(&self.indexes[to], columns);
        findings.note(Flaw::Unmatched { fine, coarse: *to, columns: columns.clone() }, unmatched).then_some(rows)
    }

    /// `None` if the budget turns out to have no room for the columns, or for the job's SQL beside them.
    fn read_into_memory(&self, layout: &Layout, rows: usize, absent: &[Values]) -> Result<Option<Read>> {
        if rows * layout.values.len() > self.budget.room() {
            return Ok(None);
        }
        let grid =
            Mutex::new(Some((Grid::new(rows, layout.values.len()), self.budget.reserve(self.name(layout.table)))));
        let put = |listed, values| {
            let insertion = Insertion::new(listed, values, rows);
            let mut grid = grid.lock().unwrap_or_else(PoisonError::into_inner);
            grid.take_if(|(grid, reservation)| !reservation.try_resize(grid.bytes_with(insertion.sample())));
            grid.as_mut().ok_or_else(|| Error::Fault("out of room".to_owned())).map(|(grid, _)| grid.insert(insertion))
        };
        let outcome = self.read_values(layout, put);
        let kept = grid.into_inner().unwrap_or_else(PoisonError::into_inner);
        let Some((mut grid, reservation)) = kept.filter(|_| !outcome.as_ref().is_err_and(is_out_of_memory)) else {
            return Ok(None);
        };
        outcome?;
        grid.flush();
        if !grid.is_full() && !reservation.try_resize(grid.bytes_with(absent)) {
            return Ok(None);
        }
        grid.fill(absent);
        let repeated = Offenders::of(grid.repeated.ones().map(|row| row as u32));
        Ok(Some((grid.columns.into_iter().map(Column::in_memory).collect(), repeated)))
    }

    fn read_onto_disk(&self, layout: &Layout, rows: usize, absent: &[Values]) -> Result<Read> {
        self.log_spill(layout.table);
        let grid = ExternalGrid::new(rows, layout.values.len(), self.budget.room());
        let buckets = self.read_values(layout, |rows, values| grid.partition(&rows, &values))?;
        grid.assemble(buckets.into_iter().flatten().collect(), absent)
    }

    /// Gathers what `take` makes of the rows and the values of each batch.
    fn read_values<T: Send>(
        &self,
        layout: &Layout,
        take: impl Fn(Vec<u32>, Vec<Values>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (names, fills) = (Vec::from_iter(layout.columns().cloned()), self.fills(layout.table, &layout.values)?);
        let (key_columns, findings) = (names.len() - layout.values.len(), Findings::default());
        let digest = |batch: RecordBatch| {
            let values = fills.apply(&batch.columns()[key_columns..])?.iter().map(Values::of).collect::<Result<_>>()?;
            self.locate(layout, batch.columns(), &findings).map(|rows| take(rows, values)).transpose()
        };
        let taken = self.drain(layout.table, self.wait(self.sources.read(self.name(layout.table), &names))?, digest)?;
        self.check(&findings).map(|()| taken.into_iter().flatten().collect())
    }

    /// Every pair needs a match, also one that the source lacks, so this reads the table as SQL sees it.
    fn link_cross(&self, layout: &Layout, rows: usize, relation: &Relation) -> Result<Numbers> {
        let (name, key) = (self.name(relation.fine), self.catalog().key(relation.fine));
        let columns = key.iter().chain(&relation.columns).enumerate();
        let columns = columns.map(|(place, column)| ident(column).alias(place.to_string()));
        let streams = async {
            let pairs = self.sources.context().table(TableReference::bare(fold(name))).await?;
            execute(pairs.select(columns)?).await
        };
        let streams = self.wait(async { streams.await.map_err(|error| read_error(name, error)) })?;
        let (link, findings) = (Mutex::new(zero_link(self.indexes[&relation.coarse].len(), rows)), Findings::default());
        let reference = Reference { to: relation.coarse, columns: relation.columns.clone() };
        self.drain(relation.fine, streams, |batch| {
            let own = self.locate(layout, batch.columns(), &Findings::default()).ok_or_else(|| {
                Error::Invalid("the sides of a cross changed while it was read; run again on tables at rest".to_owned())
            })?;
            if let Some(found) = self.find(relation.fine, &reference, &batch.columns()[key.len()..], &findings) {
                let found = Numbers::narrowest(&found).into();
                link.lock().unwrap_or_else(PoisonError::into_inner).write(&RowSet::new(own), &found);
            }
            Ok(())
        })?;
        self.check(&findings).map(|()| link.into_inner().unwrap_or_else(PoisonError::into_inner).numbers)
    }
}
