//! Puts what a fit found into words.

use adsl_core::ir::ParameterId;
use adsl_core::settings::Optimizer;
use adsl_core::train::{Role, Status, Trained, Verdict};
use adsl_planner::keys::show_cells;
use adsl_planner::offenders::{Example, Offenders};

use super::Fitting;
use crate::evaluate::ParameterTable;

impl Fitting {
    /// Each names its parameter, and with the fit's keys at hand a few rows.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.convergence_warnings();
        for (trained, role) in self.summary.trained.iter().zip(&self.summary.roles) {
            let found = &self.findings.parameters[trained.id.index()];
            let untrained = (Status::Untrained, &found.read_untrained);
            let rows = found
                .rows
                .iter()
                .map(|(status, rows)| (*status, rows))
                .filter(|(status, _)| *status != Status::Untrained);
            for (status, rows) in rows.chain([untrained]).filter(|(_, rows)| !rows.is_empty()) {
                warnings.extend(explain(status, role, &self.name_of(trained.id), &self.show_rows(trained.id, rows)));
            }
        }
        if self.findings.is_on_kink {
            let cause = "the optimum lies on a kink of the loss, as with `pinball`, and has no curvature to give standard errors";
            warnings.push(format!("{cause}; they are null"));
        }
        warnings
    }

    /// Signs that the fit ended too soon.
    fn convergence_warnings(&self) -> Vec<String> {
        let still_moving = |trained: &Trained| {
            let (moving, stepped) =
                self.state[trained.id.index()].still_moving(trained, |moving, stepped| moving * 10 > stepped)?;
            let name = self.summary.parameter_tables.iter().find_map(|table| table.qualified(trained.id))?;
            Some(format!(
                "`{name}` was still moving at full speed in {moving} of its {stepped} rows; raise `epochs` or its `rate`, or set `finish`"
            ))
        };
        let passes = self.descent.objectives.len();
        match self.descent.verdict {
            Some(Verdict::OutOfPasses) => {
                vec![format!("the objective was still falling after {passes} passes of the finish; raise `finish`")]
            }
            Some(Verdict::DiminishingReturns) => vec![format!(
                "the network is near an optimum, and not at one: the finish stopped after {passes} passes, as further ones gained little; set `finish` to go on"
            )],
            Some(Verdict::Stalled) => vec![format!(
                "the finish stopped short of an optimum after {passes} passes, as no step helped; try other start values, and write kinks with `abs`, `min` or `max`, not `if`"
            )],
            Some(Verdict::Unbounded) => {
                vec![
                    "the objective falls without end; is a minus missing, as in `minimize -loglik.normal(…)`?"
                        .to_owned(),
                ]
            }
            None if self.summary.plan.optimizer == Optimizer::Adam => {
                self.summary.trained.iter().filter(|trained| trained.rate > 0.0).filter_map(still_moving).collect()
            }
            _ => Vec::new(),
        }
    }

    fn table_of(&self, id: ParameterId) -> (usize, &str) {
        let find = |(place, table): (usize, &ParameterTable)| {
            table.parameters.iter().position(|(own, _)| *own == id).map(|at| (place, at))
        };
        let tables = &self.summary.parameter_tables;
        let (place, at) = tables.iter().enumerate().find_map(find).expect("every parameter is in a table");
        (place, &tables[place].parameters[at].1)
    }

    /// With its table's name as the job writes it.
    pub fn name_of(&self, id: ParameterId) -> String {
        let (place, name) = self.table_of(id);
        let table = self.job().table(&self.summary.parameter_tables[place].name);
        table.map_or(name.to_owned(), |(table, _)| format!("{table}.{name}"))
    }

    /// ` in 3 rows (…)`, or nothing for a bare parameter.
    fn show_rows(&self, id: ParameterId, rows: &[u32]) -> String {
        let (place, _) = self.table_of(id);
        let Some(keys) = self.keys.get(place).filter(|keys| keys.num_columns() > 0) else { return String::new() };
        let names = Vec::from_iter(keys.schema_ref().fields().iter().map(|field| field.name().clone()));
        let example = |&row: &u32| Example {
            order: row.to_be_bytes().to_vec(),
            text: show_cells(&names, keys.columns(), row as usize),
        };
        format!(" in {}", Offenders::of(rows.iter().copied()).map(example).describe("row").unwrap_or_default())
    }
}

fn explain(status: Status, role: &Role, name: &str, rows: &str) -> Option<String> {
    Some(match status {
        Status::RunsOff if role.undoes_prior => format!(
            "`{name}` runs off to infinity, as it multiplies rows that have a prior around 0, and gains by shrinking them; make it the prior's sd instead, as in `normal(0, {name})`"
        ),
        Status::OnPlateau => format!(
            "`{name}` has ended on a plateau{rows}, where it has no effect on the loss, and the fit may be far from the best; start nearer, from the data, or give it bounds"
        ),
        Status::RunsOff => format!(
            "`{name}` runs off to infinity{rows}: the objective falls for as long as it diverges, so its value means nothing; give it a `prior`, a penalty or bounds"
        ),
        Status::Collapses => format!(
            "`{name}` runs off to infinity{rows}, as the observations fit exactly and their sd falls to zero; it is held at its start value. Give it a lower bound or a `prior`"
        ),
        Status::Unidentified if role.is_bare && !role.is_intercept => format!(
            "`{name}` is not identified: other values fit as well, with other parameters making up for them; remove it, or give it a `prior`"
        ),
        Status::OnBound if role.is_marginal => format!(
            "the learned scale `{name}` ends on its bound{rows}: the data show no more spread than chance gives; remove its `prior`'s parameter, or fix the scale"
        ),
        Status::OnBound => format!(
            "the learned scale `{name}` ends on its bound{rows}; if it is the sd of a parameter's rows, write `prior` in place of `penalize`, which learns it by the marginal likelihood"
        ),
        Status::Unsettled => {
            format!("`{name}` has not reached its optimum{rows}; try start values from the data, or bounds")
        }
        Status::Untrained => format!(
            "an output reads `{name}` where it was never trained{rows}, and so takes its start value; give it a `prior` or a penalty, or merge those rows with others"
        ),
        Status::Fitted | Status::Unidentified => return None,
    })
}
