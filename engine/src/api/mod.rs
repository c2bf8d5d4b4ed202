//! The public interface: a blocking one, over an executor in this process.

mod blocking;
mod builder;
mod engine;
mod fit;
mod outputs;

pub use self::builder::Builder;
pub use self::engine::{Checked, Engine, Explanation};
pub use self::fit::Fit;
pub use self::outputs::Outputs;
