//! Finds the tables that may be features in long form: a row for each observation and feature, with weights by feature.

use std::collections::BTreeSet;

use adsl_core::model::{Model, Source};
use adsl_core::star::{Class, TableId};

/// A table, and the observed table and a lookup in the order of its key.
pub(super) type Pairing = (TableId, [TableId; 2]);

/// Those that the model could read as crosses, and gain by it.
pub(super) fn pairings(model: &Model) -> Vec<Pairing> {
    let (star, catalog, used) = (&model.star, model.star.catalog(), model.used_tables());
    let is_plain = |table: TableId| catalog[table].cross.is_none() && catalog[table].role_of.is_none();
    let is_side = |side: TableId, of: TableId| of != side && catalog.leaves(of).contains(&side);
    let weights = Vec::from_iter(model.parameters.iter().filter_map(|parameter| parameter.table));
    let written = weights.iter().copied().chain(model.outputs.iter().map(|output| output.table));
    let written = BTreeSet::from_iter(written.chain(model.target.as_ref().map(|target| target.table)));
    let has_only_features = |table: TableId| {
        let names_rows = |source: &Source| match source {
            Source::Column { table: own, name, .. } => *own == table && catalog[table].key.contains(name),
            Source::Group { table: own, .. } | Source::Derived { table: own, .. } => *own == Some(table),
            Source::Present(_) | Source::Staged(_) => false,
        };
        let is_referred_to = star.relations.iter().any(|(_, it)| it.coarse == table && used.contains(&it.fine));
        !(written.contains(&table) || is_referred_to || model.sources.iter().any(names_rows))
            && catalog.ids().all(|other| !is_side(table, other))
    };
    let of_class = |class| used.iter().copied().filter(move |&table| star.class(table) == class && is_plain(table));
    let features = of_class(Class::Lookup).filter(|&lookup| weights.iter().any(|&table| is_side(lookup, table)));
    let sides = Vec::from_iter(features.flat_map(|lookup| [[star.observed, lookup], [lookup, star.observed]]));
    let pairing = |table: TableId| {
        let is_key = |sides: &&[TableId; 2]| sides.map(|side| &catalog[side].key[..]).concat() == catalog[table].key;
        Some((table, *sides.iter().find(is_key)?))
    };
    let tables = of_class(Class::Downstream).filter(|&table| is_plain(star.observed) && has_only_features(table));
    tables.filter_map(pairing).collect()
}
