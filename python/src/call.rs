//! What passes between a call and the thread that waits for it: logs and progress one way, cancellation the other.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex, PoisonError};

use adsl_engine::{CancellationToken, Phase, Progress, Result};
use adsl_planner::text::inert;
use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::error::raising;

#[pyclass(frozen, module = "adsl._native")]
pub struct Call {
    pub cancellation: CancellationToken,
    news: Shared,
    level: Level,
}

#[derive(Default, IntoPyObject)]
struct News {
    /// Each with the name of its level.
    logs: Vec<(&'static str, String)>,
    /// The latest: whether it is of the finish, the steps done, the most there will be, and a line for people.
    progress: Option<(bool, u64, u64, String)>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<News>>);

#[pymethods]
impl Call {
    #[new]
    fn new(debug: bool) -> Self {
        let level = if debug { Level::DEBUG } else { Level::INFO };
        Self { cancellation: CancellationToken::new(), news: Shared::default(), level }
    }

    fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// What has happened since it was last asked.
    fn news(&self) -> News {
        self.news.with(std::mem::take)
    }
}

impl Call {
    /// Does `work` without the GIL, and collects its logs.
    pub fn run<T: Send>(&self, py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
        let ours = Targets::new().with_target("adsl", self.level);
        let logs = tracing_subscriber::registry().with(ours).with(self.news.clone());
        py.detach(|| tracing::subscriber::with_default(logs, || raising(work)))
    }

    pub fn on_progress(&self) -> Arc<dyn Fn(&Progress) + Send + Sync> {
        let news = self.news.clone();
        Arc::new(move |progress| {
            let latest = (progress.phase == Phase::Finish, progress.done, progress.total, progress.to_string());
            news.with(|news| news.progress = Some(latest));
        })
    }
}

impl Shared {
    fn with<T>(&self, access: impl FnOnce(&mut News) -> T) -> T {
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<S: Subscriber> Layer<S> for Shared {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            _ = if field.name() == "message" { write!(line, "{value:?}") } else { write!(line, " {field}={value:?}") };
        });
        self.with(|news| news.logs.push((event.metadata().level().as_str(), inert(&line).into_owned())));
    }
}
