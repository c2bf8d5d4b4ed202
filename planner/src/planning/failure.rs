//! Explains a loss or a gradient that is not finite, by the observation and the line that it comes from.

use adsl_core::syntax::Diagnostic;
use adsl_core::train::{Fault, NotFinite};

use super::PlannedFit;
use crate::error::Error;

/// All processes must ask at once, as only one has the observation's key.
pub fn explain_failure(fit: &PlannedFit, shard: u32, failure: NotFinite) -> Error {
    let bound = &fit.bound;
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
            let (table, row) = match fit.show_observation(shard, observation as usize) {
                Ok(row) => (bound.table_name(observed), row),
                Err(error) => return error,
            };
            Diagnostic::new(
                span,
                format!("{what} is not finite for the observation {row} of {table}: this gives {value}"),
            )
            .help("guard it with `if`, keep its parameters in range with bounds, or lower `rate`")
        }
    };
    Error::Invalid(bound.model.render(&error))
}
