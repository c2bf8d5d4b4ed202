//! Compares a fold's forecasts with the targets that it did not see.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use adsl_planner::bound::{BoundModel, Piece};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use adsl_planner::kept::Keeper;
use adsl_planner::keys::hash;
use adsl_planner::shuffle::{Block, Bucket, Shuffle, map_buckets};
use adsl_planner::star_scan::State;
use bytes::Bytes;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::errors::Errors;
use super::folds::Fold;
use super::forecasts::{self, Forecasts, path_levels};
use super::paths::{PATHS, Paths, add_paths, quantiles};
use super::series::Series;

/// How many of the largest series a report shows, and how many of the worst.
const SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    /// The names of the quantile outputs, in the order of [`Errors::quantiles`].
    pub quantiles: Vec<String>,
    /// One for each of the fold's times.
    pub steps: Vec<Errors>,
    /// Over each series' total, if the model draws sample paths, with the names of its quantiles.
    pub total: Option<(Errors, Vec<String>)>,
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

/// What some rows show of one series.
#[derive(Default, Serialize, Deserialize)]
struct SeriesRows {
    /// The sum and the number of the targets that make its naive forecast.
    recent: (f64, u32),
    /// The same for its seasonal naive forecast, by step.
    seasonal: BTreeMap<u32, (f64, u32)>,
    /// The step, the target and the prediction of each held-out row.
    held_out: Vec<(u32, f64, f64)>,
}

type BySeries = BTreeMap<Vec<u8>, SeriesRows>;

/// What some whole series add to a score.
#[derive(Serialize, Deserialize)]
struct SeriesScores {
    /// By step: of the naive forecast, and of the seasonal one.
    naive_errors: Vec<Option<[f64; 2]>>,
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
    let buckets = peers.gather_in_order(map_buckets(buckets, peers, budget.threads(), |number, bucket| {
        Ok((number, score_series(bucket, fold)?))
    })?)?;
    let pieces: Vec<Vec<Errors>> =
        peers.gather_in_order(errors.into_inner().unwrap_or_else(PoisonError::into_inner))?;

    let step = |step: usize| {
        let naive =
            |kind: usize| buckets.iter().filter_map(|it| Some(it.naive_errors[step]?[kind])).reduce(|a, b| a + b);
        let sums = pieces.iter().map(|steps| &steps[step]).sum();
        Errors { naive_absolute_error: naive(0), seasonal_absolute_error: naive(1), ..sums }
    };
    let steps = (0..fold.times.len()).map(step).collect();
    let mut notable = Vec::from_iter(buckets.into_iter().flat_map(|bucket| bucket.notable));
    let [largest, worst] =
        [0, 1].map(|by| take_highest(&mut notable, by).into_iter().map(|(_, series)| series).collect());
    let total = Paths::new(bound).map(|paths| score_totals(bound, &paths, fold, state)).transpose()?;
    Ok(Score { quantiles: names(&forecasts.quantiles), steps, total, largest, worst })
}

fn names(levels: &[(String, f64)]) -> Vec<String> {
    levels.iter().map(|(name, _)| name.clone()).collect()
}

/// A series' total is that of its scored rows. Its forecast is the sum of theirs, and its quantiles are the paths'.
fn score_totals(bound: &BoundModel, paths: &Paths, fold: &Fold, state: &State) -> Result<(Errors, Vec<String>)> {
    let (target, levels) = (bound.model.target.as_ref().expect("paths draw the target"), path_levels(&bound.model));
    let columns = [target.actual.known, target.actual.value, target.prediction.expect("a backtest has a prediction")];
    let pieces = bound.gather_pieces(&bound.observations(), |piece| {
        let mut errors = Errors::new(&levels);
        paths.draw((piece, state), fold.times[fold.times.len() - 1], &columns, |future| {
            let scored = Vec::from_iter((0..future.column(0).len()).filter(|&row| future.column(0)[row] != 0.0));
            let [actual, prediction] = [1, 2].map(|column| scored.iter().map(|&row| future.column(column)[row]).sum());
            let mut totals = [0.0; PATHS];
            scored.iter().for_each(|&row| add_paths(&mut totals, &future.results[0][row]));
            if !scored.is_empty() {
                errors.add((prediction, actual), quantiles(totals, &levels).map(Some), &levels);
            }
        })?;
        Ok(errors)
    })?;
    Ok((pieces.iter().sum(), names(&levels)))
}

