//! The user's file: its columns, and queries on its rows.

use std::collections::BTreeSet;

use adsl_core::suggest::advice;
use adsl_planner::error::{Context, Error, Result};
use adsl_planner::job::{Job, Overrides, Period, fold};
use adsl_planner::location::is_s3;
use adsl_planner::memory::MemoryBudget;
use adsl_planner::source::Sources;
use adsl_planner::time::Times;
use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Schema};
use serde::Serialize;

use super::render::{ROWS, render};
use super::request::Request;

/// The job's name for the file.
pub const RAW: &str = "Raw";

/// The columns that the job and the model add to the user's tables.
const TAKEN: &str = "run mean p10 p50 p90 effects lift unpaused paused miss seen listed sold sd shape dispersion age is_past \
    hour_of_day day_of_week week_of_year month_of_year quarter_of_year wave cycles height";

/// The start of the job: the file as table `Raw`, and as `Rows` with one row for each series and time.
#[derive(Clone, Serialize)]
pub(super) struct Layout {
    /// The keys of `Raw`, as TOML.
    pub source: String,
    /// Its rows, if they are not in a file.
    #[serde(skip)]
    pub rows: Option<Vec<RecordBatch>>,
    /// Empty if the file has one series.
    pub series: Vec<Column>,
    pub time: Column,
    pub target: Column,
    pub known: Vec<Column>,
    /// What the series' key is called, which has one column at least.
    pub keys: Vec<String>,
    pub summing: Option<Summing>,
}

#[derive(Clone, Serialize)]
pub(super) struct Column {
    pub in_file: String,
    /// In the job and the model, where it is no other's.
    pub name: String,
}

#[derive(Clone, Serialize)]
pub(super) struct Summing {
    pub every: Period,
    /// An interval in SQL, by which the file's own times are finer. Without one, no period can be unfinished.
    pub resolution: Option<&'static str>,
}

pub(super) struct SalesFile {
    pub layout: Layout,
    sources: Sources,
}

impl Layout {
    pub fn new(request: &Request) -> Result<Self> {
        let Request { path, rows, series, time, target, known, .. } = request;
        let path = if is_s3(path) || rows.is_some() {
            path.clone()
        } else {
            std::path::absolute(path).or_invalid("--from")?.display().to_string()
        };
        let mut source = toml::Table::from_iter([("path".to_owned(), path.into())]);
        for setting in &request.reading {
            let (key, value) = setting.split_once('=').ok_or("write KEY=VALUE").or_invalid("--read")?;
            source.insert(key.trim().to_owned(), value.parse().unwrap_or_else(|_| value.into()));
        }
        let source = String::from_iter(source.iter().map(|(key, value)| format!("{key} = {value}\n")));

        let (mut given, mut taken) =
            (BTreeSet::new(), BTreeSet::from_iter(TAKEN.split_whitespace().map(str::to_owned)));
        taken.extend(series.is_empty().then(|| "series".to_owned()));
        let mut column = |written: &String, is_key: bool| {
            let in_file = fold(written);
            if !given.insert(in_file.clone()) {
                return Err(Error::Invalid(format!("the column `{in_file}` is named twice; give it to one flag only")));
            }
            // A key stands in the forecasts, so it keeps its name if it can.
            let is_kept = |c: char| c.is_alphanumeric() || is_key && !c.is_control() && !"\"`\\{}#".contains(c);
            let mut name = in_file.replace(|c| !is_kept(c), "_");
            if name.starts_with("has_") || !is_key && !name.starts_with(char::is_alphabetic) {
                name.insert_str(0, "the_");
            }
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            Ok(Column { in_file, name })
        };
        let series = series.iter().map(|name| column(name, true)).collect::<Result<Vec<_>>>()?;
        let (time, target) = (column(time, true)?, column(target, false)?);
        let known = known.iter().map(|name| column(name, false)).collect::<Result<_>>()?;
        let keys = if series.is_empty() {
            vec!["series".to_owned()]
        } else {
            series.iter().map(|it| it.name.clone()).collect()
        };
        Ok(Self { source, rows: rows.clone(), series, time, target, known, keys, summing: None })
    }

