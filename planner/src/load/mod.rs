//! Loads the tables, columns and relations that a model uses, and no others.
//!
//! Each source is read once, and each process reads a share of it.
//!
//! 1. The chunks of a dimension go to all processes, or those of a large one to their homes, and are put in key order.
//! 2. The chunks of the facts wait where they were read, while a sample of their keys settles the partitions.
//! 3. A shuffle routes their rows to the partitions' owners. Those that lack the anchor's key follow their parents.
//! 4. Those fetch from the homes the rows that they reach, put the facts in key order, and check them.

mod blocks;
mod boundaries;
mod build;
mod children;
mod chunk;
mod cross;
mod division;
mod external;
mod facts;
mod fills;
mod findings;
mod grid;
mod home;
mod key_samples;
mod layout;
mod loader;
mod partitions;
mod ranges;
mod read;
mod separate;
mod suspects;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use adsl_core::star::TableId;

pub use self::boundaries::piece_range;
pub(crate) use self::boundaries::{own_pieces, piece_count};
use self::build::{Builder, Unlinked};
use self::chunk::Chunk;
pub use self::division::Division;
use self::facts::HeldFacts;
use self::findings::Findings;
pub(crate) use self::loader::Loader;
use self::loader::{Indexes, check_size};
pub(crate) use self::partitions::PartitionEntry;
use self::partitions::Partitioned;
use crate::error::{Error, Result};
use crate::keys::KeyIndex;
use crate::memory::Pinned;
use crate::offenders::plural;
use crate::star_scan::Lists;
use crate::tables::Tables;

pub(crate) struct Loaded {
    /// The dimensions. Of the facts it has only the sizes.
    pub whole: Tables,
    pub lists: Lists,
    pub division: Division,
    pub partitions: Vec<PartitionEntry>,
    pub warnings: Vec<String>,
    pub _memory: Vec<Pinned>,
}

