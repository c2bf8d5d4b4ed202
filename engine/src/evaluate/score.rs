//! Compares a fold's forecasts with the targets that it did not see.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use adsl_planner::bound::{BoundModel, Piece};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use adsl_planner::kept::Keeper;
use adsl_planner::keys::hash;
use adsl_planner::shuffle::{Block, Bucket, Shuffle};
use adsl_planner::star_scan::State;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::binary::BinaryErrors;
use super::data_summary::Fold;
use super::forecasts::{self, Forecast, Forecasts};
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
    pub series: Vec<u8>,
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
    pub binary: BinaryErrors,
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
            all.binary.merge(&part.binary);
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
        self.binary.add(forecast.prediction, target);
        for ((sums, (_, level)), quantile) in self.quantiles.iter_mut().zip(levels).zip(forecast.quantiles()) {
            let Some(excess) = quantile.map(|quantile| target - quantile) else { continue };
            sums.rows += 1;
            sums.covered += u64::from(excess <= 0.0);
            sums.pinball += (level * excess).max((level - 1.0) * excess);
        }
    }
}

/// What some rows show of one series.
#[derive(Default, Serialize, Deserialize)]
struct SeriesRows {
    /// The sum and the number of the targets that make its naive forecast.
    recent: (f64, u32),
    /// The step, the target and the prediction of each held-out row.
    held_out: Vec<(u32, f64, f64)>,
}

type BySeries = BTreeMap<Vec<u8>, SeriesRows>;

/// What some whole series add to a score.
#[derive(Serialize, Deserialize)]
struct SeriesScores {
    /// By step.
    naive_errors: Vec<Option<f64>>,
    /// Those that may be among the largest or the worst, with their sizes and their errors.
    notable: Vec<([f64; 2], Backtested)>,
}

/// Each piece scores its own rows. A series may span pieces, so what concerns it is routed to one place by its hash.
pub fn score(bound: &BoundModel, fold: &Fold, state: &State) -> Result<Score> {
    let forecasts = Forecasts::new(bound).ok_or_else(|| Error::Fault("there is no forecast to score".to_owned()))?;
    let series = forecasts.time.map(|time| Series::new(bound, forecasts.table, time)).transpose()?;
    let (root, peers, budget, errors) =
        (bound.observations(), &*bound.dataset.peers, &bound.dataset.budget, Mutex::new(Vec::new()));
    let owners = Vec::from_iter((0..bound.pieces(&root)).map(|bucket| peers.turn(bucket)));
    let split = |tag: usize| {
        let (steps, by_series) =
            bound.with_piece(&root, tag, |piece| score_piece(piece, &forecasts, series.as_ref(), fold, state))?;
        errors.lock().unwrap_or_else(PoisonError::into_inner).push((tag, steps));
        let mut buckets = BTreeMap::<usize, BySeries>::new();
        for (key, rows) in by_series {
            buckets.entry((hash(&key) >> 32) as usize % owners.len()).or_default().insert(key, rows);
        }
        buckets.into_iter().map(|(bucket, series)| Ok(Block { bucket, tag, rows: encode(&series)? })).collect()
    };
    let buckets = Shuffle { peers, budget, owners: &owners, keeper: Keeper::new(budget, "forecasts") }
        .run(bound.own_pieces(&root), split)?;
    let buckets = peers.gather_in_order(
        peers.map(buckets, budget.threads(), |(number, bucket)| Ok((number, score_series(bucket, fold)?)))?,
    )?;
    let pieces: Vec<Vec<Errors>> =
        peers.gather_in_order(errors.into_inner().unwrap_or_else(PoisonError::into_inner))?;

    let step = |step: usize| Errors {
        naive_absolute_error: buckets.iter().filter_map(|bucket| bucket.naive_errors[step]).reduce(|a, b| a + b),
        ..pieces.iter().map(|steps| &steps[step]).sum()
    };
    let steps = (0..fold.times.len()).map(step).collect();
    let mut notable = Vec::from_iter(buckets.into_iter().flat_map(|bucket| bucket.notable));
    let [largest, worst] =
        [0, 1].map(|by| take_highest(&mut notable, by).into_iter().map(|(_, series)| series).collect());
    Ok(Score { quantiles: forecasts.quantiles.iter().map(|(name, _)| name.clone()).collect(), steps, largest, worst })
}

