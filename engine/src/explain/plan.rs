//! Describes a fit for people: the PolyStar, the staged columns and the scan plan.

use std::collections::BTreeSet;

use adsl_core::ir::{Axis, Input, Names};
use adsl_core::model::{Home, Source};
use adsl_core::star::{Class, Route, TableId};
use adsl_core::train::Obstacle;
use adsl_planner::offenders::plural;
use adsl_planner::planning::PlannedFit;

use super::grid::grid;
use crate::protocol::Staged;

pub fn plan(fit: &PlannedFit, Staged { shards, stratified_shards, owned_rows, shared_rows }: &Staged) -> String {
    let (model, plan) = (&fit.bound.model, &fit.plan);
    let catalog = model.star.catalog();
    let mut tables: Vec<TableId> = model.used_tables().into_iter().collect();
    tables.sort_by_key(|&table| model.star.class(table));
    let heading = ["table", "class", "rows", "an observation loads", "joined", "columns read"].map(str::to_owned);
    let star = grid([heading].into_iter().chain(tables.iter().map(|&table| describe_table(fit, table))));

    let staged = fit.objective.staged.iter().map(|staged| {
        let home = match &staged.home {
            Home::Observation => "with each observation".to_owned(),
            Home::Upstream(owners) if owners.is_empty() => "once".to_owned(),
            Home::Upstream(owners) => format!("for each reached row of {}", catalog.names(owners, " × ")),
        };
        [model.input(Input::Data(staged.id)), home]
    });
    let key = match &fit.placement.key {
        key if key.is_empty() || plan.shards == 1 => String::new(),
        key => format!(", placed by {}", catalog.names(key, " × ")),
    };
    let strata = match (fit.strata(), *stratified_shards) {
        (Some((table, strata)), shards @ 1..) => {
            format!("\n  {strata} strata by {} in {}", catalog[table].name, plural(shards, "shard"))
        }
        (Some((table, _)), 0) => {
            let placed = catalog.names(&fit.placement.key, " × ");
            format!("\n  no strata, as the rows of {} and of {placed} keep to few of each other", catalog[table].name)
        }
        (None, _) => String::new(),
    };
    let products = if fit.objective.has_matrix_products() { ", by matrix products" } else { "" };
    let heading = ["shard", "observations", "upstream rows", "bytes"].map(str::to_owned);
    let sizes = shards
        .iter()
        .enumerate()
        .map(|(index, size)| [index, size.observations, size.upstream_rows, size.bytes].map(|n| n.to_string()));
    format!(
        "PolyStar\n{star}\nStaged columns\n{}\nScan plan\n  {} in {}{key}{strata}\n  {} of {} in batches of {}, then a finish of up to {} passes{products}{}\n  {}\n  {owned_rows} parameter rows stay with one shard, and {shared_rows} are shared\n{}",
        grid(staged),
        plural(fit.observations, "training observation"),
        plural(plan.shards as usize, "shard"),
        plural(plan.epochs as usize, "epoch"),
        plural(plan.rounds as usize, "round"),
        plan.batch,
        plan.finish,
        describe_obstacles(fit),
        describe_division(fit),
        grid([heading].into_iter().chain(sizes)),
    )
}

fn describe_obstacles(fit: &PlannedFit) -> String {
    let (model, catalog) = (&fit.bound.model, fit.bound.model.star.catalog());
    let line = |(id, obstacle)| {
        let cause = match obstacle {
            Obstacle::Lookup(side) => {
                let carriers = catalog.names(&model.star.carriers(side), " and ");
                format!("each observation looks up its own rows of {}, through {carriers}", catalog[side].name)
            }
            Obstacle::ScanOrSolver => "the loss has a scan or a solver".to_owned(),
            Obstacle::NotSumsOfProducts => "the loss does more with it than a few sums and products".to_owned(),
            Obstacle::AnotherMatrix => "another matrix cannot have them".to_owned(),
        };
        format!("\n  no matrix products for {}, as {cause}", model.input(Input::Parameter(id)))
    };
    fit.objective.obstacles_to_products(model).into_iter().map(line).collect()
}

fn describe_division(fit: &PlannedFit) -> String {
    let (division, catalog) = (&fit.bound.dataset.division, fit.bound.model.star.catalog());
    let Some(anchor) = division.anchor else {
        return format!(
            "every worker holds all tables, as {} cannot be divided",
            catalog.names(division.obstacle.as_slice(), "")
        );
    };
    let facts = catalog.names(&Vec::from_iter(division.facts.iter().copied()), ", ");
    format!("{facts} in {}, by the key of {}", plural(fit.bound.pieces(&[anchor]), "partition"), catalog[anchor].name)
}

fn describe_table(fit: &PlannedFit, table: TableId) -> [String; 6] {
    let (model, star) = (&fit.bound.model, &fit.bound.model.star);
    let (catalog, (class, loads)) = (star.catalog(), star.class(table).describe());
    let axis = star.axis(table);
    let is_vector = axis != Axis::SCALAR && star.factors(axis) != [table];
    let loads = if is_vector { format!("{loads} over {}", star.axis_name(axis)) } else { loads.to_owned() };
    let roles = star.roles_to(table);
    let joined = match (catalog[table].cross.or(catalog[table].symmetric), star.upstream.get(table)) {
        (Some(sides), _) => catalog.names(&sides, " × "),
        _ if let Class::Member(owner) = star.class(table) => format!("to {}", catalog[owner].name),
        (_, None) if !roles.is_empty() => format!("through {}", catalog.names(&roles, ", ")),
        (_, Some(Route::Follow(id))) => {
            format!("from {} ({})", catalog[star.relations[id].fine].name, star.relations[id].columns.join(", "))
        }
        _ => String::new(),
    };
    let columns = model.sources.iter().filter_map(|source| match source {
        Source::Column { table: owner, name, .. } if *owner == table => Some(name.as_str()),
        _ => None,
    });
    let columns = Vec::from_iter(columns.collect::<BTreeSet<_>>()).join(", ");
    [catalog[table].name.clone(), class.to_owned(), fit.bound.rows(Some(table)).to_string(), loads, joined, columns]
}
