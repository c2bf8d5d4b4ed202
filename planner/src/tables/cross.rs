//! Streams a cross table's values straight into their rows. Its keys are never kept.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::numbers::Numbers;
use adsl_core::star::{Relation, TableId};
use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::common::TableReference;
use datafusion::prelude::ident;

use super::chunks::drain;
use super::external::ExternalGrid;
use super::grid::{Grid, Insertion};
use super::joins::unmatched;
use super::load::{Loader, check_size};
use super::values::{RowSet, Values};
use super::{Column, Identity, KeyIndex, MISSING, Offenders, Table};
use crate::error::{Context, Error, Result};
use crate::job::fold;
use crate::source::{execute, is_out_of_memory, read_error};

/// The columns, and the rows that the source has twice.
type Read = (Vec<Column>, Offenders<u32>);

/// Finds the row of a cross from the key columns of its leaves.
struct Locator {
    leaves: Vec<(Arc<KeyIndex>, Vec<String>)>,
    /// By leaf, the keys that it lacks.
    unmatched_keys: Mutex<Vec<Offenders<String>>>,
}

impl Locator {
    /// `None` if any key has no match.
    fn locate(&self, mut columns: &[ArrayRef]) -> Option<Vec<u32>> {
        let (mut rows, mut all_match) = (vec![0_u32; columns[0].len()], true);
        for (leaf, (index, names)) in self.leaves.iter().enumerate() {
            let keys = columns.split_off(..names.len()).unwrap_or_default();
            let (found, len) = (index.find(keys), index.len() as u32);
            if found.contains(&MISSING) {
                self.unmatched_keys.lock().unwrap_or_else(PoisonError::into_inner)[leaf]
                    .extend(unmatched(names, keys, &found));
                all_match = false;
            }
            rows.iter_mut().zip(found).for_each(|(row, digit)| *row = row.wrapping_mul(len).wrapping_add(digit));
        }
        all_match.then_some(rows)
    }
}

