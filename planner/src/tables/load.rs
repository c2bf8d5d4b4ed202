//! Loads the tables, columns and relations that a model uses, and no others.

use std::collections::BTreeSet;
use std::sync::Arc;

use adsl_core::model::{Model, Source};
use adsl_core::star::{Relation, TableId};
use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use rayon::prelude::*;

use super::chunks::{Fill, drain, is_text, show_cells};
use super::{Column, Identity, KeyIndex, MISSING, Offenders, Table, Tables};
use crate::error::{Context, Error, Result};
use crate::job::Job;
use crate::source::Sources;

pub(super) struct Loader<'a> {
    pub job: &'a Job,
    pub sources: &'a Sources,
    pub model: &'a Model,
    pub used: BTreeSet<TableId>,
    pub tables: Tables,
}

/// Some columns of a source, in the order in which they were read.
struct Scanned {
    names: Vec<String>,
    chunks: Vec<Vec<ArrayRef>>,
}

impl Scanned {
    fn select(&self, names: &[String]) -> Vec<Vec<ArrayRef>> {
        let places: Vec<usize> =
            names.iter().filter_map(|name| self.names.iter().position(|known| known == name)).collect();
        self.chunks.iter().map(|chunk| places.iter().map(|&place| chunk[place].clone()).collect()).collect()
    }
}

impl Tables {
    pub async fn load(job: &Job, sources: &Sources, model: &Model) -> Result<Self> {
        let tables =
            Self { relations: model.star.relations.clone(), tables: HashMap::default(), links: HashMap::default() };
        let mut loader = Loader { job, sources, model, used: model.used_tables(), tables };
        let (crosses, plain): (Vec<_>, Vec<_>) =
            loader.used.iter().partition(|&&table| model.star.catalog()[table].cross.is_some());

        let mut scans = HashMap::default();
        for origin in plain.iter().map(|&table| loader.origin(table)).collect::<BTreeSet<_>>() {
            let sharers = plain.iter().filter(|&&table| loader.origin(table) == origin);
            let names = sharers.flat_map(|&table| loader.columns_to_scan(table)).collect::<BTreeSet<_>>();
            scans.insert(origin, loader.scan(origin, names.into_iter().collect()).await?);
        }
        let mut places = HashMap::default();
        for &table in &plain {
            places.insert(table, loader.add_plain(table, &scans[&loader.origin(table)])?);
        }
        for relation in loader.relations().filter(|relation| plain.contains(&relation.fine)) {
            let keys = scans[&loader.origin(relation.fine)].select(&relation.columns);
            let link = loader.link(relation, &keys, &places[&relation.fine])?;
            loader.tables.links.insert((relation.coarse, relation.fine), link);
        }
        drop((scans, places));
        let mut crosses = crosses;
        crosses.sort_by_key(|&cross| model.star.catalog().leaves(cross).len());
        for cross in crosses {
            loader.add_cross(cross).await?;
        }
        loader.check_paths()?;
        loader.check_columns()?;
        Ok(loader.tables)
    }
}

