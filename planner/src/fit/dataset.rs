//! A job's model and tables, checked and loaded once for all its fits.

use adsl_core::model::{self, Holdout, Model};
use adsl_core::star::Catalog;

use super::lineage::Lineage;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::scan::Lists;
use crate::source::Sources;
use crate::tables::{self, Tables};

pub struct Dataset {
    pub job: Job,
    pub(super) model_text: String,
    pub(super) lineage: Lineage,
    /// With what the rows have shown.
    catalog: Catalog,
    pub(super) tables: Tables,
    pub(super) lists: Lists,
}

impl Dataset {
    /// The job's SQL may use `memory` bytes, and the loaded tables half of that.
    pub async fn load(job: Job, model_text: String, threads: usize, memory: Option<usize>) -> Result<Self> {
        let sources = Sources::open(&job, threads, memory).await?;
        let catalog = tables::catalog(&job, &sources);
        let model = compile(&job, &model_text, &catalog, None)?;
        let tables = Tables::load(&job, &sources, &model, memory.map_or(usize::MAX, |bytes| bytes / 2)).await?;
        let lists = Lists::new(&model.star, &tables);
        let lineage = Lineage::new(&model, &sources);
        Ok(Self { job, model_text, lineage, catalog: tables.refined_catalog(), tables, lists })
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.tables.bytes_in_memory()
    }

    /// A hash of all the data that the model reads.
    pub fn digest(&self) -> Result<[u8; 32]> {
        self.tables.digest().map(Into::into)
    }

    pub(super) fn compile(&self, origin: Option<f64>) -> Result<Model> {
        compile(&self.job, &self.model_text, &self.catalog, origin)
    }
}

fn compile(job: &Job, text: &str, catalog: &Catalog, origin: Option<f64>) -> Result<Model> {
    let holdout = job.evaluate.as_ref().and_then(|evaluate| {
        let clock = evaluate.holdout.as_deref().or(evaluate.time.as_deref())?;
        Some(Holdout { clock, is_condition: evaluate.holdout.is_some(), origin })
    });
    model::compile(&job.model.display().to_string(), text, catalog, holdout).map_err(Error::Invalid)
}
