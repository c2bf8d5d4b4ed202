//! One run: has the engine fit the job, keeps the result, and publishes it if the gates allow.

use std::sync::Arc;
use std::time::Instant;

use adsl_engine::Progress;
use adsl_engine::dispatch::Dispatcher;
use adsl_engine::fit::{Checkpoints, Fitted, Fitting, Start, Trainer, timed};
use adsl_planner::error::{Error, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::info;

use crate::baseline::Baseline;
use crate::description::Ended;
use crate::manifest::Manifest;
use crate::report;
use crate::store::{Draft, Kind, LockedStore, TableWriter, UnlessDamaged};

pub struct Run<'a> {
    pub dispatcher: &'a Arc<Dispatcher>,
    pub store: &'a LockedStore,
    pub on_progress: &'a (dyn Fn(&Progress) + Sync),
    /// Whether to ignore an unfinished run.
    pub fresh: bool,
    pub started: Instant,
}

impl Run<'_> {
    /// A run that the gates refuse is kept too: see [`Manifest::verdict`]. One that is cut short leaves a checkpoint.
    pub async fn execute(&self) -> Result<Manifest> {
        let checkpoints = Checkpoints::new(self.store, self.dispatcher, self.fresh)?;
        let mut trainer = Trainer::new(self.dispatcher, self.on_progress, Some(checkpoints));
        trainer.keeps_rows = true;
        let outcome = self.fit_and_publish(&mut trainer).await;
        if let Some(checkpoints) = trainer.checkpoints {
            checkpoints.conclude(&outcome).await;
        }
        outcome
    }

    async fn fit_and_publish(&self, trainer: &mut Trainer<'_>) -> Result<Manifest> {
        let (job, store) = (self.dispatcher.job(), self.store);
        let starts_warm = job.retrain.warm_start && job.refits();
        let mut baseline = timed(&mut trainer.seconds.load, Baseline::find(store, starts_warm)).await?;
        let fitted = match &baseline.parameters.take() {
            Some(previous) if starts_warm => trainer.fit(Start::Warm(previous)).await?,
            previous => trainer.fit(Start::Cold { previous: previous.as_ref() }).await?,
        };

        let (draft, seconds) = (store.draft().await?, &mut trainer.seconds);
        // Tables become durable while the next work goes on.
        let mut finishing = Finishing::new();
        write_parameters(&draft, &fitted, &mut finishing).await?;
        timed(&mut seconds.predict, write_outputs(&draft, &fitted.fit, &mut finishing)).await?;
        timed(&mut seconds.predict, write_backtest(&draft, &fitted, &mut finishing)).await?;
        let ended = Ended { dispatcher: self.dispatcher, fitted: &fitted, started: self.started };
        let (manifest, report) = ended.describe(draft.id(), trainer, baseline).await?;
        finishing.join_all().await.into_iter().collect::<Result<()>>()?;
        draft.file(report::FILE, report).await?;

        let run = draft.commit(&manifest).await?;
        info!("the report is {}", store.show_file(&run, report::FILE));
        if manifest.refused.is_empty() {
            store.promote(&run).await?;
            info!("published run {run} to {} in {:.2} s", store.location(), self.started.elapsed().as_secs_f64());
        }
        // While `latest.json` is damaged, nobody knows which run must stay.
        if let Some(keep) = job.publish.keep
            && store.latest().await.unless_damaged()?.is_ok()
        {
            store.prune(keep).await?;
        }
        Ok(manifest)
    }
}

type Finishing = JoinSet<Result<()>>;

async fn write_parameters(draft: &Draft<'_>, fitted: &Fitted, finishing: &mut Finishing) -> Result<()> {
    let parameters = fitted.parameters()?;
    for ((name, values), (_, state)) in parameters.tables().zip(parameters.state_tables()) {
        let (mut of_values, mut of_state) =
            (draft.table(Kind::Parameters, name).await?, draft.table(Kind::State, name).await?);
        let keys = fitted.fit.key_files(name);
        TableWriter::write_both(keys, [(&mut of_values, values), (&mut of_state, state)]).await?;
        finishing.spawn(of_values.finish());
        finishing.spawn(of_state.finish());
    }
    Ok(())
}

/// The executors compute the next pieces while the last are written, and one run more if the disk falls behind.
async fn write_outputs(draft: &Draft<'_>, fit: &Fitting, finishing: &mut Finishing) -> Result<()> {
    for table in &fit.summary.output_tables {
        let (mut writer, (sender, mut computed)) = (draft.table(Kind::Outputs, &table.name).await?, mpsc::channel(1));
        let compute = async move {
            for pieces in fit.piece_ranges(table) {
                sender.send(fit.output_files(table, pieces).await?).await.expect("the receiver outlives the sender");
            }
            Ok(())
        };
        let write = async {
            while let Some(files) = computed.recv().await {
                for file in files {
                    writer.append(file).await?;
                }
            }
            Ok::<_, Error>(())
        };
        futures::try_join!(compute, write)?;
        finishing.spawn(writer.finish());
    }
    Ok(())
}

async fn write_backtest(draft: &Draft<'_>, fitted: &Fitted, finishing: &mut Finishing) -> Result<()> {
    let Some(table) = &fitted.fit.summary.backtest_table else { return Ok(()) };
    let mut writer = draft.table(Kind::Backtest, &table.name).await?;
    for file in fitted.backtest.rows() {
        writer.append(file?.into()).await?;
    }
    finishing.spawn(writer.finish());
    Ok(())
}