impl Loader<'_> {
    pub fn load(mut self) -> Result<Loaded> {
        let held = self.division.anchor.map(|anchor| HeldFacts::new(&self, anchor)).transpose()?;
        let (mut unlinked, mut index_memory) = (Vec::new(), Vec::new());
        for tables in self.reads() {
            for (table, chunks) in self.read_dimensions(&tables, held.as_ref())? {
                let (chunks, ranges) = self.spread(table, chunks)?;
                let keys = Vec::from_iter(chunks.iter().map(|chunk| &chunk.keys(0).columns[..]));
                index_memory.push(self.pin_keys(table, KeyIndex::bytes_to_build(&keys))?);
                let unordered = self.pin_keys(table, KeyIndex::text_bytes(&keys))?;
                let (dimension, index) =
                    Builder { loader: &self, partition: 0, findings: &Findings::default() }.order(table, chunks)?;
                drop(unordered);
                match (index, ranges) {
                    (Some(index), Some(ranges)) => {
                        let home = self.home(table, ranges, index)?;
                        if let Some((index, memory)) = self.whole_index(table, &home)? {
                            self.indexes.insert(table, index);
                            index_memory.push(memory);
                        }
                        self.homes.insert(table, home);
                    }
                    (index, _) => self.indexes.extend(index.map(|index| (table, index))),
                }
                unlinked.push(dimension);
            }
        }
        self.tables = self.finish_dimensions(unlinked)?;
        let routed = held.map(|held| held.route(&self)).transpose()?;
        routed.iter().try_for_each(|routed| self.fetch_reached_rows(routed))?;
        self.check_dimension_paths()?;

        let (partitions, lists) = match routed.map(|routed| self.build_partitions(routed)).transpose()? {
            Some(Partitioned::Built(partitions, listed)) => {
                self.check_parameter_tables()?;
                (partitions, Lists::divided(&listed, self.tables.rows(self.model.star.observed)))
            }
            // Only the whole tables can tell a row with no match from one whose references disagree.
            Some(Partitioned::Straying(table)) => {
                drop(index_memory);
                return self.undivided(table).load();
            }
            None => (Vec::new(), Lists::new(&self.model.star, &self.tables)),
        };
        drop((std::mem::take(&mut self.indexes), index_memory));
        self.check_symmetric_crosses()?;
        let warnings = self.judge_keys()?;
        let memory =
            self.tables.tables.iter().map(|(&id, table)| self.pin_keys(id, table.bytes())).collect::<Result<_>>()?;
        Ok(Loaded { whole: self.tables, lists, division: self.division, partitions, warnings, _memory: memory })
    }

    /// The tables that are read in shares, grouped by origin. Facts come last, so that their keys are looked up at once.
    fn reads(&self) -> Vec<Vec<TableId>> {
        let mut by_origin = BTreeMap::<TableId, Vec<TableId>>::new();
        for &table in &self.used {
            let is_cross_of_facts = || self.division.facts.contains(&table) && self.has_cells(&self.layout(table));
            if self.catalog()[table].cross.is_none() || is_cross_of_facts() {
                by_origin.entry(self.origin(table)).or_default().push(table);
            }
        }
        let mut reads = Vec::from_iter(by_origin.into_values());
        reads.sort_by_key(|tables| (self.division.divides(tables), self.catalog()[tables[0]].cross.is_some()));
        reads
    }

    /// Gives this process's chunks of those of `tables` that are dimensions. The others are `held`.
    fn read_dimensions(&self, tables: &[TableId], held: Option<&HeldFacts>) -> Result<BTreeMap<TableId, Vec<Chunk>>> {
        let dimensions = tables.iter().filter(|table| !self.division.facts.contains(table));
        let own = Mutex::new(BTreeMap::from_iter(dimensions.map(|&table| (table, Vec::new()))));
        let bytes = AtomicUsize::new(0);
        self.read(tables, |layout, chunk| match held.filter(|_| self.division.facts.contains(&layout.table)) {
            Some(held) => held.hold(self, layout, chunk),
            None => {
                self.pin_keys(layout.table, bytes.fetch_add(chunk.bytes(), Ordering::Relaxed))?;
                own.lock().unwrap_or_else(PoisonError::into_inner).entry(layout.table).or_default().push(chunk);
                Ok(())
            }
        })?;
        Ok(own.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn finish_dimensions(&self, mut unlinked: Vec<Unlinked>) -> Result<Tables> {
        let ([findings, copies], mut tables) = (<[Findings; 2]>::default(), self.tables.clone());
        // What all processes find in a whole table counts once.
        let builder = |table| match (self.homes.contains_key(&table), self.peers.rank()) {
            (false, 1..) => Builder { loader: self, partition: 0, findings: &copies },
            (_, rank) => Builder { loader: self, partition: rank, findings: &findings },
        };
        self.look_up(unlinked.iter_mut().flat_map(Unlinked::chunks), &findings)?;
        for dimension in unlinked {
            builder(dimension.table()).link(dimension, &self.indexes, &mut tables);
        }
        self.check_together(&findings)?;
        let dimensions = self.used.difference(&self.division.facts).copied();
        for cross in self.crosses_and_others(dimensions.clone()).0 {
            self.add_whole_cross(cross, &mut tables)?;
        }
        dimensions.into_iter().try_for_each(|table| builder(table).complete(table, &mut tables))?;
        self.check_together(&findings).map(|()| tables)
    }

    /// A pair's row follows from those of its sides only if there are no other pairs.
    fn check_symmetric_crosses(&self) -> Result<()> {
        for (cross, [side, _]) in self.used.iter().filter_map(|&it| Some((it, self.catalog()[it].symmetric?))) {
            let (Some(base), true) = (self.catalog()[side].role_of, self.tables.is_loaded(side)) else { continue };
            let rows = self.tables.rows(side);
            if let strays @ 1.. = self.tables.rows(cross).saturating_sub(rows * (rows + 1) / 2) {
                let ([cross, base], strays) = ([cross, base].map(|table| self.name(table)), plural(strays, "pair"));
                return Err(Error::Invalid(format!(
                    "table {cross}: it has {strays} with a key that {base} lacks; add those keys to {base}, or filter them out with `sql`"
                )));
            }
        }
        Ok(())
    }

    /// A path may lead through a large dimension, so its rows must have been fetched.
    fn check_dimension_paths(&self) -> Result<()> {
        let findings = Findings::default();
        let builder = Builder { loader: self, partition: 0, findings: &findings };
        for &table in self.used.difference(&self.division.facts) {
            for (_, rows) in own_pieces(self.tables.rows(table), self.peers) {
                builder.check_paths(table, rows, &self.tables);
            }
        }
        self.check_together(&findings)
    }
}
