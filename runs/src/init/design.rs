//! Measures the user's file, and from that chooses the parts of its model.
//!
//! The target's size and seasons are measured only before the first fold, so that the backtest is as blind as a real forecast.

use adsl_core::train::even_batch;
use adsl_planner::error::{Error, Result};
use adsl_planner::job::Period;
use adsl_planner::offenders::plural;
use serde::Serialize;
use tracing::warn;

use super::effect::Effect;
use super::file::{Layout, SalesFile, two_digits};
use super::request::Request;
use super::schedule::{FOLDS, Schedule};

const TRIAL_FOLDS: usize = 2;

#[derive(Clone, Serialize)]
pub(super) struct Design {
    #[serde(flatten)]
    pub layout: Layout,
    #[serde(flatten)]
    schedule: Schedule,
    horizon: u16,
    folds: usize,
    /// In a trial of the design: how many of the first times it may see.
    trial_times: Option<usize>,
    missing_is_zero: bool,
    series_count: usize,
    #[serde(flatten)]
    sales: Sales,
    /// The column of the series' key whose values share their effects.
    group: Option<String>,
    /// In steps.
    year: Option<f64>,
    /// The steps of the period's own season, that of the day, the week or the year, if the history is longer.
    cycle: Option<u32>,
    /// Whether there are rows enough for an effect of each of those steps, beside each series' own season.
    shares_cycle: bool,
    has_hours_of_week: bool,
    /// Whether hours, days or weeks have a smooth season over the year.
    has_waves: bool,
    /// The rows after which one counts half as much, in a long history.
    half_life: Option<usize>,
    effects: Vec<Effect>,
    epochs: usize,
    batch: usize,
}

#[derive(Clone, Serialize)]
struct Sales {
    family: Family,
    /// The mean size of a row.
    typical: f64,
    /// Whether a few rows are below zero.
    has_returns: bool,
    /// Whether over a tenth of the rows are zero.
    is_sparse: bool,
    /// Whether counts are large enough for a run of zeros to mean that an item is not on sale.
    has_pauses: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Counts,
    Amounts,
    Signed,
}

impl Design {
    pub async fn new(request: Request) -> Result<Self> {
        let layout = Layout::new(&request)?;
        layout.check_columns().await?;
        let (file, schedule) = Schedule::open(layout, request.every, request.horizon.into()).await?;
        check_last_times(&file, &schedule).await?;
        let early = Early::new(&file, &schedule, request.missing_is_zero);
        let series_count = file.numbers::<1>("select count(*) from Series").await?[0] as usize;
        let (sales, mut effects) = (early.sales().await?, Vec::new());
        for column in &file.layout.known {
            effects.push(Effect::of(&file, column).await?);
        }
        let group = early.group(series_count, sales.typical).await?;

        let (period, times) = (schedule.period, schedule.times);
        let year = steps_in_year(period);
        let spans = |times: usize, years: f64| year.filter(|steps| times as f64 >= years * steps);
        let has_waves = match (spans(times, 1.25).filter(|&steps| steps > 12.0), spans(schedule.early_times, 1.5)) {
            (Some(_), Some(year)) => early.repeats_yearly(group.as_deref(), year).await?,
            // Too short a history cannot show that there is no season.
            (long_enough, _) => long_enough.is_some(),
        };
        let cycle = Some(period.season()).filter(|&steps| steps > 1 && times as f64 >= 1.25 * f64::from(steps));
        // An effect with fewer rows would learn their noise, and the spread would then be far too narrow.
        let has_rows_for = |steps: usize| series_count * schedule.early_times >= 4 * steps;
        let shares_cycle = has_rows_for(period.season() as usize);
        let has_hours_of_week = schedule.every == Period::Hour && times >= 2 * 7 * 24 && has_rows_for(7 * 24);
        let half_life = spans(times, 3.0).map(|year| (times / 4).max(2 * year as usize));

        let batch = even_batch(series_count, if series_count >= 512 { 16 } else { 8 });
        let epochs = (5_000_000 / (series_count * times)).clamp(20, 100).max(600 / series_count.div_ceil(batch));
        let Request { horizon, missing_is_zero, .. } = request;
        let (layout, folds) = (file.layout, FOLDS);
        Ok(Self {
            layout,
            schedule,
            horizon,
            folds,
            trial_times: None,
            missing_is_zero,
            series_count,
            sales,
            group,
            year,
            cycle,
            shares_cycle,
            has_hours_of_week,
            has_waves,
            half_life,
            effects,
            epochs,
            batch,
        })
    }

    /// Another design, where the measures leave it open which is better and the history is long enough to try both.
    ///
    /// A season of the year has few repeats to learn from, so where there is none it fits noise.
    pub fn rival(&self) -> Option<Self> {
        let trained_on = self.schedule.early_times.saturating_sub(TRIAL_FOLDS * usize::from(self.horizon));
        let is_yearly = matches!(self.schedule.period, Period::Week | Period::Month | Period::Quarter);
        let is_open = |steps: u32| is_yearly && !self.has_waves && trained_on as f64 >= 1.1 * f64::from(steps);
        self.cycle.is_some_and(is_open).then(|| Self { cycle: None, ..self.clone() })
    }

    /// For a backtest that ends where the job's own begins, and scores only the mean.
    pub fn on_trial(&self) -> Self {
        Self { folds: TRIAL_FOLDS, trial_times: Some(self.schedule.early_times), ..self.clone() }
    }
}