fn score_piece(
    piece: &Piece,
    forecasts: &Forecasts,
    series: Option<&Series>,
    fold: &Fold,
    state: &State,
) -> Result<(Vec<Errors>, BySeries)> {
    let (mut steps, mut by_series) = (vec![Errors::new(&forecasts.quantiles); fold.times.len()], BySeries::new());
    let mut steps_after = HashMap::<u64, Vec<u32>>::default();
    for (step, time) in (0..).zip(&fold.seasons_before).filter_map(|(step, time)| Some((step, (*time)?))) {
        steps_after.entry(time.to_bits()).or_default().push(step);
    }
    for evaluated in forecasts.evaluator(piece, state).in_turn(Some(forecasts.table), piece.visits.clone()) {
        let (mut rows, mut counted) = (Vec::new(), Vec::new());
        for (forecast, target) in
            forecasts::rows(&evaluated).filter_map(|forecast| forecast.actual.map(|target| (forecast, target)))
        {
            let (step, later) = (fold.step(forecast.clock), steps_after.get(&forecast.clock.to_bits()));
            step.inspect(|&step| {
                steps[step].add((forecast.prediction, target), forecast.quantiles(), &forecasts.quantiles)
            });
            let is_recent = fold.naive_from.is_some_and(|from| (from..fold.origin()).contains(&forecast.clock));
            if series.is_some() && (step.is_some() || is_recent || later.is_some()) {
                rows.push(forecast.row);
                counted.push((step, is_recent, later, target, forecast.prediction));
            }
        }
        let Some(keys) = series.map(|series| series.of_rows(piece.scan.tables, &rows)).transpose()? else { continue };
        for (key, (step, is_recent, later, target, prediction)) in keys.iter().flatten().zip(counted) {
            let SeriesRows { recent, seasonal, held_out } = by_series.entry(key.to_vec()).or_default();
            held_out.extend(step.map(|step| (step as u32, target, prediction)));
            later.into_iter().flatten().for_each(|&step| add(seasonal.entry(step).or_default(), (target, 1)));
            if is_recent {
                add(recent, (target, 1));
            }
        }
    }
    Ok((steps, by_series))
}

fn add(all: &mut (f64, u32), (sum, count): (f64, u32)) {
    *all = (all.0 + sum, all.1 + count);
}

fn score_series(bucket: Bucket<Bytes>, fold: &Fold) -> Result<SeriesScores> {
    let mut all = BySeries::new();
    for block in bucket.drain() {
        for (key, SeriesRows { recent, seasonal, held_out }) in decode::<BySeries>(&block?.1)? {
            let own = all.entry(key).or_default();
            add(&mut own.recent, recent);
            seasonal.into_iter().for_each(|(step, sums)| add(own.seasonal.entry(step).or_default(), sums));
            own.held_out.extend(held_out);
        }
    }
    let (mut naive_errors, mut notable) = (vec![None; fold.times.len()], Vec::new());
    for (series, SeriesRows { recent: (total, count), seasonal, held_out }) in all {
        let (naive, mut measures, mut totals) =
            (total / f64::from(count.max(1)), [0.0; 2], vec![None; fold.times.len()]);
        for (step, target, prediction) in held_out {
            let seasonal = seasonal.get(&step).map_or(naive, |&(total, count)| total / f64::from(count));
            let errors = naive_errors[step as usize].get_or_insert([0.0; 2]);
            errors.iter_mut().zip([naive, seasonal]).for_each(|(sum, forecast)| *sum += (forecast - target).abs());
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
