//! Builds each of this process's partitions from the blocks that were routed to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use adsl_core::star::TableId;
use serde::{Deserialize, Serialize};

use super::blocks::{Contents, tag};
use super::build::Builder;
use super::chunk::Chunk;
use super::facts::Routed;
use super::findings::{Findings, Flaw};
use super::layout::Layout;
use super::{Loader, check_size};
use crate::error::Result;
use crate::kept::{Keeper, Kept, spill_by_serde};
use crate::keys::show_cells;
use crate::offenders::{Example, Offenders};
use crate::shuffle::{Bucket, map_buckets};
use crate::star_scan::{ListSize, Lists};
use crate::tables::{Column, Extent, Table, Traits};

/// The facts of one range of the anchor's keys.
#[derive(Serialize, Deserialize)]
pub(crate) struct Partition {
    pub tables: BTreeMap<TableId, Arc<Table>>,
    pub lists: Lists,
}

spill_by_serde!(Partition);

impl Partition {
    fn bytes(&self) -> usize {
        self.tables.values().map(|table| table.bytes()).sum::<usize>() + self.lists.bytes()
    }
}

/// What every process knows of a partition.
pub(crate) struct PartitionEntry {
    pub owner: usize,
    /// Of all its tables.
    pub rows: usize,
    pub extents: BTreeMap<TableId, Extent>,
    /// Present in its owner.
    pub kept: Option<Kept<Partition>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    /// Each table's rows, and its columns.
    tables: BTreeMap<TableId, (usize, BTreeMap<String, Traits>)>,
    listed: BTreeMap<TableId, ListSize>,
}

pub(super) enum Partitioned {
    /// All partitions, and how many rows the lists of each table have.
    Built(Vec<PartitionEntry>, BTreeMap<TableId, ListSize>),
    /// Rows of this table refer to facts that their partitions lack.
    Straying(TableId),
}

