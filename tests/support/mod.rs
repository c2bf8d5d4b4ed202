//! What the tests share.

mod process;
mod python;
mod runs;
mod s3;

use std::path::{Path, PathBuf};

pub use process::{Background, Run, coordinator};
pub use python::python;
pub use runs::{keep_run, publish_run};
pub use s3::S3;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}
