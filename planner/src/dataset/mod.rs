//! A job's model and tables, checked and loaded once for all its fits.

mod lineage;

use adsl_core::check::{self, Holdout};
use adsl_core::model::Model;
use adsl_core::star::Catalog;
use futures::future::LocalBoxFuture;

pub use self::lineage::{Lineage, columns_read};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::memory::MemoryBudget;
use crate::source::Sources;
use crate::star_scan::Lists;
use crate::tables::{self, Tables};

pub struct Dataset {
    pub job: Job,
    pub model_text: String,
    pub lineage: Lineage,
    /// With what the rows have shown.
    catalog: Catalog,
    pub tables: Tables,
    pub(crate) lists: Lists,
}

impl Dataset {
    /// Boxed, since an `async fn` is compiled in its caller's crate, and this one would bring much of DataFusion along.
    #[inline(never)]
    pub fn load(
        job: Job,
        model_text: String,
        threads: usize,
        budget: &MemoryBudget,
    ) -> LocalBoxFuture<'_, Result<Self>> {
        Box::pin(Self::read(job, model_text, threads, budget))
    }

    async fn read(job: Job, model_text: String, threads: usize, budget: &MemoryBudget) -> Result<Self> {
        let sources = Sources::open(&job, threads, budget).await?;
        let catalog = tables::catalog(&job, &sources);
        let model = compile(&job, &model_text, &catalog, None)?;
        let tables = Tables::load(&job, &sources, &model, budget).await?;
        let lists = Lists::new(&model.star, &tables);
        let lineage = Lineage::new(&model, &sources);
        Ok(Self { job, model_text, lineage, catalog: tables.refined_catalog(), tables, lists })
    }

    /// A hash of all the data that the model reads.
    pub fn digest(&self) -> Result<[u8; 32]> {
        self.tables.digest().map(Into::into)
    }

    /// The model, with the targets from `origin` on hidden.
    pub(crate) fn compile(&self, origin: Option<f64>) -> Result<Model> {
        compile(&self.job, &self.model_text, &self.catalog, origin)
    }
}

fn compile(job: &Job, text: &str, catalog: &Catalog, origin: Option<f64>) -> Result<Model> {
    let holdout = job.evaluate.as_ref().and_then(|evaluate| {
        let clock = evaluate.holdout.as_deref().or(evaluate.time.as_deref())?;
        Some(Holdout { clock, is_condition: evaluate.holdout.is_some(), origin })
    });
    check::compile(&job.model.display().to_string(), text, catalog, holdout).map_err(Error::Invalid)
}
