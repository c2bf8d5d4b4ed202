//! A job's model and tables, checked and loaded once for all its fits.

mod complete;
mod gaps;
mod lineage;
mod needs;
mod pairings;

use std::sync::Arc;
use std::time::Duration;

use adsl_core::check;
use adsl_core::model::{Model, Source};
use adsl_core::star::{Catalog, TableId};

pub use self::lineage::{Lineage, columns_read};
use self::needs::{Layout, loaded_sources};
use crate::error::{Error, Result};
use crate::job::{Job, SAMPLE_WEIGHT};
use crate::kept::Kept;
use crate::load::{Division, Loaded, Loader, PartitionEntry, own_pieces};
use crate::memory::{MemoryBudget, Pinned};
use crate::peers::Peers;
use crate::source::{Sources, different_data};
use crate::star_scan::Lists;
use crate::tables::{self, Tables};

/// One process's view of the data: the dimensions, its own partitions of the facts, and the sizes of the others.
pub struct Dataset {
    pub job: Job,
    pub model_text: String,
    pub lineage: Lineage,
    /// About keys that are valid but suspect, and about calendars.
    pub warnings: Vec<String>,
    pub peers: Arc<Peers>,
    pub budget: MemoryBudget,
    /// The dimensions. Of the facts it has only the sizes.
    pub whole: Tables,
    pub division: Division,
    /// Of files, by this process.
    pub bytes_read: u64,
    /// With what the rows have shown.
    catalog: Catalog,
    /// What the tables were loaded for, with the catalog as it was before that.
    provided: (Layout, Vec<Source>, Catalog),
    pub(crate) lists: Lists,
    pub(crate) partitions: Vec<PartitionEntry>,
    _memory: Vec<Pinned>,
}

impl Dataset {
    /// It also loads the columns of those `rivals` that read the same tables, so that it can [`adopt`](Self::adopt) them.
    pub fn load(
        job: Job,
        model_text: String,
        rivals: &[String],
        peers: Arc<Peers>,
        budget: &MemoryBudget,
    ) -> Result<Self> {
        // Only reading is asynchronous, so its runtime lasts no longer than it does.
        let threads = budget.threads();
        let runtime = crate::threads::runtime(threads)?;
        let load = || {
            let opening = Sources::open_together(&job, threads, budget, &peers);
            let sources =
                runtime.block_on(peers.abandoned().run_until_cancelled(opening)).ok_or_else(Error::cancelled)??;
            let catalog = tables::catalog(&job, &sources);
            let mut model = compile(&job, &model_text, &catalog, None)?;
            let layout = Layout::of(&job, &model);
            let rivals = rivals.iter().filter_map(|text| compile(&job, text, &catalog, None).ok());
            for rival in rivals.filter(|rival| Layout::of(&job, rival) == layout) {
                model.sources.extend(loaded_sources(&rival).cloned());
            }
            let loaded = Loader::new(&job, &sources, &model, budget, &peers, runtime.handle()).load();
            // A file that changed is the cause of whatever else went wrong.
            if !matches!(loaded, Err(Error::Cancelled(_))) {
                runtime.block_on(sources.check_unchanged())?;
            }
            let mut loaded = loaded?;
            loaded.warnings.extend(sources.warnings.iter().cloned().chain(unweighted_samples(&job, &model)));
            let provided = (layout, loaded_sources(&model).cloned().collect(), catalog);
            Ok((loaded, Lineage::new(&model, &sources), sources.bytes_read(), provided, model))
        };
        let loaded = load();
        // Only a read that was given up can take longer.
        runtime.shutdown_timeout(Duration::from_secs(1));
        let (Loaded { whole, lists, division, partitions, warnings, _memory }, lineage, bytes_read, provided, model) =
            loaded?;
        let (catalog, budget) = (whole.refined_catalog(), budget.clone());
        let mut dataset = Self {
            job,
            model_text,
            lineage,
            warnings,
            peers,
            budget,
            whole,
            division,
            bytes_read,
            catalog,
            provided,
            lists,
            partitions,
            _memory,
        };
        dataset.warnings.extend(dataset.gap_warnings(&model)?);
        dataset.cross_complete_tables(&model)?;
        Ok(dataset)
    }

    /// Becomes the dataset of another job and model, if they would load nothing else.
    pub fn adopt(&mut self, job: &Job, model_text: &str) -> bool {
        let (layout, sources, catalog) = &self.provided;
        let serves =
            |model: Model| Layout::of(job, &model) == *layout && loaded_sources(&model).all(|it| sources.contains(it));
        let serves = compile(job, model_text, catalog, None).is_ok_and(serves);
        if serves {
            (self.job, self.model_text) = (job.clone(), model_text.to_owned());
        }
        serves
    }