impl<'a> Loader<'a> {
    pub fn name(&self, table: TableId) -> &'a str {
        &self.model.star.catalog()[table].name
    }

    pub fn relations(&self) -> std::vec::IntoIter<&'a Relation> {
        let all = self.model.star.relations.iter().map(|(_, relation)| relation);
        all.filter(|relation| self.used.contains(&relation.coarse) && self.used.contains(&relation.fine))
            .collect::<Vec<_>>()
            .into_iter()
    }

    /// The columns of `table` whose values the model reads.
    pub fn value_columns(&self, table: TableId) -> Vec<String> {
        let name = |source: &Source| match source {
            Source::Column { table: owner, name, .. } if *owner == table => Some(name.clone()),
            _ => None,
        };
        self.model.sources.iter().filter_map(name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The table whose scan has this one's rows. A `by` table shares its parent's, so that the file is read once.
    fn origin(&self, table: TableId) -> TableId {
        let (catalog, is_plain) =
            (self.model.star.catalog(), |table| self.job.tables[self.name(table)].fill.is_empty());
        match catalog[table].by {
            Some(parent) if catalog[parent].cross.is_none() && is_plain(table) => self.origin(parent),
            _ => table,
        }
    }

    fn columns_to_scan(&self, table: TableId) -> Vec<String> {
        let described = &self.model.star.catalog()[table];
        if described.key.is_empty() {
            return described.columns.iter().map(|column| column.name.clone()).collect();
        }
        let related =
            self.relations().filter(|relation| relation.fine == table).flat_map(|relation| relation.columns.clone());
        related.chain(described.key.clone()).chain(self.value_columns(table)).collect()
    }

    async fn scan(&self, table: TableId, names: Vec<String>) -> Result<Scanned> {
        let name = self.name(table);
        let fill = Fill::new(name, &self.job.tables[name], &names);
        let chunks = drain(name, self.sources.scan(name, &names).await?, move |batch| fill.apply_all(&batch)).await?;
        let rows: usize = chunks.iter().map(|chunk| chunk[0].len()).sum();
        match rows {
            0 => Err(Error::Invalid(format!("table {name} has no rows; check its source, and any filter in its SQL"))),
            rows => check_size(name, rows).map(|()| Scanned { names, chunks }),
        }
    }

    /// Returns, for each chunk of the scan, the rows of the table that it holds.
    fn add_plain(&mut self, table: TableId, scanned: &Scanned) -> Result<Vec<Vec<u32>>> {
        let described = &self.model.star.catalog()[table];
        let (identity, rows, places) = if described.key.is_empty() {
            order_by_all_columns(&self.columns_to_scan(table), scanned)
                .or_invalid(format_args!("table {} needs a `key`", described.name))?
        } else {
            let keys = scanned.select(&described.key);
            self.check_no_null_key(table, &keys)?;
            let index = Arc::new(KeyIndex::new(&keys));
            let places: Vec<Vec<u32>> = keys.par_iter().map(|chunk| index.find(chunk)).collect();
            (Identity::Key(index.clone()), index.len(), places)
        };
        let column = |name: String| {
            let chunks = scanned.select(std::slice::from_ref(&name));
            let mut column = Column::zeros(chunks[0][0].data_type(), rows);
            chunks.iter().zip(&places).try_for_each(|(cells, rows)| column.write(rows.iter().copied(), &cells[0]))?;
            Ok((name, column))
        };
        let columns = self.value_columns(table).into_par_iter().map(column).collect::<Result<_>>()?;
        self.tables.tables.insert(table, Table { rows, identity, columns });
        if described.by.is_none() && places.iter().map(Vec::len).sum::<usize>() > rows {
            return Err(self.duplicate_keys(table, places.iter().flatten().copied()));
        }
        Ok(places)
    }

    fn check_no_null_key(&self, table: TableId, keys: &[Vec<ArrayRef>]) -> Result<()> {
        let (key, mut nulls) = (&self.model.star.catalog()[table].key, Offenders::of(None));
        for chunk in keys.iter().filter(|chunk| chunk.iter().any(|column| column.logical_null_count() > 0)) {
            let has_null = |&row: &usize| chunk.iter().any(|column| column.is_null(row));
            nulls.extend((0..chunk[0].len()).filter(has_null).map(|row| show_cells(key, chunk, row)));
        }
        let Some(rows) = nulls.describe("row", String::clone) else { return Ok(()) };
        let [name, origin] = [table, self.origin(table)].map(|table| self.name(table));
        Err(Error::Invalid(format!(
            "table {name}: the key ({}) is null in {rows} of {origin}; filter them out with `sql`, or give {origin} a `fill`",
            key.join(", ")
        )))
    }

    /// `rows` is the row of each of the source's, where some come twice.
    pub fn duplicate_keys(&self, table: TableId, rows: impl Iterator<Item = u32>) -> Error {
        let mut seen = vec![0_u8; self.tables.rows(table)];
        rows.for_each(|row| seen[row as usize] = seen[row as usize].saturating_add(1));
        let repeated = Offenders::of((0..).zip(seen).filter(|&(_, times)| times > 1).map(|(row, _)| row));
        Error::Invalid(format!(
            "table {}: the key ({}) must be unique, but it has {}; add a column to the key, or merge those rows with `sql`",
            self.name(table),
            self.model.star.catalog().key(table).join(", "),
            repeated.describe("duplicate key", |&row| self.tables.show_row(table, row)).unwrap_or_default(),
        ))
    }

    fn check_columns(&self) -> Result<()> {
        for &table in &self.used {
            for name in self.value_columns(table) {
                let Some(column) = self.tables.column(table, &name) else { continue };
                let is_target =
                    self.model.target.as_ref().is_some_and(|target| target.table == table && target.column == name);
                let absent = if self.model.star.catalog()[table].cross.is_some() { "null or absent" } else { "null" };
                let nulls =
                    self.tables.show_rows(table, column.null_rows().filter(|_| !is_target)).map(|rows| (absent, rows));
                let non_finite = || Some(("NaN or infinite", self.tables.show_rows(table, column.non_finite_rows())?));
                if let Some((fault, rows)) = nulls.or_else(non_finite) {
                    let table = self.name(table);
                    return Err(Error::Invalid(format!(
                        "table {table}: column `{name}` is {fault} in {rows}; under [tables.{table}], write fill = {{ {name} = … }}, or filter them out with `sql`"
                    )));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn check_size(table: &str, rows: usize) -> Result<()> {
    if rows < MISSING as usize {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "table {table} would have {rows} rows, and the limit is {}; narrow it with `sql`",
        MISSING - 1
    )))
}

fn order_by_all_columns(names: &[String], scanned: &Scanned) -> Result<(Identity, usize, Vec<Vec<u32>>), ArrowError> {
    let chunks = scanned.select(names);
    let whole = |place: usize| {
        let plain = |chunk: &Vec<ArrayRef>| {
            if is_text(chunk[place].data_type()) {
                cast(&chunk[place], &DataType::Utf8)
            } else {
                Ok(chunk[place].clone())
            }
        };
        concat(&chunks.iter().map(plain).collect::<Result<Vec<_>, _>>()?.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    };
    let columns: Vec<ArrayRef> = (0..names.len()).map(whole).collect::<Result<_, _>>()?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let comparable = RowConverter::new(fields)?.convert_columns(&columns)?;
    let mut order: Vec<u32> = (0..comparable.num_rows() as u32).collect();
    order.par_sort_unstable_by_key(|&row| comparable.row(row as usize));

    let mut ranks = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&read, rank)| ranks[read as usize] = rank);
    let mut ranks = ranks.into_iter();
    let places = chunks.iter().map(|chunk| ranks.by_ref().take(chunk[0].len()).collect()).collect();
    let order = UInt32Array::from(order);
    let sorted = names.iter().zip(&columns).map(|(name, column)| Ok((name.clone(), take(column, &order, None)?)));
    Ok((Identity::Columns(sorted.collect::<Result<_, ArrowError>>()?), order.len(), places))
}
