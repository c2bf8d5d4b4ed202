//! Writes a job and its model: the retail example, or a forecast that suits a user's file.

mod design;
mod effect;
mod file;
mod render;
mod request;
mod schedule;

use std::fs;
use std::path::{Path, PathBuf};

use adsl_engine::{CancellationToken, Engine};
use adsl_planner::error::{Context, Error, Result};
use tracing::info;

use self::design::Design;
pub use self::file::RAW;
use self::render::render;
pub use self::request::Request;

const JOB: &str = "job.toml";
const MODEL: &str = "model.adsl";

/// `example` is a link to `configs/retail`, so that the files are part of this package.
macro_rules! example {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../example/", $name)))),*] };
}

/// With made-up data. Returns the job file's path.
pub fn write_example(folder: &Path) -> Result<PathBuf> {
    write(folder, &example!["job.toml", "model.adsl", "data/items.csv", "data/orders.csv", "data/promotions.csv"])
}

/// The texts of a job and a model that suit some sales.
pub struct Forecast {
    pub job: String,
    pub model: String,
}

impl Forecast {
    /// Fails unless the job passes `check`. What was found in the data is logged.
    pub async fn new(request: Request, cancellation: CancellationToken) -> Result<Self> {
        let design = cancellation.run_until_cancelled(Design::new(request)).await.ok_or_else(Error::cancelled)??;
        let design = tokio::task::spawn_blocking(move || {
            let design = best_in_backtest(design, &cancellation)?;
            engine(&design, &cancellation)?.check().map(|_| design)
        });
        let design = design.await.or_fault("cannot check the job")??;
        info!("the model is for {}", Vec::from_iter(render(render::SUMMARY, &design)?.lines()).join(", "));
        Ok(Self { job: render(render::JOB, &design)?, model: render(render::MODEL, &design)? })
    }
}

/// Returns the job file's path.
pub async fn write_forecast(folder: &Path, request: Request, cancellation: CancellationToken) -> Result<PathBuf> {
    refuse_to_replace(folder, [JOB, MODEL])?;
    let Forecast { job, model } = Forecast::new(request, cancellation).await?;
    write(folder, &[(JOB, &job), (MODEL, &model)])
}

fn best_in_backtest(design: Design, cancellation: &CancellationToken) -> Result<Design> {
    let Some(rival) = design.rival() else { return Ok(design) };
    info!("backtesting the early history with a season of the year, and without");
    // Where sales are sparse, WAPE would reward a season for lowering most forecasts.
    let error_of =
        |design: &Design| engine(&design.on_trial(), cancellation)?.backtest().map(|metrics| metrics.all.rmse);
    Ok(if error_of(&rival)? < error_of(&design)? { rival } else { design })
}

fn engine(design: &Design, cancellation: &CancellationToken) -> Result<Engine> {
    let builder = Engine::builder(&render(render::JOB, design)?, &render(render::MODEL, design)?);
    let builder = design.layout.rows.iter().fold(builder, |builder, rows| builder.table(RAW, rows.clone()));
    builder.cancel_with(cancellation.clone()).build()
}

fn write(folder: &Path, files: &[(&str, &str)]) -> Result<PathBuf> {
    refuse_to_replace(folder, files.iter().map(|(name, _)| *name))?;
    for (name, contents) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .or_invalid(format_args!("cannot create {}", folder.display()))?;
        fs::write(&path, contents).or_fault(format_args!("cannot write {}", path.display()))?;
    }
    Ok(folder.join(JOB))
}

fn refuse_to_replace<'a>(folder: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let taken = names.into_iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok());
    taken.map_or(Ok(()), |path| Err(Error::Invalid(format!("{} exists already; name another folder", path.display()))))
}
