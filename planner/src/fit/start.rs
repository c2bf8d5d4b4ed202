//! Start values, and the aggregates over all observations that they and the penalties need.

use std::sync::Arc;

use adsl_core::ir::{Input, Node};
use adsl_core::model::{Derived, Model, Parameter, Source};
use adsl_core::syntax::Diagnostic;
use adsl_core::train::{Cells, State};

use super::{Dataset, Problem};
use crate::error::{Error, Result};
use crate::scan::{Evaluated, Query};

/// With its optimiser state, a parameter this long takes 8 GiB in each process that holds it.
const MOST_ROWS: usize = 1 << 28;

impl Problem {
    /// With no start values yet.
    pub(super) fn new(dataset: Arc<Dataset>, model: Model) -> Result<Self> {
        let mut problem = Self { dataset, model, groups: Default::default(), start: State::default() };
        for Parameter { table, name, span, .. } in &problem.model.parameters {
            let (name, rows) = (problem.model.qualified(*table, name), problem.rows(*table));
            if rows > MOST_ROWS {
                let error = Diagnostic::new(
                    *span,
                    format!("`{name}` would have {rows} rows, and the limit is {MOST_ROWS}"),
                )
                .help(
                    "give each side of the cross a parameter of its own, or use a `by` table of the pairs that occur",
                );
                return Err(Error::Invalid(problem.model.render(&error)));
            }
        }
        problem.derive_from_keys()?;
        Ok(problem)
    }

    /// A model whose parameters are fitted already. No target need be known, so a start value may be NaN.
    pub fn untrained(dataset: Arc<Dataset>) -> Result<Self> {
        let model = dataset.compile(None)?;
        let mut problem = Self::new(dataset, model)?;
        for parameter in problem.model.parameters.clone() {
            problem.compute_groups(&[parameter.start.value, parameter.start.known]);
            let unknown = |_| vec![f64::NAN; problem.rows(parameter.table)];
            let values = problem.start_values(&parameter).unwrap_or_else(unknown);
            problem.start.parameters.push(Cells::fresh(values));
        }
        Ok(problem)
    }

    pub(super) fn compute_start(&mut self) -> Result<()> {
        for parameter in self.model.parameters.clone() {
            self.compute_groups(&[parameter.start.value, parameter.start.known]);
            let values = self.start_values(&parameter)?;
            self.start.parameters.push(Cells::fresh(values));
        }
        self.compute_groups(&[self.model.loss]);
        Ok(())
    }

    /// Terms are combined in key order, whatever the threads do.
    fn compute_groups(&mut self, nodes: &[Node]) {
        for (input, _) in self.model.graph.inputs(nodes) {
            let Input::Data(id) = input else { continue };
            if let Source::Derived { table, column: Derived::Factor(matrix) } = *self.model.source(id) {
                self.compute_groups(&[matrix.value, matrix.counted]);
                self.groups.insert(id, self.factor(table, matrix));
            }
            let (&Source::Group { table, aggregator, value }, false) =
                (self.model.source(id), self.groups.contains_key(&id))
            else {
                continue;
            };
            self.compute_groups(&[value]);
            let (mut totals, combiner) = (vec![aggregator.identity(); self.rows(table)], aggregator.combiner());
            self.over_observations(table, &[value], |Evaluated { rows, columns }| {
                for (row, &term) in rows.into_iter().zip(&columns[0]) {
                    totals[row as usize] = combiner.apply(totals[row as usize], term);
                }
            });
            self.groups.insert(id, totals);
        }
    }

    fn start_values(&self, parameter: &Parameter) -> Result<Vec<f64>> {
        let Parameter { table, start, .. } = *parameter;
        let precision = self.dataset.job.train.precision;
        let [low, high] = precision.narrow(parameter.bounds);
        let nodes = [start.value, start.known];
        let mut values = vec![None; self.rows(table)];
        Query::new(&self.scan_for(table, &nodes), self.inputs(&self.start), &nodes).for_each_piece(table, |piece| {
            for (place, row) in piece.rows.into_iter().enumerate() {
                values[row as usize] = (piece.columns[1][place] != 0.0).then_some(piece.columns[0][place]);
            }
        });

        // An infinite start, such as the logarithm of no sales, is fine where a bound catches it.
        let settle = |value: f64| precision.round(value.clamp(low, high));
        let known = values.iter().flatten().map(|&value| if value.is_finite() { value } else { settle(value) });
        let mean = known.clone().sum::<f64>() / known.count() as f64;
        let broken = (0..).zip(&values).filter(|(_, value)| value.is_some_and(|value| !settle(value).is_finite()));
        let name = self.model.qualified(table, &parameter.name);
        let error = match self.show_rows(table, broken.map(|(row, _)| row)) {
            Some(rows) => {
                Diagnostic::new(parameter.span, format!("the start value of `{name}` is NaN or infinite{rows}"))
                    .help("keep it finite, as in `log(avg(…) + 0.01)`, or give the parameter bounds")
            }
            None if mean.is_nan() => {
                Diagnostic::new(parameter.span, format!("the start value of `{name}` is unknown in every row"))
                    .help("say what stands in for it, with `… ?? 0`")
            }
            None => return Ok(values.into_iter().map(|value| settle(value.unwrap_or(mean))).collect()),
        };
        Err(Error::Invalid(self.model.render(&error)))
    }
}
