//! Tells facts, which are divided into partitions, from dimensions.

use std::collections::{BTreeMap, BTreeSet};

use adsl_core::model::Model;
use adsl_core::star::{Class, Relation, TableId};

use crate::job::Job;

/// A partition is a range of the anchor's keys, with all rows of the facts that belong to them.
#[derive(Clone, Default)]
pub struct Division {
    /// The observed table, or the first side of an observed cross. Without one, every table is whole.
    pub anchor: Option<TableId>,
    /// Why there is no anchor: a table whose rows may belong to several partitions, or that an observation needs whole.
    pub obstacle: Option<TableId>,
    /// The anchor, and the tables whose rows each belong to one of its rows.
    pub facts: BTreeSet<TableId>,
    /// The facts that lack the anchor's key, each with its *parent*: the one table of facts that it refers to.
    pub(crate) parents: BTreeMap<TableId, TableId>,
    /// The dimensions whose rows are read only through a fact that refers to them, or each by itself. A process may do
    /// without the others.
    pub(crate) separable: BTreeSet<TableId>,
}

impl Division {
    pub(super) fn new(job: &Job, model: &Model, used: &BTreeSet<TableId>, relations: &[&Relation]) -> Self {
        let (star, target) = (&model.star, model.target.as_ref().map(|target| target.table));
        let (catalog, anchor) = (star.catalog(), star.catalog().leaves(star.observed)[0]);
        let facts: BTreeSet<_> =
            used.iter().copied().filter(|&table| star.relations.routes_from(table).reaches(anchor)).collect();
        let anchor_columns = |table: TableId| {
            let direct = relations.iter().find(|relation| relation.fine == table && relation.coarse == anchor);
            if table == anchor { Some(&catalog[anchor].key) } else { direct.map(|relation| &relation.columns) }
        };
        // A row and the one that it refers to must land together.
        let stays_within = |relation: &Relation| {
            let carried =
                |column| relation.columns.get(catalog[relation.coarse].key.iter().position(|key| key == column)?);
            let (own, other) = (anchor_columns(relation.fine), anchor_columns(relation.coarse));
            own.zip(other).is_some_and(|(own, other)| own.iter().map(Some).eq(other.iter().map(carried)))
        };
        let parent = |&table: &TableId| {
            let to_facts = relations.iter().filter(|it| it.fine == table && facts.contains(&it.coarse));
            let [relation] = Vec::from_iter(to_facts)[..] else { return None };
            let is_plain = [table, relation.coarse].iter().all(|&table| catalog[table].cross.is_none());
            (is_plain && anchor_columns(table).is_none()).then_some((table, relation.coarse))
        };
        let parents = BTreeMap::from_iter(facts.iter().filter_map(parent));
        let is_routable = |&table: &TableId| {
            let mut outgoing = relations.iter().filter(|relation| relation.fine == table);
            if catalog[table].cross.is_none() {
                return parents.contains_key(&table)
                    || anchor_columns(table).is_some()
                        && outgoing.all(|relation| !facts.contains(&relation.coarse) || stays_within(relation));
            }
            let divided = Vec::from_iter(catalog.leaves(table).into_iter().filter(|leaf| facts.contains(leaf)));
            let has_source = job.tables[&catalog[table].name].has_source();
            outgoing.next().is_none() && (divided == [anchor] || divided.len() == 1 && !has_source)
        };
        let is_own = |&table: &TableId| !matches!(star.class(table), Class::Full | Class::Lookup);
        if let Some(&obstacle) = facts.iter().find(|table| !(is_routable(table) && is_own(table))) {
            return Self { obstacle: Some(obstacle), ..Self::default() };
        }
        let is_separable = |&table: &TableId| {
            let is_side = used.iter().any(|&other| other != table && catalog.leaves(other).contains(&table));
            let mut referring = relations.iter().filter(|relation| relation.coarse == table);
            let is_plain = catalog[table].cross.is_none() && !catalog[table].key.is_empty() && !is_side;
            is_plain && star.class(table) == Class::Upstream && referring.all(|it| facts.contains(&it.fine))
        };
        let separable = used.difference(&facts).copied().filter(is_separable).filter(|&table| Some(table) != target);
        Self { anchor: Some(anchor), obstacle: None, separable: separable.collect(), facts, parents }
    }

    /// The tables that have a parent, each after its own.
    pub(super) fn children(&self) -> Vec<TableId> {
        let mut children = Vec::from_iter(self.parents.keys().copied());
        children.sort_by_key(|child| std::iter::successors(Some(child), |table| self.parents.get(table)).count());
        children
    }

    /// Whether, on a cluster, a process may lack some of the so many rows of a dimension.
    pub(crate) fn may_separate(&self, table: TableId, rows: usize) -> bool {
        self.separable.contains(&table) && rows > 1 << 16
    }

    pub fn divides(&self, tables: &[TableId]) -> bool {
        tables.iter().any(|table| self.facts.contains(table))
    }
}
