//! What anyone may read of a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use adsl_core::suggest;
use adsl_engine::Parameters;
use adsl_planner::error::{Error, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checksums::{Checksum, Checksums};
use super::failure::Unreadable;
use super::file::TableFile;
use super::medium::Medium;
use super::names::{self, Kind};

/// The version of the layout and the manifest that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 2;

/// Hides the latency of S3 from whatever reads a file of every run.
pub const CONCURRENT_READS: usize = 16;

/// The contents of `latest.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Latest {
    pub run: String,
}

/// A run, as far as it is intact.
#[derive(Debug)]
pub struct KeptRun {
    pub id: String,
    pub manifest: Result<Value>,
    /// They do not depend on the manifest.
    pub tables: Result<Vec<TableFile>>,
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
    pub async fn latest(&self) -> Result<Option<String>, Unreadable> {
        let Some(bytes) = self.medium.read(&names::latest()).await? else { return Ok(None) };
        let latest: Latest = serde_json::from_slice(&bytes).map_err(|error| self.latest_is_damaged(error))?;
        Ok(Some(latest.run))
    }

    fn latest_is_damaged(&self, how: impl std::fmt::Display) -> Unreadable {
        Unreadable::damaged(&self.medium.show(&names::latest()), format_args!("{how}; `promote` a run to replace it"))
    }

    /// Every kept run, oldest first.
    pub async fn runs(&self) -> Result<Vec<String>> {
        let objects = self.medium.list(&names::runs()).await?;
        let mut runs = Vec::from_iter(objects.iter().filter_map(|file| names::run_of_manifest(&file.location)));
        runs.sort();
        Ok(runs)
    }

    /// Every kept run, oldest first, with its manifest and tables.
    pub async fn kept_runs(&self) -> Result<Vec<KeptRun>> {
        let mut folders = BTreeMap::<String, Vec<ObjectMeta>>::new();
        for object in self.medium.list(&names::runs()).await? {
            if let Some(run) = names::run_of(&object.location) {
                folders.entry(run).or_default().push(object);
            }
        }
        folders.retain(|_, files| files.iter().any(|file| names::run_of_manifest(&file.location).is_some()));
        let reads = Vec::from_iter(folders.into_iter().map(|(id, files)| self.examine(id, files)));
        stream::iter(reads).buffered(CONCURRENT_READS).try_filter_map(future::ok).try_collect().await
    }

    pub async fn run(&self, id: &str) -> Result<KeptRun, Unreadable> {
        let files = self.medium.list(&names::run(id)).await?;
        if let Some(run) = self.examine(id.to_owned(), files).await? {
            return Ok(run);
        }
        if self.latest().await.is_ok_and(|latest| latest.as_deref() == Some(id)) {
            return Err(self.latest_is_damaged(format_args!("it names the run {id:?}, which is not there")));
        }
        let advice = suggest::advice(id, self.runs().await?.iter().rev().map(String::as_str));
        Err(Error::Invalid(format!("the store {} has no run `{id}`; {advice}", self.location())).into())
    }

    /// Without an `id`, the published one.
    pub async fn run_or_latest(&self, id: Option<&str>) -> Result<KeptRun, Unreadable> {
        let none = || Error::Invalid(format!("the store {} has no published run; train one first", self.location()));
        match id {
            Some(id) => self.run(id).await,
            None => self.run(&self.latest().await?.ok_or_else(none)?).await,
        }
    }

