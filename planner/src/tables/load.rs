//! Loads the tables, columns and relations that a model uses, and no others.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::model::{Model, Source};
use adsl_core::star::{Relation, TableId};
use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use rayon::prelude::*;

use super::chunks::{Fills, drain, is_text, show_cells};
use super::grid::Grid;
use super::values::{RowSet, Values};
use super::{Column, Identity, KeyIndex, MISSING, Offenders, Table, Tables};
use crate::error::{Context, Error, Result};
use crate::job::Job;
use crate::memory::MemoryBudget;
use crate::source::Sources;

pub(super) struct Loader<'a> {
    pub job: &'a Job,
    pub sources: &'a Sources,
    pub model: &'a Model,
    pub used: BTreeSet<TableId>,
    pub budget: &'a MemoryBudget,
    pub tables: Tables,
}

/// Some columns of a source, in the order in which they were read.
struct SourceColumns {
    names: Vec<String>,
    chunks: Vec<Vec<ArrayRef>>,
}

/// A table that is not a cross.
struct Built {
    table: Table,
    /// For each chunk that was read, the rows that it holds.
    row_sets: Vec<RowSet>,
    repeated: Offenders<u32>,
}

impl SourceColumns {
    fn select(&self, names: &[String]) -> Vec<Vec<ArrayRef>> {
        let positions: Vec<usize> =
            names.iter().filter_map(|name| self.names.iter().position(|known| known == name)).collect();
        self.chunks.iter().map(|chunk| positions.iter().map(|&position| chunk[position].clone()).collect()).collect()
    }
}

