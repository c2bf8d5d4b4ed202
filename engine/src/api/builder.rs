//! From a job's text or file, and a program's settings, to an [`Engine`].

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use adsl_planner::error::Result;
use adsl_planner::job::{Job, Overrides, fold};
use arrow::array::RecordBatch;
use tokio_util::sync::CancellationToken;

use super::engine::Engine;
use crate::dispatch::Dispatcher;
use crate::executor::Executor;
use crate::fit::Progress;
use crate::gpu::Device;

/// Settings for an [`Engine`].
#[must_use]
pub struct Builder {
    source: JobSource,
    overrides: Overrides,
    threads: Option<NonZeroUsize>,
    memory: Option<usize>,
    device: Device,
    on_progress: Arc<dyn Fn(&Progress) + Send + Sync>,
    cancellation: CancellationToken,
}

enum JobSource {
    Text { job: String, model: String },
    File(PathBuf),
}

impl Engine {
    /// Starts from the text of a job, which need name no `model`, and of a model. Paths are relative to the current
    /// folder.
    pub fn builder(job: impl Into<String>, model: impl Into<String>) -> Builder {
        Builder::new(JobSource::Text { job: job.into(), model: model.into() })
    }

    /// Starts from a job file, and the model that it names.
    pub fn builder_from_file(job: impl Into<PathBuf>) -> Builder {
        Builder::new(JobSource::File(job.into()))
    }
}

impl Builder {
    fn new(source: JobSource) -> Self {
        let (overrides, threads, memory, device, cancellation) = Default::default();
        Self { source, overrides, threads, memory, device, on_progress: Arc::new(|_| ()), cancellation }
    }

    /// Gives the rows of one of the job's tables, in place of any source that the job names for it. A further call
    /// adds more rows. All of a table's batches have one schema, and there is at least one.
    pub fn table(mut self, name: impl Into<String>, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        let (name, tables) = (name.into(), &mut self.overrides.tables);
        match tables.iter_mut().find(|(given, _)| fold(given) == fold(&name)) {
            Some((_, earlier)) => earlier.extend(batches),
            None => tables.push((name, batches.into_iter().collect())),
        }
        self
    }

    /// Overrides a key of the job, as in `train.epochs=3`.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.overrides.keys.push(setting.into());
        self
    }

    /// How many threads compute. By default, and with 0, one for each core. The results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: NonZeroUsize::new(threads), ..self }
    }

    /// How many bytes a fit may take. Facts, shards and SQL spill to the temporary folder beyond them. By default,
    /// three quarters of the machine's memory.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// What runs the epochs. The results do not depend on it.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Calls `report` as fits go on, on the thread that waits for them.
    pub fn on_progress(self, report: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Arc::new(report), ..self }
    }

    /// Once `token` is cancelled, every call under way returns [`Error::Cancelled`](crate::Error::Cancelled) at once,
    /// as does every later one, and the reading of any outputs.
    pub fn cancel_with(self, token: CancellationToken) -> Self {
        Self { cancellation: token, ..self }
    }

    /// Checks the job, and starts the threads. The tables are read, and the model is checked, by the first call.
    pub fn build(self) -> Result<Engine> {
        let (job, model) = match self.source {
            JobSource::Text { job, model } => (Job::from_text(&job, self.overrides)?, model),
            JobSource::File(path) => {
                let job = Job::load_with(&path, self.overrides)?;
                let model = job.read_model()?;
                (job, model)
            }
        };
        let executor = Executor::new(self.threads, self.memory, self.device)?;
        let dispatcher = Arc::new(Dispatcher::new(Box::new(executor.clone()), self.cancellation, job, model));
        Ok(Engine::on(executor, dispatcher, self.on_progress))
    }
}
