//! Which columns of a table are read, and what for.

use std::collections::BTreeSet;

use adsl_core::model::Source;
use adsl_core::numbers::Numbers;
use adsl_core::star::TableId;
use arrow::array::ArrayRef;

use super::chunk::{Chunk, KeyRuns, Referring};
use super::findings::{Findings, Flaw};
use super::{Indexes, Loader};
use crate::error::Result;
use crate::keys::KeyIndex;
use crate::tables::Values;

/// What a [`Chunk`] of a table holds.
pub(super) struct Layout {
    pub table: TableId,
    /// Its own key, or for a cross one to each leaf. Then its relations, unless it is a cross among the dimensions.
    pub references: Vec<Reference>,
    /// The columns whose values the model reads.
    pub values: Vec<String>,
}

/// Columns that hold the key of a table.
pub(super) struct Reference {
    pub to: TableId,
    pub columns: Vec<String>,
}

impl Layout {
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.references.iter().flat_map(|reference| &reference.columns).chain(&self.values)
    }

    /// The place of its reference to a table.
    pub fn reference_to(&self, table: Option<TableId>) -> Option<usize> {
        self.references.iter().position(|reference| Some(reference.to) == table)
    }

    /// The rows that a chunk's reference names, and whether it has a match for each.
    pub fn rows(&self, chunk: &Chunk, place: usize, indexes: &Indexes, findings: &Findings) -> (Vec<u32>, bool) {
        match &chunk.references[place] {
            Referring::Rows(rows) => (rows.to_rows(), true),
            _ if chunk.rows == 0 => (Vec::new(), true),
            _ => self.find(chunk.keys(place), place, &indexes[&self.references[place].to], findings),
        }
    }

    /// As [`Self::rows`], in one index.
    pub fn find(&self, keys: &KeyRuns, place: usize, index: &KeyIndex, findings: &Findings) -> (Vec<u32>, bool) {
        let Reference { to, columns } = &self.references[place];
        let (rows, unmatched) = keys.find(index, columns);
        (rows, findings.note(Flaw::Unmatched { fine: self.table, coarse: *to, columns: columns.clone() }, unmatched))
    }
}

impl Loader<'_> {
    pub(super) fn layout(&self, table: TableId) -> Layout {
        let reference = |to: TableId| Reference { to, columns: self.tables.key_names(to) };
        let mut references = Vec::from_iter(self.catalog().leaves(table).into_iter().map(reference));
        let is_chunked = self.catalog()[table].cross.is_none() || self.division.facts.contains(&table);
        let relations = self.relations.iter().filter(|relation| relation.fine == table && is_chunked);
        references
            .extend(relations.map(|relation| Reference { to: relation.coarse, columns: relation.columns.clone() }));
        let name = |source: &Source| match source {
            Source::Column { table: owner, name, .. } if *owner == table => Some(name.clone()),
            _ => None,
        };
        let values = self.model.sources.iter().filter_map(name).collect::<BTreeSet<_>>().into_iter().collect();
        Layout { table, references, values }
    }

    /// `columns` are those of `names`, which has all of the layout's.
    pub(super) fn chunk(
        &self,
        layout: &Layout,
        names: &[String],
        columns: &[ArrayRef],
        findings: &Findings,
    ) -> Result<Chunk> {
        let referring = |Reference { to, columns: wanted }: &Reference| {
            let (keys, is_routed_by) =
                (select(names, columns, wanted), Some(*to) == self.division.anchor && *to != layout.table);
            let keys = if is_routed_by { KeyRuns::of_runs(keys)? } else { KeyRuns::new(keys) };
            let is_kept = self.division.facts.contains(to) || self.sole_home(*to).is_some() || *to == layout.table;
            Ok(Referring::Keys(if is_kept { keys.into_plain() } else { keys }))
        };
        let references = layout.references.iter().map(referring).collect::<Result<_>>()?;
        let values = select(names, columns, &layout.values).iter().map(Values::of).collect::<Result<_>>()?;
        Ok(self.resolve(layout, Chunk { rows: columns[0].len(), references, values }, findings))
    }

    /// Turns keys into rows, for the dimensions that are indexed by now.
    pub(super) fn resolve(&self, layout: &Layout, mut chunk: Chunk, findings: &Findings) -> Chunk {
        for (place, reference) in layout.references.iter().enumerate() {
            if self.indexes.contains_key(&reference.to) && chunk.references[place].keys().is_some() {
                let (rows, _) = layout.rows(&chunk, place, &self.indexes, findings);
                chunk.references[place] = Referring::Rows(Numbers::narrowest(&rows));
            }
        }
        chunk
    }
}

/// The `wanted` ones of some named columns.
pub(super) fn select(names: &[String], columns: &[ArrayRef], wanted: &[String]) -> Vec<ArrayRef> {
    wanted.iter().filter_map(|name| Some(columns[names.iter().position(|known| known == name)?].clone())).collect()
}
