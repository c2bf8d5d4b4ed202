//! A job that is ready to be fitted, tested and explained.

use std::num::NonZeroUsize;
use std::sync::Arc;

use adsl_planner::error::{Error, Result};
use adsl_planner::planning::{PlannedFit, bind_for_prediction};

use super::blocking::wait;
use super::fit::Fit;
use super::outputs::Outputs;
use crate::dispatch::{Dispatcher, Transport};
use crate::evaluate::{DataSummary, Fold, History, Metrics};
use crate::executor::{Executor, LoadedJob};
use crate::explain;
use crate::fit::{Progress, Start, Trainer};
use crate::in_process::InProcessTeam;
use crate::parameters::Parameters;
use crate::predict::Predictor;

/// A job with its model. It reads its tables on first use, and keeps them for every later call.
///
/// Calls block, while threads of the engine's own do the work. Clones share those threads and the tables, and take
/// turns on them, so fits that should run side by side need an engine each.
#[derive(Clone)]
pub struct Engine {
    executor: Executor,
    dispatcher: Arc<Dispatcher>,
    on_progress: Arc<dyn Fn(&Progress) + Send + Sync>,
}

/// What [`Engine::explain`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Explanation {
    /// The PolyStar, the staged columns and the shards.
    Plan,
    /// The Adsl programs: staging, the loss and its adjoint.
    Adsl,
    /// The gradient as formulas.
    Gradient,
    /// The gradient as one SQL query.
    GradientSql,
}

/// What [`Engine::check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// How many observations a fit would train on.
    pub observations: usize,
    /// How many values it would fit.
    pub parameter_values: usize,
    /// What looks wrong about the job, the model or the data.
    pub warnings: Vec<String>,
}

impl Engine {
    /// `dispatcher` sends its requests to `executor`.
    #[doc(hidden)]
    pub fn on(
        executor: Executor,
        dispatcher: Arc<Dispatcher>,
        on_progress: Arc<dyn Fn(&Progress) + Send + Sync>,
    ) -> Self {
        Self { executor, dispatcher, on_progress }
    }

    /// Backtests the model if the job has `[evaluate]`, and fits it from its start values.
    pub fn fit(&self) -> Result<Fit> {
        Fit::new(wait(self.trainer().fit(Start::Cold { previous: None }))?, self.executor.threads())
    }

    /// As [`Self::fit`], but the final fit starts from `previous`, matched by key. New keys take their start values.
    pub fn fit_from(&self, previous: &Parameters) -> Result<Fit> {
        Fit::new(wait(self.trainer().fit(Start::Warm(previous)))?, self.executor.threads())
    }

    /// Fits and scores the folds of the job's `[evaluate]`, and no final fit.
    pub fn backtest(&self) -> Result<Metrics> {
        let (backtest, _) = wait(self.trainer().backtest())?;
        let nothing_held_out = "a backtest needs `[evaluate]` in the job, with a `holdout` or a `time` and a `horizon`";
        backtest.metrics().ok_or_else(|| Error::Invalid(nothing_held_out.to_owned()))
    }

    /// The model's outputs on this engine's tables, with parameters that were fitted on any. No target need be known.
    pub fn predict(&self, parameters: &Parameters) -> Result<Outputs> {
        let (engine, parameters) = (self.clone(), parameters.clone());
        let predictor = Arc::new(self.compute(move |job| Predictor::new(job.dataset.clone(), &parameters))?);
        Ok(Outputs {
            warnings: predictor.warnings.clone(),
            tables: predictor.tables.clone(),
            threads: self.executor.threads(),
            compute: Arc::new(move |table, pieces| {
                let (predictor, table) = (predictor.clone(), table.clone());
                engine.compute(move |_| predictor.outputs(&table, pieces))
            }),
        })
    }

    #[doc(hidden)]
    pub fn history(&self, through: Option<f64>) -> Result<Option<History>> {
        self.compute(move |job| History::new(&bind_for_prediction(job.dataset.clone())?.0, through))
    }

    /// Validates the job, the model, the schemas and the keys, without training.
    pub fn check(&self) -> Result<Checked> {
        let warnings = self.data_summary()?.warnings.clone();
        self.with_final_fit(|fit| {
            let parameter_values = fit.start.iter().map(|values| values.len()).sum();
            Ok(Checked { observations: fit.observations, parameter_values, warnings })
        })
    }

    /// Compares the gradient with finite differences, and gives a table for people. One that differs is an error.
    pub fn check_gradient(&self) -> Result<String> {
        self.with_final_fit(explain::check_gradient)
    }

    /// Describes the final fit, for people, without training it.
    pub fn explain(&self, what: Explanation) -> Result<String> {
        let origin = self.final_origin()?;
        self.compute(move |job| match what {
            Explanation::Plan => Ok(explain::plan(&*job.fit(origin)?, &job.shards(origin)?.summary()?)),
            Explanation::Adsl => Ok(explain::adsl(&*job.fit(origin)?)),
            Explanation::Gradient => explain::formulas(&*job.fit(origin)?),
            Explanation::GradientSql => explain::gradient_sql(&*job.fit(origin)?),
        })
    }

    /// Describes, for people, what each of so many workers would read, hold and exchange. To find out, it has as many
    /// threads load the tables and take one round together.
    pub fn explain_workers(&self, workers: NonZeroUsize) -> Result<String> {
        let origin = self.final_origin()?;
        let (job, model) = (self.dispatcher.job().clone(), self.dispatcher.model_text().to_owned());
        let transport: Box<dyn Transport> = match workers.get() {
            1 => return wait(explain::workers(&self.dispatcher, origin)),
            workers => Box::new(InProcessTeam::new(workers, self.executor.memory())?),
        };
        wait(explain::workers(&Dispatcher::new(transport, self.dispatcher.cancellation.clone(), job, model), origin))
    }

    fn trainer(&self) -> Trainer<'_> {
        Trainer::new(&self.dispatcher, &*self.on_progress, None)
    }

    fn data_summary(&self) -> Result<&DataSummary> {
        let job = self.dispatcher.job();
        wait(self.dispatcher.data_summary(Fold::holdout_origin(job).filter(|_| !job.refits())))
    }

    fn with_final_fit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&PlannedFit) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let origin = self.final_origin()?;
        self.compute(move |job| work(&*job.fit(origin)?))
    }

    fn final_origin(&self) -> Result<Option<f64>> {
        Ok(self.data_summary()?.folds.last().filter(|_| !self.dispatcher.job().refits()).map(Fold::origin))
    }

    fn compute<T: Send + 'static>(&self, work: impl FnOnce(&mut LoadedJob) -> Result<T> + Send + 'static) -> Result<T> {
        let (assignment, alone) = (self.dispatcher.assignment.clone(), self.executor.alone());
        let computed = self.executor.compute(move |cache, abandoned| {
            alone.work_until(abandoned.clone());
            work(cache.job(&assignment, alone)?)
        });
        wait(self.dispatcher.until_cancelled(computed))
    }
}
