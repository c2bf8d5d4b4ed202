//! A run in memory: made there without a store, or read from one.

use std::sync::Arc;
use std::time::Instant;

use adsl_engine::dispatch::Dispatcher;
use adsl_engine::fit::{Fitted, Start, Trainer, timed};
use adsl_engine::{Parameters, Progress};
use adsl_planner::error::{Context, Result};
use arrow::array::RecordBatch;

use crate::baseline::Baseline;
use crate::description::Ended;
use crate::report;
use crate::store::{KeptRun, Kind, Store, decode_table, next_run};

pub struct Contents {
    /// As JSON.
    pub manifest: String,
    /// As HTML, unless it was not read.
    pub report: Option<String>,
    pub tables: Vec<Table>,
}

pub struct Table {
    pub kind: Kind,
    pub name: String,
    /// Empty if the table was not read.
    pub batches: Vec<RecordBatch>,
}

impl Contents {
    /// What a run would store if it were a store's first, or began at `previous`.
    pub async fn fit(
        dispatcher: &Arc<Dispatcher>,
        on_progress: &(dyn Fn(&Progress) + Sync),
        previous: Option<&Parameters>,
        started: Instant,
    ) -> Result<Self> {
        let mut trainer = Trainer::new(dispatcher, on_progress, None);
        trainer.keeps_rows = true;
        let fitted = trainer.fit(previous.map_or(Start::Cold { previous: None }, Start::Warm)).await?;
        let tables = timed(&mut trainer.seconds.predict, tables_of(&fitted)).await?;
        let (ended, run) =
            (Ended { dispatcher, fitted: &fitted, started }, next_run(chrono::Utc::now().naive_utc(), &[]));
        let (manifest, report) = ended.describe(&run, &mut trainer, Baseline::default()).await?;
        Ok(Self {
            manifest: serde_json::to_string(&manifest).or_fault("cannot write the manifest")?,
            report: Some(report),
            tables,
        })
    }

    /// With the rows of only the `wanted` tables, and without the report.
    pub async fn read(run: &KeptRun, wanted: impl Fn(Kind, &str) -> bool) -> Result<Self> {
        let (manifest, mut tables) = (run.manifest.clone()?.to_string(), Vec::new());
        for file in run.tables.clone()? {
            let batches = if wanted(file.kind, &file.name) { vec![file.read().await?] } else { Vec::new() };
            tables.push(Table { kind: file.kind, name: file.name, batches });
        }
        Ok(Self { manifest, report: None, tables })
    }
}

pub async fn read_report(store: &Store, run: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&store.read_file(run, report::FILE).await?).into_owned())
}

async fn tables_of(fitted: &Fitted) -> Result<Vec<Table>> {
    let (parameters, fit) = (fitted.parameters()?, &fitted.fit);
    let whole = |kind| {
        move |(name, rows): (&str, &RecordBatch)| Table { kind, name: name.to_owned(), batches: vec![rows.clone()] }
    };
    let mut tables = Vec::from_iter(parameters.tables().map(whole(Kind::Parameters)));
    tables.extend(parameters.state_tables().map(whole(Kind::State)));
    for table in &fit.summary.output_tables {
        let mut batches = Vec::new();
        for pieces in fit.piece_ranges(table) {
            batches.extend(fit.outputs(table, pieces).await?);
        }
        tables.push(Table { kind: Kind::Outputs, name: table.name.clone(), batches });
    }
    if let Some(table) = &fit.summary.backtest_table {
        let batches =
            fitted.backtest.rows().map(|file| decode_table(file?).or_fault("cannot read the backtest's rows"));
        tables.push(Table { kind: Kind::Backtest, name: table.name.clone(), batches: batches.collect::<Result<_>>()? });
    }
    Ok(tables)
}
