//! The store: every kept run, the pointer to the published one, and the checkpoints of an unfinished one.
//!
//! Anyone may read a [`Store`] at any time. Only the holder of its lock, a [`LockedStore`], may change it.
//!
//! Invariants:
//! - A run exists once its manifest does. It is complete by then, and never changes afterwards.
//! - `latest.json` names a run that exists.

mod checkpoint;
mod draft;
mod file;
mod lease;
mod lock;
mod medium;
mod names;
mod seal;
mod table;

use std::sync::Arc;

use adsl_core::suggest;
use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::draft::Draft;
pub(crate) use self::file::{HeldFile, Listing, TableFile};
pub use self::lock::LockedStore;
use self::medium::Medium;
pub use self::names::Kind;
pub use self::table::TableWriter;
pub(crate) use self::table::properties as parquet_properties;

/// The version of the layout and the manifest that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;

/// Hides the latency of S3 from whatever reads a file of every run.
pub(crate) const CONCURRENT_READS: usize = 16;

/// The contents of `latest.json`.
#[derive(Serialize, Deserialize)]
struct Latest {
    run: String,
}

#[derive(Clone, Debug)]
pub struct Store {
    medium: Arc<Medium>,
}

impl Store {
    /// Opens a folder or an `s3://bucket/prefix`. A store that does not exist yet is empty, and is not created.
    pub async fn open(location: &str) -> Result<Self> {
        Ok(Self { medium: Arc::new(Medium::open(location).await?) })
    }

    /// Stands in where no store is named.
    pub(crate) fn empty() -> Self {
        let objects = Arc::new(object_store::memory::InMemory::new());
        Self { medium: Arc::new(Medium { location: String::new(), objects, folder: None }) }
    }

    pub fn location(&self) -> &str {
        &self.medium.location
    }

    /// The published run, if there is one.
    pub async fn latest(&self) -> Result<Option<String>> {
        let Some(bytes) = self.medium.read(&names::latest()).await? else { return Ok(None) };
        let latest: Latest = serde_json::from_slice(&bytes).or_fault(format_args!(
            "{} is damaged (`promote` a run to replace it)",
            self.medium.show(&names::latest())
        ))?;
        Ok(Some(latest.run))
    }

    /// Every kept run, oldest first.
    pub async fn runs(&self) -> Result<Vec<String>> {
        Ok(self.list(None).await?.runs)
    }

    pub async fn manifest(&self, run: &str) -> Result<Value> {
        match self.manifest_if_kept(run).await? {
            Some(manifest) => Ok(manifest),
            None => Err(self.no_such_run(run).await),
        }
    }

    /// Each of `runs` that is still kept, with its manifest.
    pub(crate) async fn manifests(&self, runs: &[String]) -> Result<Vec<(String, Value)>> {
        let read = |run: String| async { Ok(self.manifest_if_kept(&run).await?.map(|manifest| (run, manifest))) };
        let manifests = stream::iter(runs.to_vec()).map(read).buffered(CONCURRENT_READS);
        manifests.try_filter_map(future::ok).try_collect().await
    }

    async fn manifest_if_kept(&self, run: &str) -> Result<Option<Value>> {
        let path = names::file(run, names::MANIFEST);
        let Some(bytes) = self.medium.read(&path).await? else { return Ok(None) };
        let path = self.medium.show(&path);
        let manifest: Value = serde_json::from_slice(&bytes).or_fault(format_args!("{path} is damaged"))?;
        match manifest["format"].as_u64() {
            Some(..=FORMAT) => Ok(Some(manifest)),
            Some(format) => Err(Error::Invalid(format!(
                "run {run} has store format {format}, and this release reads up to {FORMAT}; upgrade adsl-coordinator"
            ))),
            None => Err(Error::Fault(format!("{path} is damaged: it states no `format`"))),
        }
    }

    /// The names of a run's tables of one kind, in lower case.
    pub async fn tables(&self, run: &str, kind: Kind) -> Result<Vec<String>> {
        let files = self.list(Some(run)).await?.files;
        Ok(files.into_iter().filter(|file| file.kind == kind).map(|file| file.name).collect())
    }

    /// A whole table, or `None` if the run has none of that name.
    pub async fn read_table(&self, run: &str, kind: Kind, name: &str) -> Result<Option<RecordBatch>> {
        let path = names::table(run, kind, name);
        let Some(bytes) = self.medium.read(&path).await? else {
            // A run that is gone must not pass for one that lacks the table.
            return self.manifest(run).await.map(|_| None);
        };
        table::decode(bytes).map(Some).or_fault(format_args!("{} is damaged", self.medium.show(&path)))
    }

    /// Where a file of a run is, for people to read.
    pub fn show_file(&self, run: &str, name: &str) -> String {
        self.medium.show(&names::file(run, name))
    }

    async fn no_such_run(&self, run: &str) -> Error {
        match self.runs().await {
            Ok(runs) => {
                let advice = suggest::advice(run, runs.iter().rev().map(String::as_str));
                Error::Invalid(format!("the store {} has no run `{run}`; {advice}", self.location()))
            }
            Err(error) => error,
        }
    }
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(value).or_fault("cannot write JSON")?;
    json.push(b'\n');
    Ok(json)
}
