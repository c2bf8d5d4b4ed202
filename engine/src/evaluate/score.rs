//! Compares a fold's forecasts with the targets that it did not see.

use adsl_core::train::State;
use adsl_planner::bound::BoundModel;
use adsl_planner::error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::data_summary::Fold;
use super::forecasts::{Forecast, Forecasts};
use super::series::Series;

/// How many of the largest series a report shows, and how many of the worst.
const SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    /// The names of the quantile outputs, in the order of [`Errors::quantiles`].
    pub quantiles: Vec<String>,
    /// One for each of the fold's times.
    pub steps: Vec<Errors>,
    /// By held-out targets.
    pub largest: Vec<Backtested>,
    /// Of the others, by absolute error.
    pub worst: Vec<Backtested>,
}

/// A series, with its forecast at each time that was scored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backtested {
    pub series: u32,
    pub forecasts: Vec<(f64, f64)>,
}

/// Sums over held-out rows, where an error is the prediction less the target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Errors {
    pub rows: u64,
    pub prediction: f64,
    pub absolute_target: f64,
    pub error: f64,
    pub absolute_error: f64,
    pub squared_error: f64,
    pub naive_absolute_error: Option<f64>,
    pub quantiles: Vec<QuantileErrors>,
}

/// Sums over the held-out rows at which a quantile is known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct QuantileErrors {
    pub rows: u64,
    pub covered: u64,
    pub pinball: f64,
}

impl<'a> std::iter::Sum<&'a Errors> for Errors {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.rows += part.rows;
            all.prediction += part.prediction;
            all.absolute_target += part.absolute_target;
            all.error += part.error;
            all.absolute_error += part.absolute_error;
            all.squared_error += part.squared_error;
            all.naive_absolute_error = part.naive_absolute_error.map(|e| e + all.naive_absolute_error.unwrap_or(0.0));
            all.quantiles.resize(part.quantiles.len(), QuantileErrors::default());
            for (all, part) in all.quantiles.iter_mut().zip(&part.quantiles) {
                all.rows += part.rows;
                all.covered += part.covered;
                all.pinball += part.pinball;
            }
        }
        all
    }
}

impl Errors {
    fn add(&mut self, forecast: &Forecast, target: f64, levels: &[(String, f64)]) {
        let error = forecast.prediction - target;
        self.rows += 1;
        self.prediction += forecast.prediction;
        self.absolute_target += target.abs();
        self.error += error;
        self.absolute_error += error.abs();
        self.squared_error += error * error;
        for ((sums, (_, level)), quantile) in self.quantiles.iter_mut().zip(levels).zip(forecast.quantiles()) {
            let Some(excess) = quantile.map(|quantile| target - quantile) else { continue };
            sums.rows += 1;
            sums.covered += u64::from(excess <= 0.0);
            sums.pinball += (level * excess).max((level - 1.0) * excess);
        }
    }
}

struct HeldOut {
    series: u32,
    step: u32,
    target: f64,
    prediction: f64,
}

pub fn score(bound: &BoundModel, fold: &Fold, state: &State) -> Result<Score> {
    let forecasts = Forecasts::new(bound).ok_or_else(|| Error::Fault("there is no forecast to score".to_owned()))?;
    let series = forecasts.time.map(|time| Series::new(bound, forecasts.table, time)).transpose()?;
    let none = Errors { quantiles: vec![QuantileErrors::default(); forecasts.quantiles.len()], ..Errors::default() };
    let mut steps = vec![none; fold.times.len()];
    let mut recent = vec![(0.0_f64, 0_u32); series.as_ref().map_or(0, |series| series.count())];
    let mut held_out = Vec::new();
    forecasts.for_each(None, state, |forecast| {
        let Some(target) = forecast.actual else { return };
        let series = series.as_ref().map(|series| series.of_row[forecast.row as usize]);
        if let Ok(step) = fold.times.binary_search_by(|time| time.total_cmp(&forecast.clock)) {
            steps[step].add(&forecast, target, &forecasts.quantiles);
            let (step, prediction) = (step as u32, forecast.prediction);
            held_out.extend(series.map(|series| HeldOut { series, step, target, prediction }));
        } else if let Some((series, from)) = series.zip(fold.naive_from)
            && (from..fold.origin()).contains(&forecast.clock)
        {
            let (total, count) = &mut recent[series as usize];
            (*total, *count) = (*total + target, *count + 1);
        }
    });

    let (mut sizes, mut errors) = (vec![0.0; recent.len()], vec![0.0; recent.len()]);
    for &HeldOut { series, step, target, prediction } in &held_out {
        let (total, count) = recent[series as usize];
        let naive = total / f64::from(count.max(1));
        *steps[step as usize].naive_absolute_error.get_or_insert(0.0) += (naive - target).abs();
        sizes[series as usize] += target.abs();
        errors[series as usize] += (prediction - target).abs();
    }
    let largest = highest(&sizes);
    largest.iter().for_each(|&series| errors[series as usize] = 0.0);
    let backtested = |series: u32| {
        let mut totals = vec![None; fold.times.len()];
        for row in held_out.iter().filter(|row| row.series == series) {
            *totals[row.step as usize].get_or_insert(0.0) += row.prediction;
        }
        let forecasts = fold.times.iter().zip(totals).filter_map(|(&time, total)| Some((time, total?)));
        Backtested { series, forecasts: forecasts.collect() }
    };
    Ok(Score {
        quantiles: forecasts.quantiles.into_iter().map(|(name, _)| name).collect(),
        steps,
        largest: largest.into_iter().map(backtested).collect(),
        worst: highest(&errors).into_iter().map(backtested).collect(),
    })
}

/// The places of the few highest values above zero.
fn highest(values: &[f64]) -> Vec<u32> {
    let mut places: Vec<u32> = (0..values.len() as u32).filter(|&place| values[place as usize] > 0.0).collect();
    places.sort_by(|&a, &b| values[b as usize].total_cmp(&values[a as usize]));
    places.truncate(SHOWN);
    places
}
