//! Opens a job's tables, and streams their columns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, ident};
use futures::{FutureExt, StreamExt};

use super::failure::{InTable, blame, different_data, position};
use super::files::{self, File};
use super::format::{self, BATCH_ROWS, Opening, delta, open_together};
use super::keys::ColumnId;
use super::plan::{Planned, PlannedTable, TablePlanner, TableSource};
use super::sql::lineage::{Backtest, Leak, Lineage};
use super::stored::Stored;
use super::{limits, sql};
use crate::error::{Context, Error, Result};
use crate::job::{ColumnType, Job, fold};
use crate::memory::MemoryBudget;
use crate::peers::Peers;

/// The tables of a job, ready to read. Tables may be named in any letter case.
pub struct Sources {
    job: Job,
    threads: usize,
    budget: MemoryBudget,
    context: SessionContext,
    tables: BTreeMap<String, PlannedTable>,
    stated_types: BTreeMap<ColumnId, ColumnType>,
    /// Each `path`, with the files that were found there.
    listings: Vec<(String, Vec<File>)>,
    bytes_read: Arc<AtomicU64>,
    /// About calendars.
    pub warnings: Vec<String>,
}

impl Sources {
    /// Reads the footers of Parquet files and the whole of any other source.
    pub async fn open(job: &Job, threads: usize, budget: &MemoryBudget) -> Result<Self> {
        Self::open_together(job, threads, budget, &Peers::alone()).await
    }

    /// As [`Self::open`], but only one of the processes reads each source that must be read whole.
    pub(crate) async fn open_together(job: &Job, threads: usize, budget: &MemoryBudget, peers: &Peers) -> Result<Self> {
        let threads = threads.max(1);
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(budget.pool());
        let config = SessionConfig::new().with_target_partitions(threads).with_batch_size(BATCH_ROWS);
        let context = SessionContext::new_with_config_rt(config, runtime.build_arc().or_fault("cannot start SQL")?);
        crate::derivative::register(&context);
        sql::use_local_dates(&context);
        sql::reproducible::use_portable_math(&context);

        let (mut stored, mut listings, bytes_read, mut turn) = (BTreeMap::new(), Vec::new(), Arc::default(), 0);
        let mut dealt = 0;
        for (name, spec) in &job.tables {
            let fragments = match (&spec.batches, &spec.path, &spec.postgres, &spec.query) {
                (Some(batches), ..) => format::batches::open(batches),
                (_, Some(path), ..) => {
                    let (files, log) = list_together(path, &bytes_read, peers).await.in_table(name)?;
                    let fragments =
                        format::open_all(path, (&files, log.as_ref()), spec, threads, (peers, &mut turn)).await;
                    listings.push((path.clone(), files));
                    fragments
                }
                (.., Some(server), Some(query)) => {
                    let (server, query, vars) = (server.clone(), query.clone(), job.vars.clone());
                    let open = async move { format::postgres::open(&server, &query, &vars).await }.boxed();
                    turn += 1;
                    open_together(vec![Opening { holder: Some(peers.turn(turn)), open }], 1, peers).await
                }
                _ => continue,
            };
            let table = Stored::new(name, spec, fragments.in_table(name)?, dealt);
            limits::check_width(table.columns.len()).in_table(name)?;
            dealt += table.chunks().len();
            stored.insert(name.clone(), Arc::new(table));
        }
        let Planned { tables, stated_types, warnings } =
            TablePlanner::build(job, &context, &stored, peers, budget).await?;
        Ok(Self {
            job: job.clone(),
            threads,
            budget: budget.clone(),
            context,
            tables,
            stated_types,
            listings,
            bytes_read,
            warnings,
        })
    }

    /// Of files, so far.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Fails if a file is no longer the one that was opened, so that its rows may be a mix of two versions.
    pub(crate) async fn check_unchanged(&self) -> Result<()> {
        for (path, then) in &self.listings {
            let now = match files::list(path, &self.bytes_read).await {
                Err(Error::Invalid(_)) => Vec::new(),
                listed => listed?,
            };
            let find = |name: &String| now.binary_search_by(|file| file.name.cmp(name)).ok().map(|at| &now[at]);
            let is_same = |old: &&File| find(&old.name).is_some_and(|new| new.version == old.version);
            if let Some(File { name, .. }) = then.iter().find(|file| !is_same(file)) {
                return Err(Error::Invalid(format!("{name} {}", File::CHANGED)));
            }
        }
        Ok(())
    }

    /// The columns of a table's own source: the key of a `by` table, and none for a cross without values.
    ///
    /// # Panics
    /// If the job has no such table.
    pub fn schema(&self, table: &str) -> SchemaRef {
        self.tables[self.job.table(table).expect("the table is one of the job's").0].schema.clone()
    }

    /// How many a table's own source has, if that is known before they are read.
    pub(crate) fn stored_rows(&self, table: &str) -> Option<usize> {
        let TableSource::Stored(stored) = &self.tables.get(table)?.source else { return None };
        Some(stored.row_count())
    }