/// Zeros in every series at the end are mostly a future that was filled in.
async fn check_last_times(file: &SalesFile, schedule: &Schedule) -> Result<()> {
    let sql = "with Totals as (select {time} as t, max(abs(cast({target} as double))) > 0 as sells from Rows where {target} is not null group by 1) \
        select count(*) filter (where sells), count(*) filter (where not sells and t > last), count(*) filter (where not sells and t < last) \
        from Totals cross join (select max(t) as last from Totals where sells)";
    let ([selling, after, before], target) = (file.numbers(sql).await?, &file.layout.target.in_file);
    if selling == 0.0 {
        return Err(Error::Invalid(format!("--target: `{target}` is 0 in every row; name another column")));
    }
    if (before / (before + selling)).powf(after) < 0.01 {
        warn!(
            "`{target}` is 0 in every series at the last {}, up to {}, which is taken for history; if that is the future, leave those cells empty",
            plural(after as usize, "time"),
            schedule.last
        );
    }
    Ok(())
}

fn steps_in_year(period: Period) -> Option<f64> {
    match period {
        Period::Hour => Some(8766.0),
        Period::Day => Some(365.25),
        Period::Week => Some(52.18),
        Period::Month | Period::Quarter => Some(period.season().into()),
        Period::Year | Period::Step => None,
    }
}

/// The rows before the first fold.
struct Early<'a> {
    file: &'a SalesFile,
    /// Defines `Early`, with each row's target as `y` and its time's place as `step`, and `Sizes` with a row for each series.
    tables: String,
}

impl<'a> Early<'a> {
    fn new(file: &'a SalesFile, &Schedule { early_times, .. }: &Schedule, missing_is_zero: bool) -> Self {
        let cells = if missing_is_zero { format!("{early_times} + 1 - min(_step)") } else { "count(*)".to_owned() };
        let tables = format!(
            "with Known as (select {{keys}}, {{time}}, cast({{target}} as double) as _y, dense_rank() over (order by {{time}}) as _step \
                from Rows where {{target}} is not null), \
             Early as (select * from Known where _step <= {early_times}), \
             Sizes as (select {{keys}}, {cells} as _cells, sum(abs(_y)) as _total, sum(greatest(-_y, 0)) as _returned, \
                count(*) filter (where _y > 0) as _sales \
                from Early group by {{keys}})"
        );
        Self { file, tables }
    }

    async fn numbers<const N: usize>(&self, select: &str) -> Result<[f64; N]> {
        self.file.numbers(&format!("{} {select}", self.tables)).await
    }

    async fn sales(&self) -> Result<Sales> {
        let sums = "select sum(_cells), sum(_total), sum(_returned), sum(_sales) from Sizes";
        let [cells, total, returned, sales] = self.numbers(sums).await?;
        // Of every row, as a likelihood refuses one that is outside its support.
        let support = "select min(y), count(*) filter (where y != round(y)) from (select cast({target} as double) as y from Rows)";
        let ([least, fractions], typical) = (self.file.numbers(support).await?, two_digits(total / cells));
        let family = match () {
            () if returned > 0.2 * total => Family::Signed,
            () if fractions == 0.0 && typical <= 1000.0 => Family::Counts,
            () => Family::Amounts,
        };
        let is_sparse = sales < 0.9 * cells;
        let has_pauses = family == Family::Counts && is_sparse && typical >= 1.0;
        Ok(Sales { family, typical, has_returns: family != Family::Signed && least < 0.0, is_sparse, has_pauses })
    }

    /// Of a key of several columns, the one that tells most of a series' size is taken for the product.
    async fn group(&self, series: usize, typical: f64) -> Result<Option<String>> {
        let (keys, mut best) = (&self.file.layout.keys, None::<(f64, &String)>);
        for key in keys.iter().filter(|_| keys.len() > 1) {
            let size = format!("ln(_total / _cells + {})", 0.01 * typical);
            let within =
                format!("select count(*) as n, count(*) * var_pop({size}) as squares from Sizes group by \"{key}\"");
            let [groups, left] =
                self.numbers(&format!("select count(*), sum(squares) / (sum(n) - count(*)) from ({within})")).await?;
            if groups > 1.0 && 2.0 * groups <= series as f64 && best.is_none_or(|(least, _)| left < least) {
                best = Some((left, key));
            }
        }
        Ok(best.map(|(_, key)| key.clone()))
    }

    /// Whether a group's changes from month to month recur a year later.
    async fn repeats_yearly(&self, group: Option<&str>, year: f64) -> Result<bool> {
        let by = group.map_or("{keys}".to_owned(), |key| format!("\"{key}\""));
        let month = format!("floor(12.0 * _step / {year})");
        let window = format!("over (partition by {by} order by _month)");
        let sql = format!(
            ", Months as (select {by}, {month} as _month, avg(abs(_y)) as _mean from Early group by {by}, _month), \
             Logs as (select {by}, _month, ln(_mean + 0.1 * avg(_mean) over (partition by {by}) + 1e-300) as _log from Months), \
             Changes as (select _log - lag(_log) {window} as _now, lag(_log, 12) {window} - lag(_log, 13) {window} as _before, \
                _month - lag(_month, 13) {window} as _months from Logs) \
             select sum(_now * _before) / sqrt(sum(_now * _now) * sum(_before * _before)) from Changes where _months = 13"
        );
        Ok(self.numbers::<1>(&sql).await?[0] > 0.25)
    }
}
