//! What anyone may read of a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use adsl_core::suggest;
use adsl_engine::Parameters;
use adsl_planner::error::{Context, Error, Result};
use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::{Listing, TableFile};
use super::medium::Medium;
use super::names::{self, Kind};
use super::table;

/// The version of the layout and the manifest that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;

/// Hides the latency of S3 from whatever reads a file of every run.
pub const CONCURRENT_READS: usize = 16;

/// The contents of `latest.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Latest {
    pub run: String,
}

#[derive(Clone, Debug)]
pub struct Store {
    pub(super) medium: Arc<Medium>,
}

impl Store {
    /// Opens a folder or an `s3://bucket/prefix`. A store that does not exist yet is empty, and is not created.
    pub async fn open(location: &str) -> Result<Self> {
        Ok(Self { medium: Arc::new(Medium::open(location).await?) })
    }

    /// Stands in where no store is named.
    pub fn empty() -> Self {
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

    /// Lists one run, or all.
    pub async fn list(&self, run: Option<&str>) -> Result<Listing> {
        let mut objects = self.medium.list(&run.map_or_else(names::runs, names::run)).await?;
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        let mut runs: Vec<String> = objects.iter().filter_map(|file| names::run_of_manifest(&file.location)).collect();
        runs.sort();
        let files = objects.into_iter().filter_map(|object| {
            let (run, kind, name) = names::parse_table(&object.location)?;
            runs.binary_search(&run).ok()?;
            Some(TableFile { run, kind, name, object, medium: self.medium.clone() })
        });
        Ok(Listing { files: files.collect(), runs })
    }

    pub async fn manifest(&self, run: &str) -> Result<Value> {
        match self.manifest_if_kept(run).await? {
            Some(manifest) => Ok(manifest),
            None => Err(self.no_such_run(run).await),
        }
    }

    /// Each of `runs` that is still kept, with its manifest.
    pub async fn manifests(&self, runs: &[String]) -> Result<Vec<(String, Value)>> {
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

    /// A run's parameters, and with `with_state` all that a warm start needs.
    pub async fn parameters(&self, run: &str, with_state: bool) -> Result<Parameters> {
        let values = self.read_tables(run, Kind::Parameters).await?;
        let state = if with_state { self.read_tables(run, Kind::State).await? } else { BTreeMap::new() };
        // A run that was removed meanwhile must not pass for one with fewer tables.
        self.manifest(run).await?;
        Ok(Parameters::of_run(run, values, state))
    }

    async fn read_tables(&self, run: &str, kind: Kind) -> Result<BTreeMap<String, RecordBatch>> {
        let mut tables = BTreeMap::new();
        for name in self.tables(run, kind).await? {
            tables.extend(self.read_table(run, kind, &name).await?.map(|rows| (name, rows)));
        }
        Ok(tables)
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
