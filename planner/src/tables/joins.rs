//! The TOTAL JOIN checks: each row matches exactly one, by whichever path.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::numbers::{NumberType, Numbers};
use adsl_core::star::{Origin, Relation, Route, TableId};
use arrow::array::ArrayRef;
use rayon::prelude::*;

use super::chunks::show_cells;
use super::load::Loader;
use super::values::{RowSet, Values};
use super::{Identity, KeyIndex, MISSING, Offenders};
use crate::error::{Error, Result};

/// The keys among `found` that matched no row.
pub(super) fn unmatched<'a>(
    names: &'a [String],
    keys: &'a [ArrayRef],
    found: &'a [u32],
) -> impl Iterator<Item = String> + 'a {
    let rows = if found.contains(&MISSING) { 0..found.len() } else { 0..0 };
    rows.filter(|&row| found[row] == MISSING).map(|row| show_cells(names, keys, row))
}

impl Loader<'_> {
    pub fn index(&self, table: TableId) -> Arc<KeyIndex> {
        match &self.tables.tables[&table].identity {
            Identity::Key(index) => index.clone(),
            _ => unreachable!("only a table with a key of its own is referred to"),
        }
    }

    /// Matches chunks of `keys`, whose rows in the fine table are `row_sets`.
    pub fn link(&self, relation: &Relation, keys: &[Vec<ArrayRef>], row_sets: &[RowSet]) -> Result<Numbers> {
        let index = self.index(relation.coarse);
        let link =
            Values::from(NumberType::of_integers(&[index.len() as u32 - 1]).zeros(self.tables.rows(relation.fine)));
        let progress = Mutex::new((link, Offenders::of(None)));
        keys.par_iter().zip(row_sets).for_each(|(keys, rows)| {
            let found = index.find(keys);
            let values = Numbers::narrowest(&found).into();
            let (link, unmatched_keys) = &mut *progress.lock().unwrap_or_else(PoisonError::into_inner);
            unmatched_keys.extend(unmatched(&relation.columns, keys, &found));
            if unmatched_keys.is_empty() {
                link.write(rows, &values);
            }
        });
        let (link, unmatched_keys) = progress.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.check_matched(relation.coarse, relation.fine, &relation.columns, &unmatched_keys).map(|()| link.numbers)
    }

    pub fn check_matched(
        &self,
        coarse: TableId,
        fine: TableId,
        columns: &[String],
        unmatched_keys: &Offenders<String>,
    ) -> Result<()> {
        let Some(rows) = unmatched_keys.describe("row", String::clone) else { return Ok(()) };
        let [coarse, fine] = [coarse, fine].map(|table| self.name(table));
        Err(Error::Invalid(format!(
            "table {fine}: ({}) has no match in {coarse} for {rows}; add those keys to {coarse}, make {coarse} `by = \"{fine}\"`, or filter them out with `sql`",
            columns.join(", ")
        )))
    }

    /// Checks each relation that offers a second way from a table to another.
    pub fn check_paths(&self) -> Result<()> {
        let (relations, tables) = (&self.tables.relations, &self.tables);
        for &start in &self.used {
            let routes = relations.routes_from(start);
            for other in self.relations().filter(|other| routes.reaches(other.fine)) {
                let is_settled = match routes.get(other.coarse) {
                    Some(Route::Follow(taken)) => {
                        relations[taken].origin == Origin::References
                            || relations.must_agree(&routes, &relations[taken], other)
                    }
                    _ => other.origin == Origin::References,
                };
                if is_settled {
                    continue;
                }
                let all: Vec<u32> = (0..tables.rows(start) as u32).collect();
                let given = tables.split(&relations.catalog.leaves(start), &all);
                let first = tables.follow(&routes, &given, other.coarse);
                let second = tables.referred(other.coarse, other.fine, tables.follow(&routes, &given, other.fine));
                if let Some(rows) =
                    tables.show_rows(start, all.into_iter().filter(|&row| first[row as usize] != second[row as usize]))
                {
                    let [start, end, through] = [start, other.coarse, other.fine].map(|table| self.name(table));
                    return Err(Error::Invalid(format!(
                        "table {start}: its relation to {end} could be read in two ways, which disagree for {rows}; one goes through ({}) of {through}. Say which is meant with `references` under [tables.{start}], or rename a column with `sql`",
                        other.columns.join(", ")
                    )));
                }
            }
        }
        Ok(())
    }
}
