//! What a nightly run promises: honest backtests, warm starts, gates and a report.

mod backtest;
mod gates;
mod predict;
mod report;
mod warm;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, coordinator};

const JOB: &str = r#"
model = "model.adsl"
[tables.Sales]
path = "sales.csv"
key = ["item", "week"]
[tables.Items]
by = "Sales"
key = ["item"]
"#;

/// Its optimum is each item's mean, and its quantile is one more.
const MODEL: &str = "
observe Sales
target Sales.units
param Items.level = 1
predict Sales.mean = Items.level
output Sales.p84 = quantile.normal(Sales.mean, 1, 0.8413447460685429)
minimize (Sales.mean - Sales.units)^2
";

const ROLLING: [&str; 3] = ["evaluate.time=Sales.week", "evaluate.horizon=2", "evaluate.folds=2"];

/// A folder with a job, and its store.
struct Shop(TempDir);

impl Shop {
    fn new(sales: &[(&str, &str)]) -> Self {
        let shop = Self(tempfile::tempdir().unwrap());
        shop.write("job.toml", JOB);
        shop.write("model.adsl", MODEL);
        shop.sell(sales);
        shop
    }

    fn write(&self, file: &str, contents: &str) {
        fs::write(self.0.path().join(file), contents).unwrap();
    }

    /// Each item's units from week 1 on, where `-` is no row and `?` an unknown target.
    fn sell(&self, sales: &[(&str, &str)]) {
        let mut csv = "item,week,units\n".to_owned();
        for (item, weeks) in sales {
            for (week, units) in (1..).zip(weeks.split(' ')).filter(|(_, units)| *units != "-") {
                csv += &format!("{item},{week},{}\n", units.trim_matches('?'));
            }
        }
        self.write("sales.csv", &csv);
    }

    fn command(&self, arguments: &[&str], settings: &[&str]) -> Command {
        let mut command = coordinator();
        command.current_dir(&self.0).args(arguments).args(["--config", "job.toml"]);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    /// Publishes a run, and gives its manifest.
    #[track_caller]
    fn train(&self, settings: &[&str]) -> Value {
        serde_json::from_str(&self.command(&["--json"], settings).run().succeeds()).unwrap()
    }

    /// The rows of a query, with a space between them.
    #[track_caller]
    fn query(&self, sql: &str, settings: &[&str]) -> String {
        let csv = self.command(&["query", "--format", "csv", sql], settings).run().succeeds();
        csv.lines().skip(1).collect::<Vec<_>>().join(" ")
    }

    fn levels(&self) -> String {
        self.query("select item, round(level, 3) from parameters.items order by 1", &[])
    }

    fn latest(&self) -> Value {
        let latest: Value =
            serde_json::from_slice(&fs::read(self.0.path().join("store/latest.json")).unwrap()).unwrap();
        latest["run"].clone()
    }
}
