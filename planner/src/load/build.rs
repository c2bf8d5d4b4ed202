//! Puts a table's chunks in key order, and checks them. It is the same for a dimension and for a partition's facts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use adsl_core::model::{Derived, Source};
use adsl_core::numbers::{NumberType, Numbers};
use adsl_core::star::{Origin, Route, TableId};
use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, take, take_arrays};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use rayon::prelude::*;

use super::chunk::{Chunk, KeyRuns, Referring};
use super::findings::{Findings, Flaw};
use super::grid::Grid;
use super::layout::Layout;
use super::{Indexes, Loader, check_size};
use crate::error::{Context, Result};
use crate::keys::{KeyIndex, Keys, key_digests};
use crate::offenders::Offenders;
use crate::tables::{Column, RowSet, Table, Tables, Values};

/// A table that is not a cross, before its relations are followed.
pub(super) struct Unlinked {
    layout: Layout,
    table: Table,
    chunks: Vec<(Chunk, RowSet)>,
    repeated: Offenders<u32>,
}

impl Unlinked {
    pub fn table(&self) -> TableId {
        self.layout.table
    }

    pub fn chunks(&mut self) -> impl Iterator<Item = (TableId, &mut Chunk)> {
        let table = self.layout.table;
        self.chunks.iter_mut().map(move |(chunk, _)| (table, chunk))
    }
}

/// Some tables that are being built.
pub(super) struct Builder<'a> {
    pub loader: &'a Loader<'a>,
    /// Its number. For a dimension, 0 or the rank of its home.
    pub partition: usize,
    pub findings: &'a Findings,
}

