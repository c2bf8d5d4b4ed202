//! `init`, which writes the retail example, or a forecast of the user's own file.

use std::path::PathBuf;

use adsl_engine::CancellationToken;
use adsl_planner::error::Result;
use adsl_planner::job::Period;
use adsl_runs::init::{Request, write_example, write_forecast};

use crate::stdout::print;

#[derive(clap::Args)]
pub struct Init {
    /// The folder to write to. No file in it is replaced
    dir: PathBuf,
    #[command(flatten)]
    forecast: Option<Forecast>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "To forecast your own file")]
#[group(requires_all = ["from", "time", "target", "horizon"])]
struct Forecast {
    /// A table with a row for each series and time: a file, folder, glob or s3:// URL
    #[arg(long, value_name = "FILE", required = false)]
    from: String,
    /// The columns that tell series apart, as in --series store,item [default: the file has one series]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    series: Vec<String>,
    /// The column of dates, timestamps or numbers of periods
    #[arg(long, value_name = "COLUMN", required = false)]
    time: String,
    /// The column to forecast
    #[arg(long, value_name = "COLUMN", required = false)]
    target: String,
    /// How many periods to forecast
    #[arg(long, value_name = "N", required = false, value_parser = clap::value_parser!(u16).range(1..))]
    horizon: u16,
    /// Columns that are known ahead of time, such as prices and promotions. Future rows have them, and no target
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    known: Vec<String>,
    /// What the target is where the file has no row [default: unknown]
    #[arg(long, value_enum)]
    missing: Option<Missing>,
    /// Sum the file's rows, such as order lines, by hour, day, week, month, quarter, year or step
    #[arg(long, value_name = "PERIOD", value_parser = period)]
    every: Option<Period>,
    /// A key of the file's table in the job, as in --read date_format=%d/%m/%Y
    #[arg(long, value_name = "KEY=VALUE")]
    read: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Missing {
    Unknown,
    Zero,
}

fn period(name: &str) -> serde_json::Result<Period> {
    serde_json::from_value(name.into())
}

impl Init {
    pub async fn run(self) -> Result<()> {
        let (job, what) = match self.forecast {
            None => (write_example(&self.dir)?, "a retail example with made-up data"),
            Some(Forecast { from, series, time, target, horizon, known, missing, every, read }) => {
                let missing_is_zero = missing == Some(Missing::Zero);
                let request = Request {
                    path: from,
                    rows: None,
                    reading: read,
                    series,
                    time,
                    target,
                    known,
                    horizon,
                    missing_is_zero,
                    every,
                };
                let job = write_forecast(&self.dir, request, CancellationToken::new()).await?;
                (job, "a job and a model for you to edit")
            }
        };
        print(format!("wrote {what}; to train it, run\n  adsl-coordinator --config {}\n", job.display()))
    }
}