    /// A hash of all the data that the model reads, on which all processes agree.
    pub fn digest(&self) -> Result<[u8; 32]> {
        let Self { whole, division, peers, .. } = self;
        let is_fact = |table| division.facts.contains(&table);
        let mut digests =
            peers.gather(*whole.digest(|table| !is_fact(table) && !division.separable.contains(&table))?.as_bytes())?;
        digests.dedup();
        if digests.len() > 1 {
            return Err(different_data());
        }
        for &table in &division.separable {
            let digest = |(number, rows)| Ok((number, *whole.digest_rows(table, rows)?.as_bytes()));
            let own = peers.map(own_pieces(whole.rows(table), peers), self.budget.threads(), digest)?;
            digests.extend(peers.gather_in_order(own)?);
        }
        let digest =
            |number| self.with_partition(number, |tables, _| Ok((number, *tables.digest(is_fact)?.as_bytes())));
        digests.extend(peers.gather_in_order(self.map_partitions(digest)?)?);
        Ok(blake3::hash(digests.as_flattened()).into())
    }

    /// What `work` makes of each set of tables that has rows of `table`, in order, in all processes.
    pub fn gather_tables<T: Send + serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        table: TableId,
        work: impl Fn(&Tables) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if !self.division.divides(&[table]) {
            return Ok(vec![work(&self.whole)?]);
        }
        let own = self.map_partitions(|number| self.with_partition(number, |tables, _| Ok((number, work(tables)?))))?;
        self.peers.gather_in_order(own)
    }

    /// How many rows of the dimensions and of its own partitions this process has.
    pub fn rows_held(&self) -> usize {
        let dimensions = self.whole.loaded().filter(|table| !self.division.facts.contains(table));
        let own = self.partitions.iter().filter(|partition| partition.kept.is_some());
        dimensions.map(|table| self.whole.tables[&table].rows_held()).chain(own.map(|partition| partition.rows)).sum()
    }

    /// Counts memory that cannot be spilled, and moves partitions to disk to make way for it.
    pub fn pin(&self, what: &str, bytes: usize, advice: &str) -> Result<Pinned> {
        self.make_room(bytes)?;
        self.budget.pin(what, bytes, advice)
    }

    /// Moves partitions to disk until the budget has room for `bytes`, or none is left.
    pub(crate) fn make_room(&self, bytes: usize) -> Result<()> {
        let kept = self.partitions.iter().flat_map(|partition| &partition.kept);
        kept.take_while(|_| self.budget.room() < bytes).try_for_each(|kept| kept.spill())
    }

    fn map_partitions<T: Send>(&self, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        let own = (0..self.partitions.len()).filter(|&number| self.partitions[number].kept.is_some());
        self.peers.map(own.collect(), self.budget.threads(), work)
    }

    /// The partition must be this process's.
    pub(crate) fn with_partition<T>(
        &self,
        number: usize,
        work: impl FnOnce(&Tables, &Lists) -> Result<T>,
    ) -> Result<T> {
        let PartitionEntry { extents, kept, .. } = &self.partitions[number];
        // The threads take them in order.
        let later = self.partitions[number..].iter().filter_map(|partition| partition.kept.as_ref());
        later.skip(self.budget.threads()).take(1).for_each(Kept::read_ahead);
        let partition =
            kept.as_ref().ok_or_else(|| Error::Fault(format!("this worker has no partition {number}")))?.get()?;
        let mut tables = Tables { extents: extents.clone(), ..self.whole.clone() };
        tables.tables.extend(partition.tables.clone());
        work(&tables, &partition.lists)
    }

    /// The model, with the targets from `origin` on hidden.
    pub(crate) fn compile(&self, origin: Option<f64>) -> Result<Model> {
        compile(&self.job, &self.model_text, &self.catalog, origin)
    }

    fn compile_against(&self, catalog: &Catalog) -> Result<Model> {
        compile(&self.job, &self.model_text, catalog, None)
    }
}

/// A warning for each sampled cross that a model reads, and whose weights its loss does not.
fn unweighted_samples(job: &Job, model: &Model) -> Vec<String> {
    let warning = |&table: &TableId| {
        let (name, weight) = (&model.star.catalog()[table].name, model.qualified(Some(table), SAMPLE_WEIGHT));
        (job.tables[name].sample.is_some() && !model.columns_read(model.loss).contains(&weight)).then(|| format!(
            "table {name} is a sample, so a sum over it stands for all pairs only if its terms are multiplied by `{weight}`, which the loss does not read"
        ))
    };
    model.star.read.iter().filter_map(warning).collect()
}

fn compile(job: &Job, text: &str, catalog: &Catalog, origin: Option<f64>) -> Result<Model> {
    check::compile(&job.model.display().to_string(), text, catalog, &job.model_settings(origin)).map_err(Error::Invalid)
}
