//! From a job's file or text to a checked [`Job`].

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;

use super::{Job, document, resolve, validate};
use crate::error::{Context, Error, Result};

/// What replaces parts of a job as it was written.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Each as in `train.epochs=3`.
    pub keys: Vec<String>,
    /// Rows in place of the sources of some tables.
    pub tables: Vec<(String, Vec<RecordBatch>)>,
}

/// A job as it is written.
#[derive(Clone, Debug)]
pub struct JobText {
    pub text: String,
    /// Absolute. The job's paths are relative to its folder.
    pub file: PathBuf,
    /// What messages call it.
    pub origin: String,
}

impl JobText {
    pub fn read(path: &Path) -> Result<Self> {
        let reading = format!("cannot read the job file {}", path.display());
        let text = std::fs::read_to_string(path).or_invalid(&reading)?;
        Ok(Self { text, file: std::path::absolute(path).or_invalid(&reading)?, origin: path.display().to_string() })
    }

    /// Its paths are relative to the current folder.
    pub fn given(text: String) -> Result<Self> {
        let file = std::path::absolute("job").or_fault("cannot find the current folder")?;
        Ok(Self { text, file, origin: "the job's text".to_owned() })
    }

    /// Has only the paths resolved, so that the model and the store can be found before the tables are at hand.
    pub fn unchecked(&self, keys: &[String]) -> Result<Job> {
        let parse = || {
            let mut job = document::parse(&self.text, keys)?;
            resolve::paths(&mut job, &self.file).map(|()| job)
        };
        parse().or_invalid(&self.origin)
    }

    pub fn check(&self, overrides: Overrides) -> Result<Job> {
        Job::parse(&self.text, &self.file, overrides).or_invalid(&self.origin)
    }
}

impl Job {
    /// What messages call a model that comes as text.
    pub const GIVEN_MODEL: &str = "model";

    /// Reads and checks a job file, with overrides of the form `train.epochs=3` applied.
    ///
    /// In the result paths are absolute, column names are [folded](super::fold), one table names another exactly as
    /// `tables` does, a cross has the key of both its sides, and `by` with `every` or `extend` has become `sql`.
    pub fn load(path: &Path, keys: &[String]) -> Result<Self> {
        Self::load_with(path, Overrides { keys: keys.to_vec(), ..Overrides::default() })
    }

    pub fn load_with(path: &Path, overrides: Overrides) -> Result<Self> {
        JobText::read(path)?.check(overrides)
    }

    /// A job whose model comes as text too, so it need name none. Its paths are relative to the current folder.
    pub fn from_text(text: &str, mut overrides: Overrides) -> Result<Self> {
        overrides.keys.push(format!("model={}", Self::GIVEN_MODEL));
        Ok(Self { model: Self::GIVEN_MODEL.into(), ..JobText::given(text.to_owned())?.check(overrides)? })
    }

    pub(super) fn parse(text: &str, file: &Path, overrides: Overrides) -> Result<Self> {
        let mut job = document::parse(text, &overrides.keys)?;
        overrides.tables.into_iter().try_for_each(|(name, batches)| job.replace_source(&name, batches))?;
        resolve::paths(&mut job, file)?;
        resolve::connections(&mut job)?;
        resolve::names(&mut job)?;
        validate::job(&job)?;
        resolve::calendars_by(&mut job);
        Ok(job)
    }

    fn replace_source(&mut self, name: &str, batches: Vec<RecordBatch>) -> Result<()> {
        let name = self.table(name)?.0.to_owned();
        self.tables.entry(name).and_modify(|table| {
            (table.path, table.sql, table.postgres, table.query) = Default::default();
            table.batches = Some(batches);
        });
        Ok(())
    }

    /// The text of the model's file.
    pub fn read_model(&self) -> Result<String> {
        const MOST_BYTES: u64 = 1 << 20;
        let path = self.model.display();
        if self.model.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
            return Err(Error::Invalid(format!("the model {path} is over 1 MiB; move its numbers into a table")));
        }
        std::fs::read_to_string(&self.model).or_invalid(format_args!("cannot read the model {path} as UTF-8 text"))
    }
}