    /// Some columns of a table's own source, as streams to drain side by side. Rows come in no set order, and are not
    /// filled, crossed or made distinct. A dictionary may hold values that no row has.
    pub async fn read(&self, table: &str, columns: &[String]) -> Result<Vec<SendableRecordBatchStream>> {
        self.read_share(table, columns, &Peers::alone()).await
    }

    /// As [`Self::read`], for this process's share of the rows.
    pub(crate) async fn read_share(
        &self,
        table: &str,
        columns: &[String],
        peers: &Peers,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        let (name, _) = self.job.table(table)?;
        let PlannedTable { source, schema, .. } = &self.tables[name];
        let fields = columns.iter().map(|column| Ok(schema.field(position(schema, column)?).clone()));
        let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>().in_table(name)?));
        match source {
            TableSource::Stored(stored) => {
                let chunks = stored.share(peers);
                let streams = self.threads.min(chunks.len());
                Ok((0..streams).map(|index| stored.stream(&chunks, schema.clone(), (index, streams))).collect())
            }
            TableSource::Planned(frame) => {
                // Numbered, because a projection cannot give one name twice.
                let numbered =
                    columns.iter().enumerate().map(|(number, column)| ident(column).alias(number.to_string()));
                let turn = self.tables.keys().take_while(|other| *other != name).count();
                let query = frame.clone().select(numbered).in_table(name)?;
                let streams = sql::execute_share(name, query, peers, turn, &self.budget).await?;
                Ok(streams.into_iter().map(|stream| renamed(stream, schema.clone())).collect())
            }
            TableSource::Nothing => Ok(Vec::new()),
        }
    }

    /// What `types` says of a key column, here or on the other side of a relation.
    pub(crate) fn stated_type(&self, table: &str, column: &str) -> Option<ColumnType> {
        self.stated_types.get(&(table.to_owned(), column.to_owned())).copied()
    }

    /// For a stored column that is text, the cell that kept it from being numbers or dates, and what to do about it.
    pub fn why_text(&self, table: &str, column: &str) -> Option<String> {
        match &self.tables[self.job.table(table).ok()?.0].source {
            TableSource::Stored(stored) => stored.why_text(column),
            _ => None,
        }
    }

    /// What the column `feature` shows of the held-out values of `target`, if the job's SQL computes it from that or
    /// from all the stored columns that `target` is computed from. Each is given as a table and a column.
    ///
    /// `time` is the column that orders a rolling backtest.
    pub fn leak(&self, feature: (&str, &str), target: (&str, &str), time: Option<&str>) -> Option<Leak> {
        let trace = |(table, column)| {
            let (name, spec) = self.job.table(table).ok()?;
            Some((Lineage::of(&self.job, name, &self.tables[name].rows, &fold(column))?, &spec.key))
        };
        let horizon = self.job.evaluate.as_ref().and_then(|evaluate| evaluate.horizon);
        let ((feature, _), (target, key)) = trace(feature).zip(trace(target))?;
        feature.leak(&target, time.zip(horizon).map(|(time, horizon)| Backtest { key, time, horizon }))
    }

    /// A context in which each table is registered under its name in lower case, crossed, filled and made distinct.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// The whole result of a [query](Self::query).
    pub async fn collect(&self, text: &str) -> Result<RecordBatch> {
        let query = self.query(text).await?;
        let planned = query.schema().inner().clone();
        let batches = query.collect().await.map_err(|error| blame(&error))?;
        concat_batches(batches.first().map_or(&planned, RecordBatch::schema_ref), &batches)
            .or_fault("cannot join the rows")
    }

    /// Plans a read-only query in [`Self::context`], by the rules of the job's own SQL: quoted names match in any
    /// letter case, and `$name` is a variable.
    pub async fn query(&self, text: &str) -> Result<DataFrame> {
        sql::Query::parse(text, &self.job)?.plan(&self.context).await
    }
}

/// The files of a table, which all processes must agree on, and its log if it has one.
async fn list_together(path: &str, meter: &Arc<AtomicU64>, peers: &Peers) -> Result<(Vec<File>, Option<delta::Log>)> {
    let (mut files, mut log) = (files::list(path, meter).await?, None);
    let root = files::delta_root(path, &files).await?;
    if peers.gather(root.clone())?.iter().any(|other| *other != root) {
        return Err(different_data());
    }
    if let Some(root) = root {
        let log = log.insert(delta::Log::read_together(&root, peers).await?);
        // A commit since the first listing may have added files.
        files = files::list(path, meter).await?;
        log.select(path, &mut files)?;
    }
    let seen = peers.gather(Vec::from_iter(files.iter().map(|file| (file.name.clone(), file.size))))?;
    if seen.iter().all(|files| *files == seen[0]) { Ok((files, log)) } else { Err(different_data()) }
}

fn renamed(stream: SendableRecordBatchStream, schema: SchemaRef) -> SendableRecordBatchStream {
    let names = schema.clone();
    let batches = stream.map(move |batch| {
        let (_, arrays, rows) = batch?.into_parts();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(names.clone(), arrays, &options)?)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}
