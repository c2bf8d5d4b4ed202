//! Explains values that a model cannot work with, by the rows and the line that they come from.

use adsl_core::ir::{Aggregator, Axis, Input};
use adsl_core::model::DomainCheck;
use adsl_core::star::TableId;
use adsl_core::syntax::Diagnostic;
use adsl_core::train::{Fault, NotFinite};
use fixedbitset::FixedBitSet;

use super::Problem;
use crate::error::{Error, Result};
use crate::scan::Evaluated;

impl Problem {
    /// ` in table Sales for 3 rows (…)`, or nothing for the one row of no table. `None` if there are no rows.
    pub(super) fn show_rows(&self, table: Option<TableId>, rows: impl IntoIterator<Item = u32>) -> Option<String> {
        match table {
            Some(table) => Some(format!(
                " in table {} for {}",
                self.table_name(table),
                self.dataset.tables.show_rows(table, rows)?
            )),
            None => rows.into_iter().next().map(|_| String::new()),
        }
    }

    pub(super) fn check_domains(&mut self) -> Result<()> {
        for DomainCheck { domain, value, mut violated } in self.model.domain_checks() {
            let (model, star) = (&self.model, &self.model.star);
            let inputs: Vec<Input> = model.graph.inputs(&[value]).into_iter().map(|(input, _)| input).collect();
            let on_axis = inputs
                .iter()
                .filter_map(|&input| model.table_of(input))
                .filter(|&t| star.axis(t) == model.graph.axis(value));
            let table = on_axis.max_by_key(|&table| self.rows(Some(table))).unwrap_or(star.observed);
            if star.axis(table) == Axis::SCALAR {
                violated = self.model.graph.aggregate(Aggregator::Max, violated, Axis::SCALAR);
            }
            let mut is_bad = FixedBitSet::with_capacity(self.rows(Some(table)));
            self.over_observations(Some(table), &[violated], |Evaluated { rows, columns }| {
                is_bad.extend(
                    rows.into_iter().zip(&columns[0]).filter(|(_, bad)| **bad != 0.0).map(|(row, _)| row as usize),
                );
            });
            if let Some(rows) = self.show_rows(Some(table), is_bad.ones().map(|row| row as u32)) {
                let (span, columns) = (self.model.graph.span(value), self.model.columns_read(value).join(", "));
                let subject = match span.map(|span| self.model.text.at(span)) {
                    Some(written) if !written.eq_ignore_ascii_case(&columns) => format!("this value of {columns}"),
                    _ => columns,
                };
                let error = Diagnostic::new(span, format!("{subject} must be {}, but is not{rows}", domain.describe()))
                    .help("correct those rows with `sql`, or leave them out with the target's `where`");
                return Err(Error::Invalid(self.model.render(&error)));
            }
        }
        Ok(())
    }

    pub fn explain_failure(&self, failure: NotFinite) -> Error {
        let error = match failure {
            NotFinite::Overflow => {
                Diagnostic::new(None, "training diverged: a gradient or a step is too large to be finite")
                    .help("lower `rate`, scale large columns down, or fit by the finish alone with `epochs = 0` and `finish = 2000`")
            }
            NotFinite::Observation(Fault { observation, span, value, gradient }) => {
                let observed = self.model.star.observed;
                let what = gradient.map_or("the loss".to_owned(), |id| {
                    let parameter = &self.model.parameters[id.index()];
                    format!("the gradient of `{}`", self.model.qualified(parameter.table, &parameter.name))
                });
                let (table, row) = (self.table_name(observed), self.dataset.tables.show_row(observed, observation));
                Diagnostic::new(
                    span,
                    format!("{what} is not finite for the observation {row} of {table}: this gives {value}"),
                )
                .help("guard it with `if`, keep its parameters in range with bounds, or lower `rate`")
            }
        };
        Error::Invalid(self.model.render(&error))
    }
}
