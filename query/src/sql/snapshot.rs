//! Which tables the store has at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use adsl_core::suggest;
use adsl_runs::store::{Kind, Listing, Store, TableFile};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::physical_plan::ExecutionPlan;
use tokio::sync::{Mutex, OnceCell};

use super::name::{HISTORY, OUTPUTS, PARAMETERS};
use super::table::StoredTable;
use super::{Failure, TableName, runs_table};

/// Follows `latest`. A run never changes, so whatever has been read of the published one is kept until the next.
pub struct Snapshots {
    store: Store,
    /// How much of the published run may be held in memory.
    cache_bytes: usize,
    published: Mutex<Option<Arc<Published>>>,
}

struct Published {
    run: String,
    tables: BTreeMap<TableName, (TableFile, OnceCell<Arc<StoredTable>>)>,
    cache: Arc<dyn MemoryPool>,
}

impl Snapshots {
    pub fn new(store: Store, cache_bytes: usize) -> Self {
        Self { store, cache_bytes, published: Mutex::default() }
    }

    /// Does `work` on the store as it is now. If it fails because a run was removed under it, it is done again.
    pub async fn read<T, F>(&self, work: impl Fn(Arc<Snapshot>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        loop {
            let latest = self.store.latest().await?;
            let published = match &latest {
                Some(run) => self.published(run).await.map(Some),
                None => Ok(None),
            };
            let (failure, kept) = match published {
                Err(failure) => (failure, None),
                Ok(published) => {
                    let snapshot = Arc::new(Snapshot { store: self.store.clone(), published, kept: OnceCell::new() });
                    match work(snapshot.clone()).await {
                        Err(failure) => (failure, snapshot.kept.get().map(|kept| kept.runs.clone())),
                        done => return done,
                    }
                }
            };
            let runs_changed = async { Ok::<_, Failure>(kept.is_some() && kept != Some(self.store.runs().await?)) };
            if self.store.latest().await? == latest && !runs_changed.await? {
                return Err(failure);
            }
        }
    }

    async fn published(&self, run: &str) -> Result<Arc<Published>, Failure> {
        let mut published = self.published.lock().await;
        if let Some(published) = published.as_ref().filter(|published| published.run == run) {
            return Ok(published.clone());
        }
        let files = self.store.list(Some(run)).await?.files;
        // Checks the format, and that the run outlived the listing, which is therefore whole.
        self.store.manifest(run).await?;
        let tables = files.into_iter().filter_map(|file| {
            let schema = match file.kind {
                Kind::Parameters => PARAMETERS,
                Kind::Outputs => OUTPUTS,
                Kind::State => return None,
            };
            Some((TableName::new(schema, &file.name), (file, OnceCell::new())))
        });
        let cache = Arc::new(GreedyMemoryPool::new(self.cache_bytes));
        Ok(published.insert(Arc::new(Published { run: run.to_owned(), tables: tables.collect(), cache })).clone())
    }
}

/// The store as one query sees it.
pub struct Snapshot {
    store: Store,
    published: Option<Arc<Published>>,
    /// Listed only for the queries that need it.
    kept: OnceCell<Listing>,
}

impl Snapshot {
    pub async fn names(&self) -> Result<BTreeSet<TableName>, Failure> {
        let published = self.published.iter().flat_map(|published| published.tables.keys().cloned());
        let history = self.history().await?.map(|file| TableName::new(HISTORY, &file.name));
        Ok(published.chain(history).chain([TableName::runs()]).collect())
    }

    pub async fn table(&self, name: &TableName) -> Result<Arc<dyn TableProvider>, Failure> {
        match self.find(name).await? {
            Some(table) => Ok(table),
            None => Err(self.no_such_table(name, Vec::new()).await),
        }
    }

    pub(super) async fn find(&self, name: &TableName) -> Result<Option<Arc<dyn TableProvider>>, Failure> {
        if *name == TableName::runs() {
            return self.runs().await.map(Some);
        }
        if name.schema == HISTORY {
            let files: Vec<TableFile> = self.history().await?.filter(|file| file.name == name.table).cloned().collect();
            // Refuses a run of a newer format.
            self.store.manifests(&files.iter().map(|file| file.run.clone()).collect::<Vec<_>>()).await?;
            return Ok(if files.is_empty() { None } else { Some(Arc::new(StoredTable::history(files).await?)) });
        }
        Ok(self.published_table(name).await?.map(|table| table as _))
    }

    /// A whole table, in the order of its file.
    pub async fn download(&self, name: &TableName, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>, Failure> {
        if let Some(table) = self.published_table(name).await?
            && let Some(rows) = table.cached_rows().await?
        {
            return Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], table.schema(), None)?);
        }
        Ok(self.table(name).await?.scan(session, None, &[], None).await?)
    }

    async fn published_table(&self, name: &TableName) -> Result<Option<Arc<StoredTable>>, Failure> {
        let Some(published) = &self.published else { return Ok(None) };
        let Some((file, table)) = published.tables.get(name) else { return Ok(None) };
        let open = || async { StoredTable::published(file.clone(), published.cache.clone()).await.map(Arc::new) };
        Ok(Some(table.get_or_try_init(open).await?.clone()))
    }

    /// Lists the known tables, which are the store's and some `others`.
    pub(super) async fn no_such_table(&self, name: &TableName, others: Vec<TableName>) -> Failure {
        let known: Vec<String> = match self.names().await {
            Ok(names) => names.iter().chain(&others).map(TableName::to_string).collect(),
            Err(failure) => return failure,
        };
        let reason = match suggest::closest(&name.to_string(), known.iter().map(String::as_str)) {
            _ if self.published.is_none() => "the store has no run yet that is published. ".to_owned(),
            Some(meant) => format!("did you mean `{meant}`? "),
            None => String::new(),
        };
        Failure::NoSuchTable(format!("unknown table `{name}`: {reason}The tables are {}", known.join(", ")))
    }

    async fn runs(&self) -> Result<Arc<dyn TableProvider>, Failure> {
        let kept = &self.kept().await?.runs;
        let manifests = self.store.manifests(kept).await?;
        if manifests.len() < kept.len() {
            return Err(removed_meanwhile());
        }
        let runs = runs_table(&manifests, self.published.as_ref().map(|published| published.run.as_str()));
        Ok(Arc::new(MemTable::try_new(runs.schema(), vec![vec![runs]])?))
    }

    async fn history(&self) -> Result<impl Iterator<Item = &TableFile>, Failure> {
        Ok(self.kept().await?.files.iter().filter(|file| file.kind == Kind::Parameters))
    }

    async fn kept(&self) -> Result<&Listing, Failure> {
        let list = || async {
            let listing = self.store.list(None).await?;
            let is_listed = |published: &Arc<Published>| {
                listing.runs.contains(&published.run)
                    && listing.files.iter().filter(|file| file.run == published.run && file.kind != Kind::State).count()
                        == published.tables.len()
            };
            if self.published.iter().all(is_listed) { Ok(listing) } else { Err(removed_meanwhile()) }
        };
        self.kept.get_or_try_init(list).await
    }
}

fn removed_meanwhile() -> Failure {
    Failure::Fault("a run was removed from the store while it was being read".to_owned())
}