impl Loader<'_> {
    /// Also adds to the whole tables one that stands for each of the facts.
    pub(super) fn build_partitions(&mut self, routed: Routed) -> Result<Partitioned> {
        let (keeper, findings) = (Keeper::new(self.budget, "tables"), Findings::default());
        let build = |number, bucket| {
            let Some(partition) = self.build_partition(number, bucket, &findings)? else { return Ok(None) };
            let describe = |table: &Table| {
                (table.rows, table.columns.iter().map(|(name, it)| (name.clone(), it.traits)).collect())
            };
            let tables = partition.tables.iter().map(|(&id, table)| (id, describe(table))).collect();
            let summary = Summary { tables, listed: partition.lists.sizes() };
            Ok(Some(((number, summary), (number, keeper.keep(partition)?))))
        };
        let built = map_buckets(routed.buckets, self.peers, self.budget.threads(), build)?;
        self.share(&findings)?;
        if let Some(table) = self.straying_table(&findings) {
            return Ok(Partitioned::Straying(table));
        }
        self.check(&findings)?;
        let (summaries, mut kept): (Vec<_>, BTreeMap<_, _>) = built.into_iter().flatten().unzip();
        if !kept.values().all(Kept::is_in_memory) {
            self.division.facts.iter().for_each(|&table| self.log_spill(table));
        }

        let (mut whole, mut firsts) = (Summary::default(), Vec::new());
        for summary in self.peers.gather_in_order(summaries)? {
            let before = BTreeMap::from_iter(whole.tables.iter().map(|(&table, (rows, _))| (table, *rows)));
            firsts.push((before, summary.tables.values().map(|(rows, _)| rows).sum()));
            whole.add(summary);
        }
        let entry = |(number, (owner, (firsts, rows))): (usize, (usize, (BTreeMap<_, _>, usize)))| {
            let plain = whole.tables.iter().filter(|(table, _)| self.catalog()[**table].cross.is_none());
            let extent = |table, rows| Extent { first: firsts.get(table).copied().unwrap_or(0), whole_rows: rows };
            let extents = plain.map(|(table, (rows, _))| (*table, extent(table, *rows))).collect();
            PartitionEntry { owner, rows, extents, kept: kept.remove(&number) }
        };
        let entries = routed.owners.into_iter().zip(firsts).enumerate().map(entry).collect();
        for (id, (rows, columns)) in whole.tables {
            let columns = columns.into_iter().map(|(name, traits)| (name, Column::divided(traits))).collect();
            self.tables.tables.insert(id, Arc::new(Table { rows, columns, ..Table::default() }));
        }
        Ok(Partitioned::Built(entries, whole.listed))
    }

    /// `None` if it has a flaw that leaves it unusable.
    fn build_partition(&self, number: usize, bucket: Bucket<Chunk>, findings: &Findings) -> Result<Option<Partition>> {
        let mut chunks = BTreeMap::<usize, Vec<Chunk>>::new();
        for block in bucket.drain() {
            block.map(|(tag, chunk)| chunks.entry(tag).or_default().push(chunk.unpack()))?;
        }
        let mut take = |table, contents| chunks.remove(&tag(table, contents)).unwrap_or_default();
        let builder = Builder { loader: self, partition: number, findings };
        let (crosses, plain) = self.crosses_and_others(self.division.facts.iter().copied());
        let (mut tables, mut indexes, mut unlinked) = (self.tables.clone(), self.indexes.clone(), Vec::new());
        for &table in &plain {
            self.check_own_keys(table, &take(table, Contents::Keys), findings)?;
            let mut own = take(table, Contents::Rows);
            own.extend(own.is_empty().then(|| self.empty_chunk(&self.layout(table))).transpose()?);
            let (table_so_far, index) = builder.order(table, own)?;
            indexes.extend(index.map(|index| (table, index)));
            unlinked.push(table_so_far);
        }
        let mut is_sound =
            unlinked.into_iter().fold(true, |all, table| all & builder.link(table, &indexes, &mut tables));
        for cross in crosses {
            is_sound &= builder.cross(cross, take(cross, Contents::Rows), &indexes, &mut tables)?;
        }
        drop(indexes);
        if !is_sound {
            return Ok(None);
        }
        for &table in &self.division.facts {
            builder.check_paths(table, 0..tables.rows(table) as u32, &tables);
            builder.complete(table, &mut tables)?;
        }
        let lists = Lists::new(&self.model.star, &tables);
        tables.tables.retain(|table, _| self.division.facts.contains(table));
        Ok(Some(Partition { tables: tables.tables, lists }))
    }

    pub(super) fn empty_chunk(&self, layout: &Layout) -> Result<Chunk> {
        let names = Vec::from_iter(layout.columns().cloned());
        let columns =
            Vec::from_iter(self.absent(self.origin(layout.table), &names)?.iter().map(|cell| cell.slice(0, 0)));
        self.chunk(layout, &names, &columns, &Findings::default())
    }

    fn check_own_keys(&self, table: TableId, chunks: &[Chunk], findings: &Findings) -> Result<()> {
        if !chunks.is_empty() && self.routes_own_key(&self.layout(table)) {
            let all = Chunk::concat(chunks)?;
            let (keys, names) = (self.sort_keys(table, &all, 0)?, &self.catalog()[table].key);
            let example = |row| Example { order: keys.bytes(row), text: show_cells(names, &all.keys(0).columns, row) };
            findings.note(Flaw::Duplicate(table), Offenders::of(keys.repeated().into_iter().map(example)));
        }
        Ok(())
    }

    /// A cross of facts may have any number of rows, but not if each has a parameter.
    pub(super) fn check_parameter_tables(&self) -> Result<()> {
        let rows = |table| {
            let leaves = self.catalog().leaves(table).into_iter();
            leaves.fold(1_usize, |rows, leaf| rows.saturating_mul(self.tables.rows(leaf)))
        };
        let mut tables = self.model.parameters.iter().filter_map(|parameter| parameter.table);
        tables.try_for_each(|table| check_size(self.name(table), rows(table)))
    }
}

impl Summary {
    fn add(&mut self, other: Self) {
        for (table, (rows, columns)) in other.tables {
            let (all_rows, all_columns) = self.tables.entry(table).or_default();
            *all_rows += rows;
            for (name, traits) in columns {
                let all = all_columns.entry(name).or_default();
                *all = all.merge(traits);
            }
        }
        other.listed.into_iter().for_each(|(table, size)| self.listed.entry(table).or_default().add(size));
    }
}
