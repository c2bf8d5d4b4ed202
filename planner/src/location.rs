//! Opens the S3 bucket that a URL names.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;

use crate::error::{Context, Result};

/// Whether a source or store is on S3, and not a local path.
pub fn is_s3(location: &str) -> bool {
    location.starts_with("s3://")
}

/// The bucket of an `s3://` URL. Each process takes its credentials from its own `AWS_*` variables, so none travel.
pub fn open_bucket(url: &str) -> Result<Arc<dyn ObjectStore>> {
    let bucket = AmazonS3Builder::from_env().with_url(url).build().or_invalid(format_args!("cannot open {url}"))?;
    Ok(Arc::new(bucket))
}
