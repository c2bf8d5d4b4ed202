//! A table of features in long form, with a row for every observation and every feature, is a cross in all but name.
//! Taken as one, it is no longer ragged, and its weights are a matrix that all observations share.

use std::sync::Arc;

use adsl_core::model::Model;
use adsl_core::star::{Relation, Relations, TableId};

use super::Dataset;
use super::needs::loaded_sources;
use super::pairings::pairings;
use crate::error::Result;
use crate::tables::Tables;

impl Dataset {
    /// Makes a cross of each of the model's [`pairings`] that has all its pairs.
    pub(super) fn cross_complete_tables(&mut self, model: &Model) -> Result<()> {
        for (table, sides) in pairings(model) {
            let is_held = sides.iter().all(|&side| !self.division.may_separate(side, self.whole.rows(side)));
            let has_enough = self.whole.rows(table) == self.whole.combinations(&sides);
            if !(is_held && has_enough)
                || self.gather_tables(table, |it| Ok(is_cross(it, table, sides)))?.contains(&false)
            {
                continue;
            }
            let mut catalog = self.catalog.clone();
            let crossed = &mut catalog.tables[table.index()];
            let key = std::mem::take(&mut crossed.key);
            crossed.columns.retain(|column| !key.contains(&column.name));
            crossed.references.retain(|(coarse, _)| !sides.contains(coarse));
            crossed.cross = Some(sides);
            let is_loaded = |other: &Model| {
                other.used_tables().is_subset(&model.used_tables())
                    && loaded_sources(other).all(|source| self.provided.1.contains(source))
                    && other.star.relations.iter().all(|(_, relation)| has(&self.whole.relations, relation))
            };
            if let Some(other) = self.compile_against(&catalog).ok().filter(is_loaded) {
                (self.catalog, self.whole.relations) = (catalog, Arc::new(other.star.relations));
            }
        }
        Ok(())
    }
}

/// Whether the rows of `table` are numbered as those of a cross.
fn is_cross(tables: &Tables, table: TableId, sides: [TableId; 2]) -> bool {
    let rows = Vec::from_iter(0..tables.rows(table) as u32);
    let given = [(table, rows)];
    tables.rows(table) == tables.combinations(&sides)
        && tables.combine(&tables.relations.routes_from(table), &given, &sides) == given[0].1
}

fn has(relations: &Relations, wanted: &Relation) -> bool {
    relations.iter().any(|(_, it)| (it.coarse, it.fine, &it.columns) == (wanted.coarse, wanted.fine, &wanted.columns))
}
