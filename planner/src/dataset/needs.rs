//! What decides how a job's tables are loaded. Models that agree in it can be fitted on the same ones.

use std::collections::{BTreeMap, BTreeSet};

use adsl_core::model::{Model, Source};
use adsl_core::star::{Class, TableId};

use super::pairings::{Pairing, pairings};
use crate::job::{Evaluate, Job, Scalar, TableSpec};

#[derive(PartialEq)]
pub(super) struct Layout {
    tables: BTreeMap<String, TableSpec>,
    /// Those that the tables' SQL may read.
    vars: BTreeMap<String, Scalar>,
    seed: u64,
    evaluate: Option<Evaluate>,
    read: BTreeSet<TableId>,
    used: Vec<(TableId, Class)>,
    target: Option<(TableId, String)>,
    pairings: Vec<Pairing>,
}

impl Layout {
    pub fn of(job: &Job, model: &Model) -> Self {
        let queries = || job.tables.values().flat_map(|table| table.sql.iter().chain(&table.query));
        let mut vars = job.vars.clone();
        vars.retain(|name, _| queries().any(|query| query.contains(&format!("${name}"))));
        Self {
            tables: job.tables.clone(),
            vars,
            seed: job.train.seed,
            evaluate: job.evaluate.clone(),
            read: model.star.read.iter().copied().collect(),
            used: model.used_tables().into_iter().map(|table| (table, model.star.class(table))).collect(),
            target: model.target.as_ref().map(|target| (target.table, target.column.clone())),
            pairings: pairings(model),
        }
    }
}

/// The inputs of a model that loading must provide.
pub(super) fn loaded_sources(model: &Model) -> impl Iterator<Item = &Source> {
    use adsl_core::model::Derived::KeyDigest;
    model.sources.iter().filter(|it| matches!(it, Source::Column { .. } | Source::Derived { column: KeyDigest(_), .. }))
}
