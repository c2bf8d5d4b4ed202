//! Describes a planned fit, and checks its gradient, without training it.

mod gradient_check;
mod grid;
mod plan;
mod programs;
mod sql;
mod workers;

pub use self::gradient_check::check_gradient;
pub use self::plan::plan;
pub use self::programs::{adsl, formulas};
pub use self::sql::gradient_sql;
pub use self::workers::workers;
