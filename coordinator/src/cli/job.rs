//! The flags that name a job and its store.

use std::path::PathBuf;

use adsl_planner::error::{Context, Error, Result};
use adsl_planner::job::Job;

use crate::store::Store;

#[derive(clap::Args)]
pub(super) struct JobFlags {
    /// The job file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Override a key of the job, as in --set train.epochs=3
    #[arg(long = "set", value_name = "KEY=VALUE", requires = "config")]
    overrides: Vec<String>,
    /// The store, in place of the job's: a folder or s3://bucket/prefix
    #[arg(long, value_name = "PATH")]
    store: Option<String>,
}

impl JobFlags {
    /// The job, if one is named, with every flag applied.
    pub fn job(&self) -> Result<Option<Job>> {
        let Some(config) = &self.config else { return Ok(None) };
        let job = Job::load(config, &self.overrides)?;
        Ok(Some(Job { store: self.store.clone().unwrap_or(job.store), ..job }))
    }

    pub fn required_job(&self) -> Result<Job> {
        self.job()?.ok_or_else(|| Error::Invalid("name the job file, with --config JOB".to_owned()))
    }

    /// The store, if one is named.
    pub async fn store(&self) -> Result<Option<Store>> {
        match self.job()?.map(|job| job.store).or_else(|| self.store.clone()) {
            Some(location) => Store::open(&location).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn open_store(&self) -> Result<Store> {
        self.store()
            .await?
            .ok_or_else(|| Error::Invalid("name the store, with --config JOB or --store PATH".to_owned()))
    }
}

pub(super) fn read_model(job: &Job) -> Result<String> {
    const MOST_BYTES: u64 = 1 << 20;
    let path = job.model.display();
    if job.model.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
        return Err(Error::Invalid(format!("the model {path} is over 1 MiB; move its numbers into a table")));
    }
    std::fs::read_to_string(&job.model).or_invalid(format_args!("cannot read the model {path} as UTF-8 text"))
}