fn score_piece(
    piece: &Piece,
    forecasts: &Forecasts,
    series: Option<&Series>,
    fold: &Fold,
    state: &State,
) -> Result<(Vec<Errors>, BySeries)> {
    let none = Errors { quantiles: vec![QuantileErrors::default(); forecasts.quantiles.len()], ..Errors::default() };
    let (mut steps, mut by_series) = (vec![none; fold.times.len()], BySeries::new());
    for evaluated in forecasts.evaluator(piece, state).in_turn(Some(forecasts.table), piece.visits.clone()) {
        let (mut rows, mut counted) = (Vec::new(), Vec::new());
        for (forecast, target) in
            forecasts::rows(&evaluated).filter_map(|forecast| forecast.actual.map(|target| (forecast, target)))
        {
            let step = fold.times.binary_search_by(|time| time.total_cmp(&forecast.clock)).ok();
            step.inspect(|&step| steps[step].add(&forecast, target, &forecasts.quantiles));
            if fold.naive_from.is_some_and(|from| step.is_some() || (from..fold.origin()).contains(&forecast.clock)) {
                rows.push(forecast.row);
                counted.push((step, target, forecast.prediction));
            }
        }
        let Some(keys) = series.map(|series| series.of_rows(piece.scan.tables, &rows)).transpose()? else { continue };
        for (key, (step, target, prediction)) in keys.iter().flatten().zip(counted) {
            let SeriesRows { recent, held_out } = by_series.entry(key.to_vec()).or_default();
            match step {
                Some(step) => held_out.push((step as u32, target, prediction)),
                None => *recent = (recent.0 + target, recent.1 + 1),
            }
        }
    }
    Ok((steps, by_series))
}

fn score_series(bucket: Bucket<Bytes>, fold: &Fold) -> Result<SeriesScores> {
    let mut all = BySeries::new();
    for block in bucket.drain() {
        for (key, SeriesRows { recent, held_out }) in decode::<BySeries>(&block?.1)? {
            let own = all.entry(key).or_default();
            own.recent = (own.recent.0 + recent.0, own.recent.1 + recent.1);
            own.held_out.extend(held_out);
        }
    }
    let (mut naive_errors, mut notable) = (vec![None; fold.times.len()], Vec::new());
    for (series, SeriesRows { recent: (total, count), held_out }) in all {
        let (naive, mut measures, mut totals) =
            (total / f64::from(count.max(1)), [0.0; 2], vec![None; fold.times.len()]);
        for (step, target, prediction) in held_out {
            *naive_errors[step as usize].get_or_insert(0.0) += (naive - target).abs();
            *totals[step as usize].get_or_insert(0.0) += prediction;
            measures = [measures[0] + target.abs(), measures[1] + (prediction - target).abs()];
        }
        let forecasts = fold.times.iter().zip(totals).filter_map(|(&time, total)| Some((time, total?))).collect();
        notable.push((measures, Backtested { series, forecasts }));
    }
    // One of the largest here may yet count among the worst, and is kept either way.
    Ok(SeriesScores {
        naive_errors,
        notable: [0, 1].into_iter().flat_map(|by| take_highest(&mut notable, by)).collect(),
    })
}

/// Removes the few series in which one measure is highest, and above zero.
fn take_highest(series: &mut Vec<([f64; 2], Backtested)>, by: usize) -> Vec<([f64; 2], Backtested)> {
    series.sort_by(|a, b| b.0[by].total_cmp(&a.0[by]).then_with(|| a.1.series.cmp(&b.1.series)));
    let count = series.iter().take(SHOWN).take_while(|(measures, _)| measures[by] > 0.0).count();
    series.drain(..count).collect()
}
