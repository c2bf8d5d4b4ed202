//! Streams a cross table's values straight into their cells. Its keys are never kept.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::star::{Relation, TableId};
use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::common::TableReference;
use datafusion::prelude::ident;

use super::bands::Bands;
use super::cells::{Cells, Places};
use super::chunks::{Fill, drain};
use super::grid::{Delivery, Grid};
use super::joins::unmatched;
use super::load::{Loader, check_size};
use super::{Column, Identity, KeyIndex, MISSING, Numbers, Offenders, Table};
use crate::error::{Context, Error, Result};
use crate::job::fold;
use crate::source::scan_error;

/// The columns, and the rows that the source has twice.
type Read = (Vec<Column>, Offenders<u32>);

/// Finds the row of a cross from the key columns of its leaves.
struct Locator {
    leaves: Vec<(Arc<KeyIndex>, Vec<String>)>,
    /// By leaf, the keys that it lacks.
    strays: Mutex<Vec<Offenders<String>>>,
}

impl Locator {
    /// `None` if any key is a stray.
    fn locate(&self, mut columns: &[ArrayRef]) -> Option<Vec<u32>> {
        let (mut rows, mut all_match) = (vec![0_u32; columns[0].len()], true);
        for (leaf, (index, names)) in self.leaves.iter().enumerate() {
            let keys = columns.split_off(..names.len()).unwrap_or_default();
            let (found, len) = (index.find(keys), index.len() as u32);
            if found.contains(&MISSING) {
                self.strays.lock().unwrap_or_else(PoisonError::into_inner)[leaf].extend(unmatched(names, keys, &found));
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
            let absent = self.absent_cells(cross, &names)?;
            let (columns, repeated) = match self.read_into_memory(cross, &names, &absent).await? {
                Some(read) => read,
                None => self.read_onto_disk(cross, &names, &absent).await?,
            };
            self.check_unique(cross, &repeated)?;
            let columns = self.named(cross, columns);
            self.tables.tables.entry(cross).and_modify(|table| table.columns = columns);
        }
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
        Locator { strays: Mutex::new(leaves.iter().map(|_| Offenders::of(None)).collect()), leaves }
    }

    /// What a pair holds if the source lacks it.
    fn absent_cells(&self, cross: TableId, names: &[String]) -> Result<Vec<Cells>> {
        let name = self.name(cross);
        let (schema, fill) = (self.sources.schema(name), Fill::new(name, &self.job.tables[name], names));
        let absent = |(place, column): (usize, &String)| {
            let null = new_null_array(schema.field_with_name(column).or_invalid(name)?.data_type(), 1);
            Cells::of(&fill.apply(place, &null)?)
        };
        names.iter().enumerate().map(absent).collect()
    }

    fn memory_left(&self) -> usize {
        self.memory.saturating_sub(self.tables.bytes_in_memory())
    }

    /// `None` if the columns turn out to need more memory than is left.
    async fn read_into_memory(&self, cross: TableId, names: &[String], absent: &[Cells]) -> Result<Option<Read>> {
        let (rows, memory) = (self.tables.rows(cross), self.memory_left());
        if rows * names.len() > memory {
            return Ok(None);
        }
        let grid = Arc::new(Mutex::new(Some(Grid::new(rows, names.len()))));
        let shared = grid.clone();
        let put = move |places, cells| {
            let delivery = Delivery::new(places, cells, rows);
            let mut grid = shared.lock().unwrap_or_else(PoisonError::into_inner);
            grid.take_if(|grid| grid.bytes_with(delivery.sample()) > memory);
            grid.as_mut().ok_or_else(|| Error::Fault("out of room".to_owned())).map(|grid| grid.accept(delivery))
        };
        let outcome = self.read_cells(cross, names, put).await;
        let mut grid = grid.lock().unwrap_or_else(PoisonError::into_inner).take();
        grid.iter_mut().for_each(Grid::settle);
        let Some(mut grid) = grid.filter(|grid| grid.is_full() || grid.bytes_with(absent) <= memory) else {
            return Ok(None);
        };
        outcome?;
        grid.fill(absent);
        let repeated = Offenders::of(grid.repeated.ones().map(|row| row as u32));
        Ok(Some((grid.columns.into_iter().map(Column::in_memory).collect(), repeated)))
    }

    async fn read_onto_disk(&self, cross: TableId, names: &[String], absent: &[Cells]) -> Result<Read> {
        tracing::info!("table {} does not fit in --memory, and is kept on disk", self.name(cross));
        let bands = Arc::new(Bands::new(self.tables.rows(cross), names.len(), self.memory_left())?);
        let shared = bands.clone();
        let pieces = self.read_cells(cross, names, move |rows, cells| shared.deal(&rows, &cells)).await?;
        bands.assemble(pieces.into_iter().flatten().collect(), absent)
    }

    /// Gathers what `take` makes of the rows and the cells of each batch.
    async fn read_cells<T: Send + 'static>(
        &self,
        cross: TableId,
        names: &[String],
        take: impl Fn(Vec<u32>, Vec<Cells>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (catalog, name) = (self.model.star.catalog(), self.name(cross));
        let (key, fill) = (catalog.key(cross), Fill::new(name, &self.job.tables[name], names));
        let locator = Arc::new(self.locator(cross));
        let (shared, key_columns) = (locator.clone(), key.len());
        let digest = move |batch: RecordBatch| {
            let values = batch.columns()[key_columns..].iter().enumerate();
            let cells = values.map(|(place, column)| Cells::of(&fill.apply(place, column)?)).collect::<Result<_>>()?;
            shared.locate(batch.columns()).map(|rows| take(rows, cells)).transpose()
        };
        let taken = drain(name, self.sources.scan(name, &[&key, names].concat()).await?, digest).await?;
        let strays = locator.strays.lock().unwrap_or_else(PoisonError::into_inner);
        for (leaf, strays) in catalog.leaves(cross).into_iter().zip(&*strays) {
            self.check_matched(leaf, cross, &catalog[leaf].key, strays)?;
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
            pairs.select(columns)?.execute_stream_partitioned().await
        };
        let streams = streams.await.map_err(|error| scan_error(name, error))?;
        let (locator, key_columns) = (self.locator(relation.fine), key.len());
        let split = move |batch: RecordBatch| {
            let rows = locator.locate(batch.columns()).ok_or_else(|| {
                Error::Invalid("the sides of a cross changed while it was read; run again on tables at rest".to_owned())
            })?;
            Ok((batch.columns()[key_columns..].to_vec(), Places::new(rows)))
        };
        let (keys, places): (Vec<_>, Vec<_>) = drain(name, streams, split).await?.into_iter().unzip();
        self.link(relation, &keys, &places)
    }
}
