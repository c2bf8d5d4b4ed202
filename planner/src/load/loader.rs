//! What all stages of loading share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use adsl_core::model::Model;
use adsl_core::star::{Catalog, Relation, TableId};
use tokio::runtime::Handle;

use super::division::Division;
use super::home::Home;
use super::key_samples::KeySamples;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::keys::{KeyIndex, MISSING};
use crate::memory::{MemoryBudget, Pinned};
use crate::peers::Peers;
use crate::source::Sources;
use crate::tables::Tables;

pub(super) type Indexes = BTreeMap<TableId, Arc<KeyIndex>>;

pub(crate) struct Loader<'a> {
    pub(super) job: &'a Job,
    pub(super) sources: &'a Sources,
    pub(super) model: &'a Model,
    pub(super) budget: &'a MemoryBudget,
    pub(super) peers: &'a Peers,
    pub(super) runtime: &'a Handle,
    pub(super) used: BTreeSet<TableId>,
    /// Those between the used tables.
    pub(super) relations: Vec<&'a Relation>,
    pub(super) division: Division,
    /// The dimensions so far.
    pub(super) tables: Tables,
    /// A dimension with a key is in one of these, or in both.
    pub(super) indexes: Indexes,
    pub(super) homes: BTreeMap<TableId, Home>,
    pub(super) key_samples: KeySamples,
}

impl<'a> Loader<'a> {
    pub fn new(
        job: &'a Job,
        sources: &'a Sources,
        model: &'a Model,
        budget: &'a MemoryBudget,
        peers: &'a Peers,
        runtime: &'a Handle,
    ) -> Self {
        let (star, used) = (&model.star, model.used_tables());
        let relations = star.relations.iter().map(|(_, relation)| relation);
        let relations = Vec::from_iter(relations.filter(|it| used.contains(&it.coarse) && used.contains(&it.fine)));
        let division = Division::new(job, model, &used, &relations);
        let tables =
            Tables { relations: Arc::new(star.relations.clone()), tables: BTreeMap::new(), extents: BTreeMap::new() };
        let (indexes, homes, key_samples) = Default::default();
        Self {
            job,
            sources,
            model,
            budget,
            peers,
            runtime,
            used,
            relations,
            division,
            tables,
            indexes,
            homes,
            key_samples,
        }
    }

    /// One that starts anew, and holds every table whole.
    pub(super) fn undivided(self, obstacle: TableId) -> Self {
        let Self { job, sources, model, budget, peers, runtime, .. } = { self };
        Self { division: Division::prevented_by(obstacle), ..Self::new(job, sources, model, budget, peers, runtime) }
    }

    /// A cross comes after its sides.
    pub(super) fn crosses_and_others(&self, tables: impl Iterator<Item = TableId>) -> (Vec<TableId>, Vec<TableId>) {
        let (mut crosses, others): (Vec<_>, _) = tables.partition(|&table| self.catalog()[table].cross.is_some());
        crosses.sort_by_key(|&cross| self.catalog().leaves(cross).len());
        (crosses, others)
    }

    pub(super) fn catalog(&self) -> &'a Catalog {
        self.model.star.catalog()
    }

    pub(super) fn name(&self, table: TableId) -> &'a str {
        &self.catalog()[table].name
    }

    pub(super) fn is_target(&self, table: TableId, column: &str) -> bool {
        self.model.target.as_ref().is_some_and(|target| target.table == table && target.column == column)
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime
            .block_on(self.peers.abandoned().run_until_cancelled(work))
            .unwrap_or_else(|| Err(Error::cancelled()))
    }

    pub(super) fn pin_keys(&self, table: TableId, bytes: usize) -> Result<Pinned> {
        let is_separable = self.division.separable.contains(&table);
        let advice = if is_separable { "use more workers" } else { "narrow the table with `sql`" };
        self.budget.pin(&format!("table {}", self.name(table)), bytes, advice)
    }

    pub(super) fn log_spill(&self, table: TableId) {
        tracing::info!("table {} does not fit in --memory, and is kept on disk", self.name(table));
    }

    pub(super) fn needs_key(&self, table: TableId) -> Error {
        Error::Invalid(format!("table {} needs a `key`, as its columns cannot be put in order", self.name(table)))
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
