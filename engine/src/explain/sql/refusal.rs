//! The error for what SQL cannot say.

use adsl_planner::error::Error;

pub(super) fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the gradient cannot be written as SQL: {cause}; see `explain --gradient` instead"))
}
