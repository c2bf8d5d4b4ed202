//! The PolyStar scan: lays out what some observations load as a kernel's tile, and evaluates expressions on it.

mod elements;
mod evaluate;
mod grouping;
mod lists;
mod table_tile;
mod tiles;

use adsl_core::ir::Axis;
use adsl_core::star::{Class, PolyStar, Routes, TableId};

pub use self::elements::Window;
pub use self::evaluate::{Evaluated, Evaluator};
pub(crate) use self::lists::ListSize;
pub use self::lists::Lists;
use self::lists::mean_len;
pub use self::table_tile::{Inputs, SharedMaps, State};
pub(crate) use self::tiles::cut_into_tiles;
use crate::tables::Tables;

/// A set of rows to visit: the observations, or, for a column that no observation enters into, some upstream rows.
pub struct StarScan<'a> {
    pub star: &'a PolyStar,
    pub tables: &'a Tables,
    /// One visit is one combination of rows of these tables.
    pub root: Vec<TableId>,
    pub routes: Routes,
    /// Absent unless the visits are observations. A lookup table is then loaded whole.
    lists: Option<&'a Lists>,
}

impl<'a> StarScan<'a> {
    pub fn new(star: &'a PolyStar, tables: &'a Tables, lists: &'a Lists, root: Vec<TableId>) -> Self {
        let routes = star.relations.routes(&root);
        Self { star, tables, root, lists: routes.reaches(star.observed).then_some(lists), routes }
    }

    pub fn of_observations(star: &'a PolyStar, tables: &'a Tables, lists: &'a Lists) -> Self {
        Self::new(star, tables, lists, star.catalog().leaves(star.observed))
    }

    pub fn visits(&self) -> usize {
        self.tables.combinations(&self.root)
    }

    pub fn is_ragged(&self, axis: Axis) -> bool {
        let is_listed = |&factor: &TableId| self.owner(factor).is_some() && !self.routes.reaches(factor);
        self.star.is_ragged(axis) && (self.lists.is_some() || self.star.factors(axis).iter().any(is_listed))
    }

    /// The upstream table that a factor's rows belong to, if it is a member.
    fn owner(&self, factor: TableId) -> Option<TableId> {
        if let Class::Member(owner) = self.star.class(factor) { Some(owner) } else { None }
    }

    /// The rows of a factor that a visit loads, unless those are all. `row_of` gives the visit's row of an upstream table.
    fn list(&self, factor: TableId, visit: u32, row_of: impl Fn(TableId) -> u32) -> Option<&'a [u32]> {
        match self.owner(factor) {
            Some(owner) => Some(self.tables.members(factor, owner).get(row_of(owner))),
            // It may have been loaded as a lookup, before all observations turned out to have all its rows.
            None if self.star.class(factor) == Class::Full => None,
            None => self.lists?.rows(factor, visit),
        }
    }

    /// The factors of an axis that are not fixed by the visit.
    fn free_factors(&self, axis: Axis) -> Vec<TableId> {
        self.star.factors(axis).iter().copied().filter(|&factor| !self.routes.reaches(factor)).collect()
    }

    /// The length of an axis, on average and rounded up.
    pub fn mean_rows(&self, axis: Axis) -> usize {
        let rows = |factor| match self.owner(factor) {
            Some(owner) => mean_len(self.tables.rows(factor), self.tables.rows(owner)),
            None => self.lists.and_then(|lists| lists.mean_len(factor)).unwrap_or_else(|| self.tables.rows(factor)),
        };
        self.free_factors(axis).into_iter().map(rows).product()
    }

    /// A length that an axis exceeds in no visit.
    pub fn most_rows(&self, axis: Axis) -> usize {
        let listed = |factor| self.lists.filter(|_| self.star.class(factor) != Class::Full)?.most_rows(factor);
        let rows = |factor| listed(factor).unwrap_or_else(|| self.tables.rows(factor));
        self.free_factors(axis).into_iter().map(rows).fold(1, usize::saturating_mul)
    }

    /// The length of an axis in one visit.
    pub fn rows_of(&self, axis: Axis) -> impl Fn(u32) -> usize {
        let factors = self.free_factors(axis);
        let rows = |factor, visit| {
            let list = self.list(factor, visit, |owner| self.combinations(&[owner], &[visit])[0]);
            list.map_or_else(|| self.tables.rows(factor), <[u32]>::len)
        };
        move |visit| factors.iter().map(|&factor| rows(factor, visit)).product()
    }

    /// Cuts visits into tiles of up to `size`, for a kernel that has these `axes`.
    pub fn tiles<'v>(&self, visits: &'v [u32], size: usize, axes: &[Axis]) -> Vec<&'v [u32]> {
        let ragged = axes.iter().filter(|&&axis| self.is_ragged(axis));
        let (lengths, usual): (Vec<_>, Vec<_>) = ragged.map(|&axis| (self.rows_of(axis), self.mean_rows(axis))).unzip();
        cut_into_tiles(visits, size, usual.iter().sum(), |visit| lengths.iter().map(|length| length(visit)).sum())
    }

    /// Whether each element of `fine` refers to one of `coarse`.
    pub fn has_map(&self, coarse: Axis, fine: Axis) -> bool {
        self.star.broadcasts(coarse, fine) || self.star.is_role_map(coarse, fine)
    }

    /// Whether every visit has the same map from `fine` to `coarse`.
    pub fn is_shared(&self, coarse: Axis, fine: Axis) -> bool {
        self.star.is_shared(coarse, fine) && self.free_factors(fine).len() == self.star.factors(fine).len()
    }

    /// The combination of rows of `tables` that each visit fixes.
    pub fn combinations(&self, tables: &[TableId], visits: &[u32]) -> Vec<u32> {
        match tables {
            [] => vec![0; visits.len()],
            _ => self.tables.combine(&self.routes, &self.tables.split(&self.root, visits), tables),
        }
    }

    /// A visit loads rows `start + offset` of `table`. These are the starts, where `fixed` gives the rows of the leaves
    /// that visits fix. Other leaves are at their first row.
    pub fn starts(&self, table: TableId, visits: usize, fixed: impl Fn(TableId) -> Vec<u32>) -> Vec<u32> {
        if self.star.catalog()[table].cross.is_none() && self.routes.reaches(table) {
            return fixed(table);
        }
        let mut starts = vec![0; visits];
        for (leaf, stride) in self.strides(table).filter(|(leaf, _)| self.routes.reaches(*leaf)) {
            starts.iter_mut().zip(fixed(leaf)).for_each(|(start, row)| *start += row * stride);
        }
        starts
    }

    pub fn offsets(&self, table: TableId) -> Vec<u32> {
        self.strides(table).filter(|(leaf, _)| !self.routes.reaches(*leaf)).fold(vec![0], |offsets, (leaf, stride)| {
            let rows = self.tables.rows(leaf) as u32;
            offsets.iter().flat_map(|offset| (0..rows).map(move |row| offset + row * stride)).collect()
        })
    }

    fn strides(&self, table: TableId) -> impl Iterator<Item = (TableId, u32)> {
        let leaves = self.star.catalog().leaves(table);
        (0..leaves.len()).map(move |place| (leaves[place], self.tables.combinations(&leaves[place + 1..]) as u32))
    }
}