impl Tables {
    pub async fn load(job: &Job, sources: &Sources, model: &Model, budget: &MemoryBudget) -> Result<Self> {
        let (relations, (tables, links)) = (model.star.relations.clone(), Default::default());
        let tables = Self { relations, tables, links, reservation: budget.reserve("tables") };
        let mut loader = Loader { job, sources, model, used: model.used_tables(), budget, tables };
        let (crosses, plain): (Vec<_>, Vec<_>) =
            loader.used.iter().partition(|&&table| model.star.catalog()[table].cross.is_some());

        let mut reads = HashMap::default();
        for origin in plain.iter().map(|&table| loader.origin(table)).collect::<BTreeSet<_>>() {
            let sharers = plain.iter().filter(|&&table| loader.origin(table) == origin);
            let names = sharers.flat_map(|&table| loader.columns_to_read(table)).collect::<BTreeSet<_>>();
            reads.insert(origin, loader.read(origin, names.into_iter().collect()).await?);
        }
        let built: Vec<_> = plain.par_iter().map(|&table| loader.build(table, &reads[&loader.origin(table)])).collect();
        let mut row_sets = HashMap::default();
        for (&id, built) in plain.iter().zip(built) {
            let Built { table, row_sets: own_row_sets, repeated } = built?;
            loader.tables.tables.insert(id, table);
            if model.star.catalog()[id].by.is_none() {
                loader.check_unique(id, &repeated)?;
            }
            row_sets.insert(id, own_row_sets);
        }
        for relation in loader.relations().filter(|relation| plain.contains(&relation.fine)) {
            let keys = reads[&loader.origin(relation.fine)].select(&relation.columns);
            let link = loader.link(relation, &keys, &row_sets[&relation.fine])?;
            loader.tables.links.insert((relation.coarse, relation.fine), link);
        }
        drop((reads, row_sets));
        let mut crosses = crosses;
        crosses.sort_by_key(|&cross| model.star.catalog().leaves(cross).len());
        for cross in crosses {
            loader.tables.count_memory();
            loader.add_cross(cross).await?;
        }
        loader.tables.count_memory();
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

    /// `columns` are the table's [`Self::value_columns`].
    pub fn named(&self, table: TableId, columns: impl IntoIterator<Item = Column>) -> HashMap<String, Column> {
        let schema = self.sources.schema(self.name(table));
        let name = |(name, mut column): (String, Column)| {
            column.is_time =
                schema.field_with_name(&name).is_ok_and(|f| matches!(f.data_type(), DataType::Timestamp(..)));
            (name, column)
        };
        self.value_columns(table).into_iter().zip(columns).map(name).collect()
    }

    pub fn fills(&self, table: TableId, columns: &[String]) -> Result<Fills> {
        let name = self.name(table);
        Fills::new(name, &self.job.tables[name], &self.sources.schema(name), columns)
    }

    /// The table whose source has this one's rows. A `by` table shares its parent's, so that the file is read once.
    fn origin(&self, table: TableId) -> TableId {
        let (catalog, is_plain) =
            (self.model.star.catalog(), |table| self.job.tables[self.name(table)].fill.is_empty());
        match catalog[table].by {
            Some(parent) if catalog[parent].cross.is_none() && is_plain(table) => self.origin(parent),
            _ => table,
        }
    }

    fn columns_to_read(&self, table: TableId) -> Vec<String> {
        let described = &self.model.star.catalog()[table];
        if described.key.is_empty() {
            return described.columns.iter().map(|column| column.name.clone()).collect();
        }
        let related =
            self.relations().filter(|relation| relation.fine == table).flat_map(|relation| relation.columns.clone());
        related.chain(described.key.clone()).chain(self.value_columns(table)).collect()
    }

    async fn read(&self, table: TableId, names: Vec<String>) -> Result<SourceColumns> {
        let name = self.name(table);
        let fills = self.fills(table, &names)?;
        let chunks =
            drain(name, self.sources.read(name, &names).await?, move |batch| fills.apply(batch.columns())).await?;
        let rows: usize = chunks.iter().map(|chunk| chunk[0].len()).sum();
        match rows {
            0 => Err(Error::Invalid(format!("table {name} has no rows; check its source, and any filter in its SQL"))),
            rows => check_size(name, rows).map(|()| SourceColumns { names, chunks }),
        }
    }

    fn build(&self, table: TableId, read: &SourceColumns) -> Result<Built> {
        let (described, names) = (&self.model.star.catalog()[table], self.value_columns(table));
        let (identity, rows, row_sets) = if described.key.is_empty() {
            order_by_all_columns(&self.columns_to_read(table), read)
                .or_invalid(format_args!("table {} needs a `key`", described.name))?
        } else {
            let mut keys = read.select(&described.key);
            self.check_no_null_key(table, &keys)?;
            let index = Arc::new(KeyIndex::new(&keys));
            if described.by.is_some() && names.is_empty() && self.relations().all(|relation| relation.fine != table) {
                // It is nothing but its keys, so nothing has to be put in place.
                keys.clear();
            }
            let row_sets = keys.par_iter().map(|chunk| RowSet::new(index.find(chunk))).collect();
            (Identity::Key(index.clone()), index.len(), row_sets)
        };
        let grid = Mutex::new(Grid::new(rows, names.len()));
        read.select(&names).par_iter().zip(&row_sets).try_for_each(|(chunk, rows)| {
            let values = chunk.iter().map(Values::of).collect::<Result<Vec<_>>>()?;
            grid.lock().unwrap_or_else(PoisonError::into_inner).put(rows, &values);
            Ok(())
        })?;
        let Grid { columns, repeated, .. } = grid.into_inner().unwrap_or_else(PoisonError::into_inner);
        let columns = self.named(table, columns.into_iter().map(Column::in_memory));
        let repeated = Offenders::of(repeated.ones().map(|row| row as u32));
        Ok(Built { table: Table { rows, identity, columns }, row_sets, repeated })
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

    pub fn check_unique(&self, table: TableId, repeated: &Offenders<u32>) -> Result<()> {
        let Some(keys) = repeated.describe("duplicate key", |&row| self.tables.show_row(table, row)) else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "table {}: the key ({}) must be unique, but it has {keys}; add a column to the key, or merge those rows with `sql`",
            self.name(table),
            self.model.star.catalog().key(table).join(", "),
        )))
    }

    fn check_columns(&self) -> Result<()> {
        for &table in &self.used {
            for name in self.value_columns(table) {
                let Some(column) = self.tables.column(table, &name) else { continue };
                let is_target =
                    self.model.target.as_ref().is_some_and(|target| target.table == table && target.column == name);
                let absent = if self.model.star.catalog()[table].cross.is_some() { "null or absent" } else { "null" };
                let show = |rows| self.tables.show_offenders(table, rows);
                let nulls = show(&column.nulls).filter(|_| !is_target).map(|rows| (absent, rows));
                let non_finite = || Some(("NaN or infinite", show(&column.non_finite)?));
                if let Some((fault, rows)) = nulls.or_else(non_finite) {
                    let table = self.name(table);
                    let unknown = if is_target { "make a target that is not known null; otherwise, " } else { "" };
                    return Err(Error::Invalid(format!(
                        "table {table}: column `{name}` is {fault} in {rows}; {unknown}under [tables.{table}], write fill = {{ {name} = … }}, or filter them out with `sql`"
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

fn order_by_all_columns(names: &[String], read: &SourceColumns) -> Result<(Identity, usize, Vec<RowSet>), ArrowError> {
    let chunks = read.select(names);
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
    order.iter().zip(0..).for_each(|(&row, rank)| ranks[row as usize] = rank);
    let mut ranks = ranks.into_iter();
    let row_sets = chunks.iter().map(|chunk| RowSet::new(ranks.by_ref().take(chunk[0].len()).collect())).collect();
    let order = UInt32Array::from(order);
    let sorted = names.iter().zip(&columns).map(|(name, column)| Ok((name.clone(), take(column, &order, None)?)));
    Ok((Identity::Columns(sorted.collect::<Result<_, ArrowError>>()?), order.len(), row_sets))
}
