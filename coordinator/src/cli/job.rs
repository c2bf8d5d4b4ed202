//! The flags that name a job and its store.

use adsl_planner::error::Result;

use crate::store::Store;

#[derive(clap::Args)]
pub(super) struct JobFlags {
    /// The store: a folder or s3://bucket/prefix
    #[arg(long, value_name = "PATH")]
    store: String,
}

impl JobFlags {
    pub async fn open_store(&self) -> Result<Store> {
        Store::open(&self.store).await
    }
}