impl Builder<'_> {
    /// Gives the index too, if the table has a key. There is at least one chunk.
    pub fn order(&self, table: TableId, mut chunks: Vec<Chunk>) -> Result<(Unlinked, Option<Arc<KeyIndex>>)> {
        let (layout, described) = (self.loader.layout(table), &self.loader.catalog()[table]);
        check_size(&described.name, chunks.iter().map(|chunk| chunk.rows).sum())?;
        let own = Vec::from_iter(chunks.iter().map(|chunk| &chunk.keys(0).columns[..]));
        let index = (!described.key.is_empty()).then(|| KeyIndex::new(&own).map(Arc::new)).transpose()?;
        let (keys, rows, row_sets) = match &index {
            Some(index) => {
                // Partitions are already built side by side.
                let at_once = if self.loader.division.facts.contains(&table) { own.len() } else { 1 };
                let rows = own.par_iter().with_min_len(at_once).map(|keys| RowSet::new(index.find(keys)));
                (Keys::default(), index.len(), rows.collect())
            }
            None => order_by_all_columns(&own).or_invalid(format_args!("table {} needs a `key`", described.name))?,
        };
        let mut grid = Grid::new(rows, layout.values.len());
        for (chunk, rows) in chunks.iter_mut().zip(&row_sets) {
            grid.put(rows, &std::mem::take(&mut chunk.values));
            chunk.references[0] = Referring::Rows(NumberType::U8.zeros(0));
        }
        // Only now, as the chunks have given up their own.
        let keys = index
            .as_ref()
            .map(|index| index.keys())
            .inspect(|keys| self.loader.examine_keys(table, keys))
            .unwrap_or(keys);
        let repeated = Offenders::of(grid.repeated.ones().map(|row| row as u32).filter(|_| described.by.is_none()));
        let table = Table {
            rows,
            keys,
            columns: self.loader.named(&layout, grid.columns.into_iter().map(Column::in_memory)),
            ..Table::default()
        };
        Ok((Unlinked { layout, table, chunks: chunks.into_iter().zip(row_sets).collect(), repeated }, index))
    }

    /// Adds a table, once all that it refers to are indexed. Returns whether it passed its checks.
    pub fn link(&self, unlinked: Unlinked, indexes: &Indexes, tables: &mut Tables) -> bool {
        let (Unlinked { layout, mut table, chunks, repeated }, mut is_sound) = (unlinked, true);
        for (place, reference) in layout.references.iter().enumerate().skip(1) {
            let targets = match (indexes.get(&reference.to), self.loader.homes.get(&reference.to)) {
                (Some(index), _) => index.len(),
                (_, Some(home)) => home.rows_in_all(),
                _ => tables.rows(reference.to),
            };
            let mut link = zero_link(targets, table.rows);
            for (chunk, own) in &chunks {
                let (rows, all_match) = layout.rows(chunk, place, indexes, self.findings);
                link.write(own, &Numbers::narrowest(&rows).into());
                is_sound &= all_match;
            }
            table.links.insert(reference.to, link.numbers);
        }
        tables.tables.insert(layout.table, Arc::new(table));
        // Where a key's rows may lie in several partitions, they are counted when its cells are routed by themselves.
        let is_counted = !self.loader.routes_own_key(&layout);
        is_sound & (!is_counted || self.note(Flaw::Duplicate(layout.table), layout.table, &repeated, tables))
    }

    /// Adds a cross of facts, whose chunks are few enough to be put in place as they come.
    pub fn cross(&self, cross: TableId, chunks: Vec<Chunk>, indexes: &Indexes, tables: &mut Tables) -> Result<bool> {
        let (layout, leaves) = (self.loader.layout(cross), tables.catalog().leaves(cross));
        let rows = tables.combinations(&leaves);
        check_size(self.loader.name(cross), rows)?;
        let (mut grid, mut is_sound) = (Grid::new(rows, layout.values.len()), true);
        let relations = Vec::from_iter(layout.references.iter().enumerate().skip(leaves.len()));
        let mut links = Vec::from_iter(relations.iter().map(|(_, it)| zero_link(indexes[&it.to].len(), rows)));
        for chunk in chunks {
            let mut pairs = vec![0_u32; chunk.rows];
            for (place, leaf) in leaves.iter().enumerate() {
                let ((digits, all_match), len) =
                    (layout.rows(&chunk, place, indexes, self.findings), tables.rows(*leaf) as u32);
                pairs.iter_mut().zip(digits).for_each(|(pair, digit)| *pair = *pair * len + digit);
                is_sound &= all_match;
            }
            if is_sound {
                let pairs = RowSet::new(pairs);
                grid.put(&pairs, &chunk.values);
                for (&(place, _), link) in relations.iter().zip(&mut links) {
                    let (found, _) = layout.rows(&chunk, place, indexes, self.findings);
                    link.write(&pairs, &Numbers::narrowest(&found).into());
                }
            }
        }
        for (&(place, reference), link) in relations.iter().zip(&mut links).filter(|_| is_sound) {
            let absent = Vec::from_iter(grid.absent_rows());
            let keys = KeyRuns::new(self.loader.absent_cells(cross, &reference.columns, &absent, tables)?);
            let (found, _) = layout.find(&keys, place, &indexes[&reference.to], self.findings);
            link.write(&RowSet::new(absent), &Numbers::narrowest(&found).into());
        }
        if !layout.values.is_empty() {
            grid.fill(&self.loader.absent_values(&layout)?);
        }
        let repeated = Offenders::of(grid.repeated.ones().map(|row| row as u32));
        let columns = self.loader.named(&layout, grid.columns.into_iter().map(Column::in_memory));
        let links = relations.iter().zip(links).map(|((_, reference), link)| (reference.to, link.numbers)).collect();
        tables.tables.insert(cross, Arc::new(Table { rows, columns, links, ..Table::default() }));
        Ok(is_sound && self.note(Flaw::Duplicate(cross), cross, &repeated, tables))
    }

    /// Checks a table's cells, and adds what follows from its keys.
    pub fn complete(&self, table: TableId, tables: &mut Tables) -> Result<()> {
        for (name, column) in &tables.tables[&table].columns {
            let flaw = |is_finite| Flaw::Cell { table, column: name.clone(), is_finite };
            if self.loader.is_target(table, name) || self.note(flaw(true), table, &column.nulls, tables) {
                self.note(flaw(false), table, &column.non_finite, tables);
            }
        }
        let draws = |half| Source::Derived { table: Some(table), column: Derived::KeyDigest(half) };
        if (0..2).any(|half| self.loader.model.sources.contains(&draws(half))) {
            let halves =
                key_digests(self.loader.job.train.seed, tables.rows(table), |rows| tables.key_columns(table, rows))?;
            let own = tables
                .tables
                .get_mut(&table)
                .and_then(Arc::get_mut)
                .expect("nothing shares a table that is being built");
            own.key_digests = halves.iter().map(|half| Column::in_memory(Numbers::narrowest(half).into())).collect();
        }
        Ok(())
    }

    pub fn note(&self, flaw: Flaw, table: TableId, rows: &Offenders<u32>, tables: &Tables) -> bool {
        self.findings.note(flaw, tables.examples(self.partition, table, rows))
    }

    /// Checks each relation that offers a second way from some rows of a table to another table.
    pub fn check_paths(&self, start: TableId, rows: Range<u32>, tables: &Tables) {
        let (relations, routes) = (&tables.relations, tables.relations.routes_from(start));
        for other in self.loader.relations.iter().filter(|other| routes.reaches(other.fine)) {
            let is_settled = match routes.get(other.coarse) {
                Some(Route::Follow(taken)) => {
                    relations.settles(&relations[taken], other)
                        || relations.must_agree(&routes, &relations[taken], other)
                }
                _ => other.origin == Origin::References,
            };
            if is_settled {
                continue;
            }
            let given = tables.split(&relations.catalog.leaves(start), &Vec::from_iter(rows.clone()));
            let first = tables.follow(&routes, &given, other.coarse);
            let second = tables.referred(other.coarse, other.fine, tables.follow(&routes, &given, other.fine));
            let ends = rows.clone().zip(first.into_iter().zip(second));
            let rows = Offenders::of(ends.filter(|(_, (first, second))| first != second).map(|(row, _)| row));
            let flaw = Flaw::TwoWays { start, end: other.coarse, through: other.fine, columns: other.columns.clone() };
            self.note(flaw, start, &rows, tables);
        }
    }
}

