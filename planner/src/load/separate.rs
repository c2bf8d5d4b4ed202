//! Spares each process of a cluster the rows of a large dimension that it does not reach.
//!
//! While the tables are loaded, each process is the *home* of one range of the dimension's keys. It puts those in order,
//! checks them, and answers two questions: which row has a key, and what some rows hold. Where the first
//! would be asked more often than there are keys, it gives all its keys away instead.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::numbers::Numbers;
use adsl_core::star::TableId;
use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blocks::{Contents, tag};
use super::boundaries::{Sample, own_pieces};
use super::chunk::{Chunk, KeyRuns, Referring};
use super::facts::Routed;
use super::findings::Findings;
use super::home::{Home, KeyRanges};
use super::{Loader, check_size};
use crate::codec::Cells;
use crate::error::{Context, Result};
use crate::keys::{KeyCodec, KeyIndex, Keys};
use crate::memory::Pinned;
use crate::tables::Table;

/// Up to this size, or a small part of the least memory, a dimension is quicker to send to all.
const BROADCAST_BYTES: usize = 8 << 20;
const BROADCAST_ONE_IN: usize = 64;

/// An index of all its keys may take this part of the least memory.
const WHOLE_INDEX_ONE_IN: usize = 8;

/// Some keys in one reference of a table.
type Question = (TableId, usize, KeyRuns);

