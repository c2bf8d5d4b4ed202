//! Explains values that a model cannot work with, by the rows and the line that they come from.

use adsl_core::ir::{Aggregator, Axis, Input};
use adsl_core::model::DomainCheck;
use adsl_core::syntax::Diagnostic;
use adsl_core::train::{Fault, NotFinite};
use fixedbitset::FixedBitSet;

use crate::bound::BoundModel;
use crate::error::{Error, Result};
use crate::star_scan::Evaluated;

pub(super) fn check_domains(bound: &mut BoundModel) -> Result<()> {
    for DomainCheck { domain, value, mut violated } in bound.model.domain_checks() {
        let (model, star) = (&bound.model, &bound.model.star);
        let inputs: Vec<Input> = model.graph.inputs(&[value]).into_iter().map(|(input, _)| input).collect();
        let on_axis = inputs
            .iter()
            .filter_map(|&input| model.table_of(input))
            .filter(|&t| star.axis(t) == model.graph.axis(value));
        let table = on_axis.max_by_key(|&table| bound.rows(Some(table))).unwrap_or(star.observed);
        if star.axis(table) == Axis::SCALAR {
            violated = bound.model.graph.aggregate(Aggregator::Max, violated, Axis::SCALAR);
        }
        let mut is_bad = FixedBitSet::with_capacity(bound.rows(Some(table)));
        bound.evaluate_data(Some(table), &[violated], |Evaluated { rows, columns }| {
            is_bad
                .extend(rows.into_iter().zip(&columns[0]).filter(|(_, bad)| **bad != 0.0).map(|(row, _)| row as usize));
        });
        if let Some(rows) = bound.show_rows(Some(table), is_bad.ones().map(|row| row as u32)) {
            let (span, columns) = (bound.model.graph.span(value), bound.model.columns_read(value).join(", "));
            let subject = match span.map(|span| bound.model.text.at(span)) {
                Some(written) if !written.eq_ignore_ascii_case(&columns) => format!("this value of {columns}"),
                _ => columns,
            };
            let error = Diagnostic::new(span, format!("{subject} must be {}, but is not{rows}", domain.describe()))
                .help("correct those rows with `sql`, or leave them out with the target's `where`");
            return Err(Error::Invalid(bound.model.render(&error)));
        }
    }
    Ok(())
}

pub fn explain_failure(bound: &BoundModel, failure: NotFinite) -> Error {
    let error = match failure {
        NotFinite::Overflow => Diagnostic::new(
            None,
            "training diverged: a gradient or a step is too large to be finite",
        )
        .help(
            "lower `rate`, scale large columns down, or fit by the finish alone with `epochs = 0` and `finish = 2000`",
        ),
        NotFinite::Observation(Fault { observation, span, value, gradient }) => {
            let observed = bound.model.star.observed;
            let what = gradient.map_or("the loss".to_owned(), |id| {
                let parameter = &bound.model.parameters[id.index()];
                format!("the gradient of `{}`", bound.model.qualified(parameter.table, &parameter.name))
            });
            let (table, row) = (bound.table_name(observed), bound.dataset.tables.show_row(observed, observation));
            Diagnostic::new(
                span,
                format!("{what} is not finite for the observation {row} of {table}: this gives {value}"),
            )
            .help("guard it with `if`, keep its parameters in range with bounds, or lower `rate`")
        }
    };
    Error::Invalid(bound.model.render(&error))
}
