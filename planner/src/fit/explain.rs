//! Describes a fit for people: the PolyStar, the scan plan and the Adsl programs.

use std::collections::BTreeSet;

use adsl_core::ir::{Axis, Input, Names};
use adsl_core::model::{Home, Source, gradient_formulas};
use adsl_core::star::{Route, TableId};
use adsl_core::train::Shard;
use serde::{Deserialize, Serialize};

use super::{Fit, placement};
use crate::error::{Error, Result};
use crate::tables::plural;

/// How much one shard holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardSize {
    pub observations: usize,
    /// Rows of upstream tables, a cross's vector counting as one.
    pub upstream_rows: usize,
    pub bytes: usize,
}

impl ShardSize {
    pub fn of(shard: &Shard) -> Self {
        Self {
            observations: shard.observations.len(),
            upstream_rows: shard.lookups.iter().filter(|lookup| !lookup.is_uniform).map(|lookup| lookup.blocks).sum(),
            bytes: shard.batches.iter().map(|batch| batch.bytes()).sum(),
        }
    }
}

impl Fit {
    pub fn explain(&self, shards: &[ShardSize]) -> String {
        let (model, plan) = (&self.problem.model, &self.plan);
        let catalog = model.star.catalog();
        let mut tables: Vec<TableId> = model.used_tables().into_iter().collect();
        tables.sort_by_key(|&table| model.star.class(table) as u8);
        let heading = ["table", "class", "rows", "an observation loads", "joined", "columns read"].map(str::to_owned);
        let star = grid([heading].into_iter().chain(tables.iter().map(|&table| self.explain_table(table))));

        let staged = self.objective.staged.iter().map(|staged| {
            let home = match &staged.home {
                Home::Observation => "with each observation".to_owned(),
                Home::Upstream(owners) if owners.is_empty() => "once".to_owned(),
                Home::Upstream(owners) => format!("for each reached row of {}", catalog.names(owners, " × ")),
            };
            [model.input(Input::Data(staged.id)), home]
        });
        let key = match placement::key(&self.problem, &self.objective) {
            key if key.is_empty() || plan.shards == 1 => String::new(),
            key => format!(", placed by {}", catalog.names(&key, " × ")),
        };
        let heading = ["shard", "observations", "upstream rows", "bytes"].map(str::to_owned);
        let sizes = shards
            .iter()
            .enumerate()
            .map(|(index, size)| [index, size.observations, size.upstream_rows, size.bytes].map(|n| n.to_string()));
        format!(
            "PolyStar\n{star}\nStaged columns\n{}\nScan plan\n  {} in {}{key}\n  {} of {} in batches of {}, then a finish of up to {} passes\n{}",
            grid(staged),
            plural(self.observations(), "training observation"),
            plural(plan.shards as usize, "shard"),
            plural(plan.epochs as usize, "epoch"),
            plural(plan.rounds as usize, "round"),
            plan.batch,
            plan.finish,
            grid([heading].into_iter().chain(sizes)),
        )
    }

    pub fn explain_adsl(&self) -> String {
        let (model, objective) = (&self.problem.model, &self.objective);
        let staged: Vec<_> = objective.staged.iter().map(|staged| staged.value).collect();
        let parameters: Vec<String> =
            objective.trained.iter().map(|trained| model.input(Input::Parameter(trained.id))).collect();
        format!(
            "# Staging: computed once, from data alone\n{}\n# Loss of one observation\n{}\n# Adjoint: the loss, then its gradient in {}\n{}",
            model.graph.program(&staged).print(model),
            objective.loss.print(model),
            parameters.join(", "),
            objective.adjoint.print(model),
        )
    }

    pub fn explain_gradient(&self) -> Result<String> {
        let (dataset, catalog) = (&self.problem.dataset, self.problem.model.star.catalog());
        gradient_formulas(&dataset.job.model.display().to_string(), &dataset.model_text, catalog)
            .map_err(Error::Invalid)
    }

    fn explain_table(&self, table: TableId) -> [String; 6] {
        let (model, star) = (&self.problem.model, &self.problem.model.star);
        let (catalog, (class, loads)) = (star.catalog(), star.class(table).describe());
        let axis = star.axis(table);
        let is_vector = axis != Axis::SCALAR && star.factors(axis) != [table];
        let loads = if is_vector { format!("{loads} over {}", star.axis_name(axis)) } else { loads.to_owned() };
        let joined = match (catalog[table].cross, star.upstream.get(table)) {
            (Some(sides), _) => catalog.names(&sides, " × "),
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
        [
            catalog[table].name.clone(),
            class.to_owned(),
            self.problem.rows(Some(table)).to_string(),
            loads,
            joined,
            columns,
        ]
    }
}

/// Indented lines whose columns line up.
pub(super) fn grid<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).fold(String::new(), |line, (cell, width)| format!("{line}  {cell:width$}"))
    };
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
