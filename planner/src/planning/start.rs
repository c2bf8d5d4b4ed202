//! Start values.

use std::sync::Arc;

use adsl_core::model::Parameter;
use adsl_core::syntax::Diagnostic;
use adsl_core::train::{ParameterRows, State};

use super::derived::{derive_aggregates, derive_from_keys};
use crate::bound::BoundModel;
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::star_scan::Evaluator;

/// With its optimiser state, a parameter this long takes 8 GiB in each process that holds it.
const MOST_ROWS: usize = 1 << 28;

/// Compiles the model with the targets from `origin` on hidden, and derives the columns that follow from keys.
pub(super) fn bind(dataset: Arc<Dataset>, origin: Option<f64>) -> Result<BoundModel> {
    let mut bound = BoundModel { model: dataset.compile(origin)?, dataset, derived: Default::default() };
    for Parameter { table, name, span, .. } in &bound.model.parameters {
        let (name, rows) = (bound.model.qualified(*table, name), bound.rows(*table));
        if rows > MOST_ROWS {
            let help =
                "give each side of the cross a parameter of its own, or use a `by` table of the pairs that occur";
            let error =
                Diagnostic::new(*span, format!("`{name}` would have {rows} rows, and the limit is {MOST_ROWS}"));
            return Err(Error::Invalid(bound.model.render(&error.help(help))));
        }
    }
    derive_from_keys(&mut bound)?;
    Ok(bound)
}

/// A model whose parameters are fitted already, and its start values. No target need be known, so they may be NaN.
pub fn bind_for_prediction(dataset: Arc<Dataset>) -> Result<(BoundModel, State)> {
    let (mut bound, mut start) = (bind(dataset, None)?, State::default());
    for parameter in bound.model.parameters.clone() {
        let unknown = vec![f64::NAN; bound.rows(parameter.table)];
        let values = start_values(&mut bound, &start, &parameter).unwrap_or(unknown);
        start.parameters.push(ParameterRows::fresh(values));
    }
    Ok((bound, start))
}

/// Also derives the aggregates that the loss reads.
pub(super) fn start_state(bound: &mut BoundModel) -> Result<State> {
    let mut start = State::default();
    for parameter in bound.model.parameters.clone() {
        let values = start_values(bound, &start, &parameter)?;
        start.parameters.push(ParameterRows::fresh(values));
    }
    derive_aggregates(bound, &start, &[bound.model.loss]);
    Ok(start)
}

fn start_values(bound: &mut BoundModel, earlier: &State, parameter: &Parameter) -> Result<Vec<f64>> {
    let Parameter { table, start, .. } = *parameter;
    let precision = bound.dataset.job.train.precision;
    let [low, high] = precision.narrow(parameter.bounds);
    let nodes = [start.value, start.known];
    derive_aggregates(bound, earlier, &nodes);
    let mut values = vec![None; bound.rows(table)];
    Evaluator::new(&bound.star_scan_for(table, &nodes), bound.inputs(earlier), &nodes).for_each_piece(table, |piece| {
        for (place, row) in piece.rows.into_iter().enumerate() {
            values[row as usize] = (piece.columns[1][place] != 0.0).then_some(piece.columns[0][place]);
        }
    });

    // An infinite start, such as the logarithm of no sales, is fine where a bound catches it.
    let settle = |value: f64| precision.round(value.clamp(low, high));
    let known = values.iter().flatten().map(|&value| if value.is_finite() { value } else { settle(value) });
    let mean = known.clone().sum::<f64>() / known.count() as f64;
    let broken = (0..).zip(&values).filter(|(_, value)| value.is_some_and(|value| !settle(value).is_finite()));
    let name = bound.model.qualified(table, &parameter.name);
    let error = match bound.show_rows(table, broken.map(|(row, _)| row)) {
        Some(rows) => Diagnostic::new(parameter.span, format!("the start value of `{name}` is NaN or infinite{rows}"))
            .help("keep it finite, as in `log(avg(…) + 0.01)`, or give the parameter bounds"),
        None if mean.is_nan() => {
            Diagnostic::new(parameter.span, format!("the start value of `{name}` is unknown in every row"))
                .help("say what stands in for it, with `… ?? 0`")
        }
        None => return Ok(values.into_iter().map(|value| settle(value.unwrap_or(mean))).collect()),
    };
    Err(Error::Invalid(bound.model.render(&error)))
}