impl Loader<'_> {
    /// `columns` are the layout's values.
    pub(super) fn named(&self, layout: &Layout, columns: impl IntoIterator<Item = Column>) -> BTreeMap<String, Column> {
        let schema = self.sources.schema(self.name(layout.table));
        let name = |(name, mut column): (&String, Column)| {
            column.traits.is_time =
                schema.field_with_name(name).is_ok_and(|field| matches!(field.data_type(), DataType::Timestamp(..)));
            (name.clone(), column)
        };
        layout.values.iter().zip(columns).map(name).collect()
    }

    /// Some columns of `pairs` of a cross that its source lacks: the keys of its sides, and else what is filled in.
    fn absent_cells(&self, cross: TableId, names: &[String], pairs: &[u32], tables: &Tables) -> Result<Vec<ArrayRef>> {
        let (key, leaves) = (self.catalog().key(cross), tables.split(&self.catalog().leaves(cross), pairs));
        let keys = Vec::from_iter(leaves.iter().flat_map(|(leaf, rows)| tables.key_columns(*leaf, rows)));
        let column = |name: &String| match key.iter().position(|key| key == name) {
            Some(place) => Ok(keys[place].clone()),
            None => {
                let cell = self.absent(cross, std::slice::from_ref(name))?.remove(0);
                take(&cell, &UInt32Array::from(vec![0; pairs.len()]), None).or_fault("cannot repeat a fill")
            }
        };
        names.iter().map(column).collect()
    }

    /// What a pair of a cross holds if the source lacks it.
    pub(super) fn absent_values(&self, layout: &Layout) -> Result<Vec<Values>> {
        self.absent(layout.table, &layout.values)?.iter().map(Values::of).collect()
    }
}

/// A relation of so many `rows`, in the narrowest type for a table of `targets` rows.
pub(super) fn zero_link(targets: usize, rows: usize) -> Values {
    NumberType::of_integers(&[targets.saturating_sub(1) as u32]).zeros(rows.max(1)).into()
}

fn order_by_all_columns(chunks: &[&[ArrayRef]]) -> Result<(Keys, usize, Vec<RowSet>), ArrowError> {
    let whole = |place: usize| concat(&Vec::from_iter(chunks.iter().map(|chunk| chunk[place].as_ref())));
    let columns: Vec<ArrayRef> = (0..chunks[0].len()).map(whole).collect::<Result<_, _>>()?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let comparable = RowConverter::new(fields)?.convert_columns(&columns)?;
    let mut order: Vec<u32> = (0..comparable.num_rows() as u32).collect();
    order.sort_unstable_by_key(|&row| comparable.row(row as usize));

    let mut ranks = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&row, rank)| ranks[row as usize] = rank);
    let mut ranks = ranks.into_iter();
    let row_sets = chunks.iter().map(|chunk| RowSet::new(ranks.by_ref().take(chunk[0].len()).collect())).collect();
    let sorted = take_arrays(&columns, &UInt32Array::from(order), None)?;
    Ok((Keys::of_columns(sorted), comparable.num_rows(), row_sets))
}