impl Loader<'_> {
    pub async fn add_cross(&mut self, cross: TableId) -> Result<()> {
        let catalog = self.model.star.catalog();
        let Some(sides) = catalog[cross].cross else { return Ok(()) };
        let rows = self.tables.combinations(&sides);
        check_size(self.name(cross), rows)?;
        self.tables.tables.insert(cross, Table { rows, identity: Identity::Sides(sides), columns: Default::default() });
        let names = self.value_columns(cross);
        let relations: Vec<&Relation> = self.relations().filter(|relation| relation.fine == cross).collect();
        if self.job.tables[self.name(cross)].has_source() && !(names.is_empty() && relations.is_empty()) {
            let absent = self.absent_values(cross, &names)?;
            let (columns, repeated) = match self.read_into_memory(cross, &names, &absent).await? {
                Some(read) => read,
                None => self.read_onto_disk(cross, &names, &absent).await?,
            };
            self.check_unique(cross, &repeated)?;
            let columns = self.named(cross, columns);
            self.tables.tables.entry(cross).and_modify(|table| table.columns = columns);
        }
        self.tables.yield_memory();
        for relation in relations {
            let link = self.link_cross(relation).await?;
            self.tables.links.insert((relation.coarse, cross), link);
        }
        Ok(())
    }

    fn locator(&self, cross: TableId) -> Locator {
        let catalog = self.model.star.catalog();
        let leaves =
            Vec::from_iter(catalog.leaves(cross).iter().map(|&leaf| (self.index(leaf), catalog[leaf].key.clone())));
        Locator { unmatched_keys: Mutex::new(leaves.iter().map(|_| Offenders::of(None)).collect()), leaves }
    }

    /// What a pair holds if the source lacks it.
    fn absent_values(&self, cross: TableId, names: &[String]) -> Result<Vec<Values>> {
        let (name, schema) = (self.name(cross), self.sources.schema(self.name(cross)));
        let null =
            |column: &String| Ok(new_null_array(schema.field_with_name(column).or_invalid(name)?.data_type(), 1));
        let nulls = names.iter().map(null).collect::<Result<Vec<_>>>()?;
        self.fills(cross, names)?.apply(&nulls)?.iter().map(Values::of).collect()
    }

    /// `None` if the budget turns out to have no room for the columns, or for the job's SQL beside them.
    async fn read_into_memory(&self, cross: TableId, names: &[String], absent: &[Values]) -> Result<Option<Read>> {
        let rows = self.tables.rows(cross);
        if rows * names.len() > self.budget.room() {
            return Ok(None);
        }
        let grid = Arc::new(Mutex::new(Some((Grid::new(rows, names.len()), self.budget.reserve(self.name(cross))))));
        let shared = grid.clone();
        let put = move |listed, values| {
            let insertion = Insertion::new(listed, values, rows);
            let mut grid = shared.lock().unwrap_or_else(PoisonError::into_inner);
            grid.take_if(|(grid, reservation)| !reservation.try_resize(grid.bytes_with(insertion.sample())));
            grid.as_mut().ok_or_else(|| Error::Fault("out of room".to_owned())).map(|(grid, _)| grid.insert(insertion))
        };
        let outcome = self.read_values(cross, names, put).await;
        let kept = grid.lock().unwrap_or_else(PoisonError::into_inner).take();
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

    async fn read_onto_disk(&self, cross: TableId, names: &[String], absent: &[Values]) -> Result<Read> {
        tracing::info!("table {} does not fit in --memory, and is kept on disk", self.name(cross));
        let grid = Arc::new(ExternalGrid::new(self.tables.rows(cross), names.len(), self.budget.room()));
        self.tables.yield_memory();
        let shared = grid.clone();
        let buckets = self.read_values(cross, names, move |rows, values| shared.partition(&rows, &values)).await?;
        grid.assemble(buckets.into_iter().flatten().collect(), absent)
    }

    /// Gathers what `take` makes of the rows and the values of each batch.
    async fn read_values<T: Send + 'static>(
        &self,
        cross: TableId,
        names: &[String],
        take: impl Fn(Vec<u32>, Vec<Values>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (catalog, name) = (self.model.star.catalog(), self.name(cross));
        let (key, fills) = (catalog.key(cross), self.fills(cross, names)?);
        let locator = Arc::new(self.locator(cross));
        let (shared, key_columns) = (locator.clone(), key.len());
        let digest = move |batch: RecordBatch| {
            let values = fills.apply(&batch.columns()[key_columns..])?.iter().map(Values::of).collect::<Result<_>>()?;
            shared.locate(batch.columns()).map(|rows| take(rows, values)).transpose()
        };
        let taken = drain(name, self.sources.read(name, &[&key, names].concat()).await?, digest).await?;
        let unmatched_keys = locator.unmatched_keys.lock().unwrap_or_else(PoisonError::into_inner);
        for (leaf, unmatched_keys) in catalog.leaves(cross).into_iter().zip(&*unmatched_keys) {
            self.check_matched(leaf, cross, &catalog[leaf].key, unmatched_keys)?;
        }
        Ok(taken.into_iter().flatten().collect())
    }

    /// Every pair needs a match, also one that the source lacks, so this reads the table as SQL sees it.
    async fn link_cross(&self, relation: &Relation) -> Result<Numbers> {
        let (name, key) = (self.name(relation.fine), self.model.star.catalog().key(relation.fine));
        let columns = key
            .iter()
            .chain(&relation.columns)
            .enumerate()
            .map(|(place, column)| ident(column).alias(place.to_string()));
        let streams = async {
            let pairs = self.sources.context().table(TableReference::bare(fold(name))).await?;
            execute(pairs.select(columns)?).await
        };
        let streams = streams.await.map_err(|error| read_error(name, error))?;
        let (locator, key_columns) = (self.locator(relation.fine), key.len());
        let split = move |batch: RecordBatch| {
            let rows = locator.locate(batch.columns()).ok_or_else(|| {
                Error::Invalid("the sides of a cross changed while it was read; run again on tables at rest".to_owned())
            })?;
            Ok((batch.columns()[key_columns..].to_vec(), RowSet::new(rows)))
        };
        let (keys, row_sets): (Vec<_>, Vec<_>) = drain(name, streams, split).await?.into_iter().unzip();
        self.link(relation, &keys, &row_sets)
    }
}
