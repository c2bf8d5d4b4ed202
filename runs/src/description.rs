//! What is said of a run whose fits have ended: its manifest, with the gates' verdict, and its report.

use std::time::Instant;

use adsl_engine::dispatch::Dispatcher;
use adsl_engine::fit::{Checkpoints, Fitted, Seconds, Trainer, timed};
use adsl_engine::protocol::Usage;
use adsl_planner::error::Result;

use crate::baseline::Baseline;
use crate::gates::Candidate;
use crate::manifest::{Inference, Manifest, TableKeys, model_hash, model_vars};
use crate::report::Report;
use crate::store::FORMAT;

pub(crate) struct Ended<'a> {
    pub dispatcher: &'a Dispatcher,
    pub fitted: &'a Fitted,
    pub started: Instant,
}

impl Ended<'_> {
    pub async fn describe(
        &self,
        run: &str,
        trainer: &mut Trainer<'_>,
        baseline: Baseline,
    ) -> Result<(Manifest, String)> {
        let Self { dispatcher, fitted, .. } = self;
        let data =
            timed(&mut trainer.seconds.predict, fitted.fit.report_data(fitted.backtest.notable_series())).await?;
        let manifest = self.manifest(run, trainer, baseline, dispatcher.usage().await?)?;
        let report = Report { manifest: &manifest, model_text: dispatcher.model_text(), fitted, data: &data }.render();
        Ok((manifest, report))
    }

    fn manifest(&self, run: &str, trainer: &Trainer, baseline: Baseline, workers: Vec<Usage>) -> Result<Manifest> {
        let fitted = self.fitted;
        let (job, Fitted { data_summary, fit, .. }, metrics) =
            (self.dispatcher.job(), fitted, fitted.backtest.metrics());
        let candidate = Candidate::new(data_summary, metrics.as_ref().map(|metrics| &metrics.all));
        Ok(Manifest {
            format: FORMAT,
            run: run.to_owned(),
            name: job.name.clone(),
            version: env!("CARGO_PKG_VERSION"),
            fingerprint: fit.fingerprint()?,
            model: model_hash(self.dispatcher.model_text()),
            vars: model_vars(job, self.dispatcher.model_text()),
            refused: candidate.objections(&job.publish, &baseline.manifest),
            warnings: [baseline.warnings, data_summary.warnings.clone(), fitted.backtest.warnings(), fit.warnings()]
                .concat(),
            infer: job.infer.clone().map(|asked| Inference::new(asked, fit)),
            feed: candidate.record,
            history: data_summary.history.clone(),
            observations: fit.summary.observations,
            objective: fit.descent.objective(),
            converged: fit.descent.converged(),
            passes: fit.descent.passes(),
            loss: fit.descent.losses.clone(),
            objectives: fit.descent.objectives.clone(),
            metrics,
            backtest: fit.summary.backtest_table.clone(),
            previous: baseline.run,
            tables: TableKeys::of_stored(job, &fit.summary),
            keys: fitted.key_changes.clone(),
            warm_start: fitted.warm_start.clone(),
            resumed_from_round: trainer.checkpoints.as_ref().and_then(Checkpoints::resumed_from_round),
            settings: fit.summary.plan,
            shards: fit.shards.clone(),
            workers,
            seconds: Seconds { total: self.started.elapsed().as_secs_f64(), ..trainer.seconds },
        })
    }
}
