//! Streams a cross table's values straight into their cells. Its keys are never kept.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::star::{Relation, TableId};
use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::common::TableReference;
use datafusion::prelude::ident;

use super::chunks::{Fill, drain};
use super::joins::unmatched;
use super::load::{Loader, check_size};
use super::{Column, Identity, KeyIndex, Offenders, Table};
use crate::error::{Context, Result};
use crate::job::fold;
use crate::source::scan_error;

/// Finds the row of a cross from the key columns of its leaves.
#[derive(Clone)]
struct Locator(Vec<(Arc<KeyIndex>, Vec<String>)>);

impl Locator {
    /// The rows, or else for each leaf the keys that it lacks.
    fn locate(&self, mut columns: &[ArrayRef]) -> Result<Vec<u32>, Vec<Vec<String>>> {
        let (mut rows, mut strays) = (vec![0_u32; columns[0].len()], Vec::new());
        for (index, names) in &self.0 {
            let keys = columns.split_off(..names.len()).unwrap_or_default();
            let (found, len) = (index.find(keys), index.len() as u32);
            strays.push(unmatched(names, keys, &found).collect::<Vec<_>>());
            rows.iter_mut().zip(found).for_each(|(row, digit)| *row = row.wrapping_mul(len).wrapping_add(digit));
        }
        if strays.iter().all(Vec::is_empty) { Ok(rows) } else { Err(strays) }
    }
}

struct Cells {
    columns: Vec<Column>,
    /// How often the source has named each pair.
    seen: Vec<u8>,
    /// By leaf.
    strays: Vec<Offenders<String>>,
}

impl Loader<'_> {
    pub async fn add_cross(&mut self, cross: TableId) -> Result<()> {
        let catalog = self.model.star.catalog();
        let Some(sides) = catalog[cross].cross else { return Ok(()) };
        let rows = self.tables.combinations(&sides);
        check_size(self.name(cross), rows)?;
        self.tables.tables.insert(cross, Table { rows, identity: Identity::Sides(sides), columns: Default::default() });
        let locator = Locator(
            catalog.leaves(cross).into_iter().map(|leaf| (self.index(leaf), catalog[leaf].key.clone())).collect(),
        );
        let names = self.value_columns(cross);
        let relations: Vec<&Relation> = self.relations().filter(|relation| relation.fine == cross).collect();
        if self.job.tables[self.name(cross)].has_source() && !(names.is_empty() && relations.is_empty()) {
            let columns = self.read_cells(cross, &names, locator.clone()).await?;
            self.tables
                .tables
                .entry(cross)
                .and_modify(|table| table.columns = names.into_iter().zip(columns).collect());
        }
        for relation in relations {
            let link = self.link_cross(relation, locator.clone()).await?;
            self.tables.links.insert((relation.coarse, cross), link);
        }
        Ok(())
    }

    async fn read_cells(&self, cross: TableId, names: &[String], locator: Locator) -> Result<Vec<Column>> {
        let (catalog, name, rows) = (self.model.star.catalog(), self.name(cross), self.tables.rows(cross));
        let (key, schema) = (catalog.key(cross), self.sources.schema(name));
        let fill = Fill::new(name, &self.job.tables[name], names);
        // What an absent pair holds, which also shows the type that `fill` leaves each column with.
        let absent = |(place, column): (usize, &String)| {
            fill.apply(place, &new_null_array(schema.field_with_name(column).or_invalid(name)?.data_type(), 1))
        };
        let absent: Vec<ArrayRef> = names.iter().enumerate().map(absent).collect::<Result<_>>()?;
        let cells = Arc::new(Mutex::new(Cells {
            columns: absent.iter().map(|cell| Column::zeros(cell.data_type(), rows)).collect(),
            seen: vec![0; rows],
            strays: locator.0.iter().map(|_| Offenders::of(None)).collect(),
        }));

        let (shared, key_columns) = (cells.clone(), key.len());
        let place = move |batch: RecordBatch| {
            let located = locator.locate(batch.columns());
            let values =
                batch.columns()[key_columns..].iter().enumerate().map(|(place, column)| fill.apply(place, column));
            let values: Vec<ArrayRef> = values.collect::<Result<_>>()?;
            let Cells { columns, seen, strays } = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            match located {
                Ok(rows) => {
                    rows.iter().for_each(|&row| seen[row as usize] = seen[row as usize].saturating_add(1));
                    columns
                        .iter_mut()
                        .zip(&values)
                        .try_for_each(|(column, cells)| column.write(rows.iter().copied(), cells))?;
                }
                Err(found) => strays.iter_mut().zip(found).for_each(|(strays, found)| strays.extend(found)),
            }
            Ok(())
        };
        drain(name, self.sources.scan(name, &[&key, names].concat()).await?, place).await?;

        let Cells { columns, seen, strays } = &mut *cells.lock().unwrap_or_else(PoisonError::into_inner);
        for (leaf, strays) in catalog.leaves(cross).into_iter().zip(strays) {
            self.check_matched(leaf, cross, &catalog[leaf].key, strays)?;
        }
        let (fewest, most) = seen.iter().fold((1, 1), |(fewest, most), &times| (times.min(fewest), times.max(most)));
        if most > 1 {
            return Err(self.duplicate_keys(
                cross,
                (0..).zip(&*seen).flat_map(|(row, &times)| std::iter::repeat_n(row, times.into())),
            ));
        }
        for (column, cell) in columns.iter_mut().zip(&absent).filter(|_| fewest == 0) {
            column.repeat((0..).zip(&*seen).filter(|(_, times)| **times == 0).map(|(row, _)| row), cell)?;
        }
        Ok(std::mem::take(columns))
    }

    /// Every pair needs a match, also one that the source lacks, so this reads the table as SQL sees it.
    async fn link_cross(&self, relation: &Relation, locator: Locator) -> Result<Vec<u32>> {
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
        let key_columns = key.len();
        let split = move |batch: RecordBatch| {
            Ok((batch.columns()[key_columns..].to_vec(), locator.locate(batch.columns()).unwrap_or_default()))
        };
        let (keys, places): (Vec<_>, Vec<_>) = drain(name, streams, split).await?.into_iter().unzip();
        self.link(relation, &keys, &places)
    }
}