    /// Longer periods than the file's get a column of their own name, unless that is taken.
    pub fn summed(mut self, summing: Summing) -> Self {
        let name = summing.every.name();
        let is_free = self.series.iter().chain(&self.known).chain([&self.target]).all(|column| column.name != name);
        if summing.resolution.is_some() && is_free {
            self.time.name = name;
        }
        Self { summing: Some(summing), ..self }
    }

    async fn open(&self, job: &str) -> Result<Sources> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let tables = Vec::from_iter(self.rows.clone().map(|rows| (RAW.to_owned(), rows)));
        let job = Job::from_text(job, Overrides { tables, ..Overrides::default() })?;
        Sources::open(&job, threads, &MemoryBudget::or_default(None)).await
    }

    /// Fails unless the file has the columns, each of a type that suits its part.
    pub async fn check_columns(&self) -> Result<()> {
        let sources = self.open(&format!("[tables.{RAW}]\n{}", self.source)).await?;
        let schema = sources.schema(RAW);
        let is_number = |kind: &DataType| kind.is_numeric() || *kind == DataType::Boolean;
        let check = |flag: &str, Column { in_file, .. }: &Column, suits: &dyn Fn(&DataType) -> bool, need: &str| {
            let kind = kind_of(&schema, in_file).or_invalid(flag)?;
            let cause = sources.why_text(RAW, in_file).map(|cause| format!(": {cause}")).unwrap_or_default();
            let unsuited = format!(
                "{flag}: `{in_file}` must have {need}{cause}\nto set a key of the file's table, pass --read KEY=VALUE"
            );
            suits(kind).then_some(()).ok_or(Error::Invalid(unsuited))
        };
        self.series.iter().try_for_each(|column| check("--series", column, &|_| true, ""))?;
        check(
            "--time",
            &self.time,
            &|kind| Times::can_be(kind) || kind.is_floating(),
            "dates, timestamps or whole numbers",
        )?;
        check("--target", &self.target, &is_number, "numbers")?;
        self.known.iter().try_for_each(|column| {
            let need = format!("numbers or flags (for Y and N, pass --read types.{}=boolean)", column.in_file);
            check("--known", column, &is_number, &need)
        })
    }
}

impl SalesFile {
    pub async fn open(layout: Layout) -> Result<Self> {
        // As keys, the columns get the types that they will have in the job.
        let [series, time] = [layout.keys.clone(), vec![layout.time.name.clone()]].map(toml::Value::from);
        let keyed = format!("[tables.Series]\nby = 'Rows'\nkey = {series}\n[tables.Dates]\nby = 'Rows'\nkey = {time}");
        Ok(Self { sources: layout.open(&(render(ROWS, &layout)? + &keyed)).await?, layout })
    }

    /// `{keys}`, `{time}` and `{target}` stand for those columns.
    pub async fn query(&self, sql: &str) -> Result<RecordBatch> {
        let Layout { keys, time, target, .. } = &self.layout;
        let keys = Vec::from_iter(keys.iter().map(|key| format!("\"{key}\""))).join(", ");
        let [time, target] = [time, target].map(|column| format!("\"{}\"", column.name));
        let sql = sql.replace("{keys}", &keys).replace("{time}", &time).replace("{target}", &target);
        self.sources.collect(&sql).await
    }

    /// The one row of a query, with NaN for a null.
    pub async fn numbers<const N: usize>(&self, sql: &str) -> Result<[f64; N]> {
        let row = self.query(sql).await?;
        let columns = row.columns().iter().map(|column| cast(column, &DataType::Float64));
        let columns = columns.collect::<Result<Vec<_>, _>>().or_fault("cannot read a measure of the file")?;
        let first = |place: usize| columns[place].as_primitive::<Float64Type>().iter().next().flatten();
        Ok(std::array::from_fn(|place| first(place).unwrap_or(f64::NAN)))
    }
}

fn kind_of<'a>(schema: &'a Schema, column: &str) -> Result<&'a DataType, String> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let field = schema.field_with_name(column);
    field
        .map(|field| field.data_type())
        .map_err(|_| format!("the file has no column `{column}`; {}", advice(column, names())))
}

/// 1 in place of zero, as it is a scale.
pub(super) fn two_digits(number: f64) -> f64 {
    format!("{number:.1e}").parse().ok().filter(|rounded: &f64| rounded.is_normal()).unwrap_or(1.0)
}