    /// `None` if the run is not kept. Its manifest is read last and removed first, so if that is there, `files` are all.
    async fn examine(&self, id: String, files: Vec<ObjectMeta>) -> Result<Option<KeptRun>> {
        let [of_checksums, of_manifest] = [names::CHECKSUMS, names::MANIFEST].map(|name| names::file(&id, name));
        let checksums = self.medium.read(&of_checksums).await?;
        let Some(manifest) = self.medium.read(&of_manifest).await? else { return Ok(None) };
        let [of_checksums, of_manifest] = [of_checksums, of_manifest].map(|path| self.medium.show(&path));

        let (checksum, manifest) = (Checksum::of(&manifest), serde_json::from_slice::<Value>(&manifest));
        let format = manifest.as_ref().ok().and_then(|manifest| manifest["format"].as_u64());
        let checksums = match checksums {
            Some(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|error| error.to_string()),
            None if format.is_some_and(|format| format > 1) => Err("it is missing".to_owned()),
            None => Ok(None),
        };
        let checksums: Result<Option<Checksums>> =
            checksums.map_err(|how| Unreadable::damaged(&of_checksums, how).into());
        let is_intact =
            |all: &Option<Checksums>| all.as_ref().is_none_or(|all| all.get(names::MANIFEST) == Some(&checksum));
        let manifest = match (manifest, format, checksums.as_ref().map(is_intact)) {
            (_, Some(format), is_intact) if format > FORMAT => {
                let error = Error::Invalid(format!(
                    "{of_manifest} states store format {format}, and this release reads up to {FORMAT}; upgrade adsl-coordinator"
                ));
                // Nothing is known of a later format, so it is no damage that could be passed over.
                if is_intact != Ok(false) {
                    return Err(error);
                }
                return Ok(Some(KeptRun { id, manifest: Err(error.clone()), tables: Err(error) }));
            }
            (.., Err(damage)) => Err(damage.clone()),
            (.., Ok(false)) => Err(Unreadable::mismatch(&of_manifest).into()),
            (Err(error), ..) => Err(Unreadable::damaged(&of_manifest, error).into()),
            (_, None, _) => Err(Unreadable::damaged(&of_manifest, "it states no `format`").into()),
            (Ok(manifest), ..) => Ok(manifest),
        };
        let tables = checksums.map(|checksums| self.tables(&id, files, checksums));
        Ok(Some(KeptRun { id, manifest, tables }))
    }

    /// One that is missing, or that has no checksum though others have, is among them, and fails when it is read.
    fn tables(&self, run: &str, files: Vec<ObjectMeta>, checksums: Option<Checksums>) -> Vec<TableFile> {
        let mut files = BTreeMap::from_iter(files.into_iter().map(|object| (object.location.clone(), object)));
        for path in checksums.iter().flat_map(Checksums::keys).filter_map(|path| Path::parse(path).ok()) {
            let location = names::within(&names::run(run), &path);
            let missing = ObjectMeta {
                location: location.clone(),
                last_modified: Default::default(),
                size: 0,
                e_tag: None,
                version: None,
            };
            files.entry(location).or_insert(missing);
        }
        let table = |object: ObjectMeta| {
            let (run, kind, name) = names::parse_table(&object.location)?;
            let own = |all: &Checksums| all.get(names::table_in_run(kind, &name).as_ref()).cloned().unwrap_or_default();
            let checksum = checksums.as_ref().map(own).map(Arc::new);
            Some(TableFile { run, kind, name, object, checksum, medium: self.medium.clone() })
        };
        files.into_values().filter_map(table).collect()
    }

    /// A file beside a run's manifest.
    pub(crate) async fn read_file(&self, run: &str, name: &str) -> Result<Bytes, Unreadable> {
        let shown = self.show_file(run, name);
        let bytes = self.medium.read(&names::file(run, name)).await?;
        let bytes = bytes.ok_or_else(|| Unreadable::damaged(&shown, "it is missing"))?;
        // A run of format 1 has no checksums.
        let Some(checksums) = self.medium.read(&names::file(run, names::CHECKSUMS)).await? else { return Ok(bytes) };
        match serde_json::from_slice::<Checksums>(&checksums) {
            Ok(all) if all.get(name) == Some(&Checksum::of(&bytes)) => Ok(bytes),
            _ => Err(Unreadable::mismatch(&shown)),
        }
    }

    /// Where a file of a run is, for people to read.
    pub fn show_file(&self, run: &str, name: &str) -> String {
        self.medium.show(&names::file(run, name))
    }
}

impl KeptRun {
    /// What is wrong with it, as far as that shows without reading its tables.
    pub fn damage(&self) -> Option<Error> {
        let cut = || self.tables.iter().flatten().find_map(|file| file.check_size().err()).map(Error::from);
        self.manifest.as_ref().err().or(self.tables.as_ref().err()).cloned().or_else(cut)
    }

    /// Reads all of it.
    pub async fn verify(&self) -> Result<()> {
        self.damage().map_or(Ok(()), Err)?;
        for file in self.tables.iter().flatten() {
            file.verify().await?;
        }
        Ok(())
    }

    /// Its parameters, and with `with_state` all that a warm start needs.
    pub async fn parameters(&self, with_state: bool) -> Result<Parameters, Unreadable> {
        let (mut values, mut state) = (BTreeMap::new(), BTreeMap::new());
        for file in self.tables.clone().map_err(Unreadable::Damaged)? {
            match file.kind {
                Kind::Parameters => values.insert(file.name.clone(), file.read().await?),
                Kind::State if with_state => state.insert(file.name.clone(), file.read().await?),
                _ => None,
            };
        }
        Ok(Parameters::of_run(&self.id, values, state))
    }
}