impl Loader<'_> {
    /// From the chunks of a dimension that this process has read: those of all processes, or the rows of its home.
    pub(super) fn spread(&self, table: TableId, own: Vec<Chunk>) -> Result<(Vec<Chunk>, Option<KeyRanges>)> {
        let (peers, bytes) = (self.peers, own.iter().map(Chunk::bytes).sum::<usize>());
        let (bytes, limits): (Vec<_>, Vec<_>) = peers.gather((bytes, self.budget.limit()))?.into_iter().unzip();
        let most = limits.into_iter().map(|limit| limit / BROADCAST_ONE_IN).fold(BROADCAST_BYTES, usize::min);
        if peers.count() == 1 || !self.division.separable.contains(&table) || bytes.iter().sum::<usize>() <= most {
            return Ok((peers.gather(own)?.into_iter().flatten().collect(), None));
        }

        let (codec, sample) =
            (KeyCodec::of_key(&self.kinds(self.origin(table), &self.catalog()[table].key)?)?, Sample::new());
        own.par_iter()
            .try_for_each(|chunk| codec.encode(&chunk.keys(0).columns).map(|keys| sample.add(&keys, |_| 1)))?;
        let ranges = KeyRanges { codec, edges: sample.boundaries(0.0, |_| peers.count(), peers)? };
        let mut outgoing = vec![Vec::new(); peers.count()];
        for chunk in own {
            for (home, places) in ranges.route(chunk.keys(0))? {
                outgoing[home].push(chunk.select(0, &places)?);
            }
        }
        outgoing[peers.rank()].push(self.empty_chunk(&self.layout(table))?);
        Ok((peers.scatter(outgoing)?.into_iter().flatten().collect(), Some(ranges)))
    }

    pub(super) fn home(&self, table: TableId, ranges: KeyRanges, index: Arc<KeyIndex>) -> Result<Home> {
        let counts = self.peers.gather(index.len())?;
        check_size(self.name(table), counts.iter().sum())?;
        let firsts = (0..=counts.len()).map(|rank| counts[..rank].iter().sum::<usize>() as u32).collect();
        Ok(Home { ranges, index, firsts })
    }

    /// An index of the keys of all homes, if each process would otherwise ask them about more keys than they have.
    pub(super) fn whole_index(&self, table: TableId, home: &Home) -> Result<Option<(Arc<KeyIndex>, Pinned)>> {
        let referring = self.relations.iter().filter(|it| it.coarse == table && self.division.facts.contains(&it.fine));
        let questions: usize =
            referring.filter_map(|it| self.sources.stored_rows(self.name(self.origin(it.fine)))).sum();
        if !self.peers.any(questions / self.peers.count() >= home.rows_in_all())? {
            return Ok(None);
        }
        let own = home.index.keys().select(&Vec::from_iter(0..home.index.len() as u32));
        let sizes = self.peers.gather((KeyIndex::bytes_to_build(&[&own]), self.budget.limit()))?;
        let bytes = sizes.iter().map(|(bytes, _)| bytes).sum::<usize>();
        if bytes > KeyIndex::MOST_TEXT_BYTES || sizes.iter().any(|(_, limit)| bytes > limit / WHOLE_INDEX_ONE_IN) {
            return Ok(None);
        }
        tracing::debug!("every worker indexes all keys of {}", self.name(table));
        let (memory, keys) = (self.pin_keys(table, bytes)?, self.peers.gather(KeyRuns::new(own))?);
        let index = KeyIndex::new(&Vec::from_iter(keys.iter().map(|keys| &keys.columns[..])))?;
        Ok(Some((Arc::new(index), memory)))
    }

    /// The home of a dimension whose keys only the homes have.
    pub(super) fn sole_home(&self, table: TableId) -> Option<&Home> {
        self.homes.get(&table).filter(|_| !self.indexes.contains_key(&table))
    }

    pub(super) fn must_ask_homes(&self) -> bool {
        self.homes.keys().any(|&table| self.sole_home(table).is_some())
    }

    /// Turns keys into rows, for the dimensions whose keys only the homes have. All processes ask at once.
    pub(super) fn look_up<'c>(
        &self,
        chunks: impl Iterator<Item = (TableId, &'c mut Chunk)>,
        findings: &Findings,
    ) -> Result<()> {
        if !self.must_ask_homes() {
            return Ok(());
        }
        let (mut questions, mut open) = (vec![Vec::new(); self.peers.count()], Vec::new());
        for (table, chunk) in chunks {
            let references = self.layout(table).references;
            let referring = chunk.references.iter_mut().enumerate().filter(|(_, it)| it.keys().is_some());
            let homes =
                referring.filter_map(|(place, it)| Some((table, place, self.sole_home(references[place].to)?, it)));
            open.extend(homes);
        }
        let ask = |(_, _, home, referring): &(_, _, &Home, &mut Referring)| {
            let keys = referring.keys().expect("only its homes have the table's index").clone().into_plain();
            let routes = home.ranges.route(&keys)?.into_iter();
            let ask = |(rank, places): (usize, Vec<u32>)| Ok(((rank, keys.select(&places)?.0), (rank, places)));
            routes.map(ask).collect::<Result<(Vec<_>, Vec<_>)>>()
        };
        let (asked, routes): (Vec<_>, Vec<_>) = open.par_iter().map(ask).collect::<Result<_>>()?;
        for (&(table, place, ..), asked) in open.iter().zip(asked) {
            asked.into_iter().for_each(|(rank, keys)| questions[rank].push((table, place, keys)));
        }

        let repeated = Findings::default();
        let answer = |asker: usize, (table, place, keys): Question| {
            let layout = self.layout(table);
            let Home { index, firsts, .. } = &self.homes[&layout.references[place].to];
            // All processes ask about a table that they have whole. Its flaws count once.
            let is_new = asker == 0 || self.division.facts.contains(&table) || self.homes.contains_key(&table);
            let (rows, _) = layout.find(&keys, place, index, if is_new { findings } else { &repeated });
            Numbers::narrowest(&Vec::from_iter(rows.into_iter().map(|row| firsts[self.peers.rank()] + row)))
        };
        let answer_all = |(asker, questions): (usize, Vec<_>)| {
            questions.into_par_iter().map(|question| answer(asker, question)).collect::<Vec<_>>()
        };
        let questions = self.peers.scatter(questions)?.into_par_iter().enumerate();
        let answers = self.peers.scatter(questions.map(answer_all).collect())?;
        let mut answers = Vec::from_iter(answers.into_iter().map(Vec::into_iter));
        for ((.., referring), routes) in open.into_iter().zip(routes) {
            let mut rows = vec![0; routes.iter().map(|(_, places)| places.len()).sum()];
            for (rank, places) in routes {
                let found = answers[rank].next().map(|found| found.to_rows()).unwrap_or_default();
                places.into_iter().zip(found).for_each(|(place, row)| rows[place as usize] = row);
            }
            *referring = Referring::Rows(Numbers::narrowest(&rows));
        }
        Ok(())
    }

    /// Replaces each home by the rows that this process's other rows refer to, and those of its own pieces.
    pub(super) fn fetch_reached_rows(&mut self, routed: &Routed) -> Result<()> {
        let mut homes = Vec::from_iter(std::mem::take(&mut self.homes));
        // A table comes after those that refer to it, which reach more.
        homes.sort_by_key(|&(table, _)| {
            let routes = self.tables.relations.routes_from(table);
            self.used.iter().filter(|&&other| !routes.reaches(other)).count()
        });
        for (table, home) in homes {
            let (rows, firsts, home) = (home.rows_in_all(), home.firsts, &self.tables.tables[&table]);
            let mut keyed = FixedBitSet::with_capacity(rows);
            match self.division.may_separate(table, rows) {
                true => own_pieces(rows, self.peers)
                    .into_iter()
                    .for_each(|(_, own)| keyed.insert_range(own.start as usize..own.end as usize)),
                false => keyed.insert_range(..),
            }
            let held = self.reached(table, keyed.clone(), routed)?;
            let parts = self.fetch(&firsts, &held, |rows| home.select_values(rows))?;
            let keys =
                self.fetch(&firsts, &keyed, |rows| Vec::from_iter(home.select_keys(&rows).into_iter().map(Cells)))?;
            let column = |place: usize| concat(&Vec::<&dyn Array>::from_iter(keys.iter().map(|part| &*part[place].0)));
            let keys: Vec<ArrayRef> =
                (0..keys[0].len()).map(column).collect::<Result<_, _>>().or_fault("cannot join keys")?;
            let fetched = Table::of_parts(rows, &parts, &held, Keys::of_columns(keys), &keyed);
            self.tables.tables.insert(table, Arc::new(fetched));
        }
        Ok(())
    }

    /// Adds to some `rows` of a dimension those that this process's rows refer to, and the one that padding reads.
    fn reached(&self, dimension: TableId, mut rows: FixedBitSet, routed: &Routed) -> Result<FixedBitSet> {
        rows.insert(0);
        for link in self.tables.tables.values().filter_map(|table| table.links.get(&dimension)) {
            link.to_rows().into_iter().for_each(|row| rows.insert(row as usize));
        }
        let rows = Mutex::new(rows);
        for &table in &self.division.facts {
            let Some(place) = self.layout(table).reference_to(Some(dimension)) else { continue };
            self.peers.map(routed.buckets.iter().collect(), self.budget.threads(), |(_, bucket)| {
                bucket.read(tag(table, Contents::Rows)).try_for_each(|chunk| {
                    let referred = chunk?.references[place].rows().map(Numbers::to_rows).unwrap_or_default();
                    let mut rows = rows.lock().unwrap_or_else(PoisonError::into_inner);
                    referred.into_iter().for_each(|row| rows.insert(row as usize));
                    Ok(())
                })
            })?;
        }
        Ok(rows.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// What `select` makes, in each home, of its share of some `rows`.
    fn fetch<T: Serialize + DeserializeOwned>(
        &self,
        firsts: &[u32],
        rows: &FixedBitSet,
        select: impl Fn(Vec<u32>) -> T,
    ) -> Result<Vec<T>> {
        let mut rows = rows.ones().map(|row| row as u32).peekable();
        let question = |range: &[u32]| {
            let own = std::iter::from_fn(|| rows.next_if(|&row| row < range[1]));
            Numbers::narrowest(&Vec::from_iter(own.map(|row| row - range[0])))
        };
        let questions = self.peers.scatter(firsts.windows(2).map(question).collect())?;
        self.peers.scatter(questions.into_iter().map(|rows| select(rows.to_rows())).collect())
    }
}
