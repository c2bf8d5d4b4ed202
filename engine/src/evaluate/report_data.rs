//! The few forecasts that a report shows, and what each parameter adds to them.

use adsl_core::ir::Input;
use adsl_core::train::{ParameterRows, State};
use adsl_planner::bound::BoundModel;
use adsl_planner::error::Result;
use adsl_planner::planning::PlannedFit;
use adsl_planner::star_scan::{Evaluator, Inputs};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::forecasts::{Forecast, Forecasts};
use super::series::Series;

/// The most times in a curve, and the most rows in a sample.
const TIMES: usize = 160;
const SAMPLE: usize = 400;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReportData {
    /// The quantile outputs at the edges of the band. With only one, the other edge is the prediction.
    pub band: Vec<String>,
    /// With `evaluate.time`: the sum of all series, and those that were asked for.
    pub total: Vec<Point>,
    pub series: Vec<Curve>,
    /// Without: the prediction and the target of some rows, evenly spaced.
    pub sample: Vec<(f64, f64)>,
    pub breakdowns: Vec<Breakdown>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    pub name: String,
    pub points: Vec<Point>,
}

/// Sums over the rows of one time. Where any has a known target, the others are left out, so that like meets like.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    pub time: f64,
    pub actual: Option<f64>,
    pub prediction: f64,
    pub band: [f64; 2],
}

/// One row's prediction, as the parameters move from their start values to their fitted ones, one after the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakdown {
    pub row: String,
    pub at_start: f64,
    pub steps: Vec<Contribution>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contribution {
    pub parameter: String,
    /// Its start value and its fitted one, unless the row reads many of its rows.
    pub values: Option<[f64; 2]>,
    pub prediction: f64,
}

/// Points by the bits of their time, each with its first row.
#[derive(Default)]
struct Timeline(HashMap<u64, (Point, u32)>);

impl Timeline {
    fn add(&mut self, forecast: &Forecast) {
        let empty = (Point { time: forecast.clock, ..Point::default() }, forecast.row);
        let entry = self.0.entry(forecast.clock.to_bits()).or_insert(empty);
        match (entry.0.actual, forecast.actual) {
            (Some(_), None) => return,
            (None, Some(_)) => *entry = empty,
            _ => {}
        }
        let point = &mut entry.0;
        point.actual = forecast.actual.map(|actual| actual + point.actual.unwrap_or(0.0));
        point.prediction += forecast.prediction;
        let mut quantiles = forecast.quantiles();
        for (sum, edge) in point.band.iter_mut().zip([quantiles.next(), quantiles.last()]) {
            *sum += edge.flatten().unwrap_or(forecast.prediction);
        }
    }

    /// The latest points, and the first row of the future, or else of the last time.
    fn finish(self) -> (Vec<Point>, Option<u32>) {
        let mut points: Vec<(Point, u32)> = self.0.into_values().collect();
        points.sort_by(|a, b| a.0.time.total_cmp(&b.0.time));
        let future = points.iter().rposition(|(point, _)| point.actual.is_some()).map_or(0, |last| last + 1);
        let row = points.get(future).or(points.last()).map(|&(_, row)| row);
        points.truncate(future + TIMES / 2);
        (points[points.len().saturating_sub(TIMES)..].iter().map(|&(point, _)| point).collect(), row)
    }
}

/// `shown` numbers the series to draw.
pub fn report_data(fit: &PlannedFit, shown: &[u32], state: &State) -> Result<ReportData> {
    let bound = &fit.bound;
    let Some(forecasts) = Forecasts::new(bound) else { return Ok(ReportData::default()) };
    let mut names = forecasts.quantiles.iter().map(|(name, _)| name.clone());
    let mut data =
        ReportData { band: names.next().into_iter().chain(names.next_back()).collect(), ..ReportData::default() };
    let mut explained = Vec::new();
    if let Some(time) = forecasts.time {
        let series = Series::new(bound, forecasts.table, time)?;
        let (mut total, mut timelines) =
            (Timeline::default(), Vec::from_iter(shown.iter().map(|_| Timeline::default())));
        forecasts.for_each(None, state, |forecast| {
            total.add(&forecast);
            if let Some(place) = shown.iter().position(|&shown| shown == series.of_row[forecast.row as usize]) {
                timelines[place].add(&forecast);
            }
        });
        data.total = total.finish().0;
        for (points, row) in timelines.into_iter().map(Timeline::finish) {
            let name = row.map(|row| series.show(bound, row)).unwrap_or_default();
            data.series.push(Curve { name, points });
            explained.extend(row);
        }
    } else {
        let sample = sample(bound, &forecasts, state);
        explained.extend(sample.iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0)).map(|&(row, _)| row));
        data.sample = sample.into_iter().map(|(_, pair)| pair).collect();
    }
    data.breakdowns = breakdowns(fit, &forecasts, &explained, state);
    Ok(data)
}

fn sample(bound: &BoundModel, forecasts: &Forecasts, state: &State) -> Vec<(u32, (f64, f64))> {
    let scan = bound.observations();
    let rows_each = scan.mean_rows(bound.model.graph.axis(forecasts.prediction));
    let stride = scan.visits().div_ceil((16 * SAMPLE / rows_each).clamp(1, SAMPLE));
    let mut sample = Vec::new();
    forecasts.for_each(Some(&Vec::from_iter((0..scan.visits() as u32).step_by(stride))), state, |forecast| {
        sample.extend(forecast.actual.map(|actual| (forecast.row, (forecast.prediction, actual))));
    });
    sample.iter().copied().step_by(sample.len().div_ceil(SAMPLE).max(1)).collect()
}

fn breakdowns(fit: &PlannedFit, forecasts: &Forecasts, rows: &[u32], fitted: &State) -> Vec<Breakdown> {
    let PlannedFit { bound, start, .. } = fit;
    let (table, star) = (forecasts.table, &bound.model.star);
    let from_rows = bound.star_scan(star.catalog().leaves(table));
    let observed = star.catalog().leaves(star.observed);
    if rows.is_empty() || !from_rows.routes.reaches_all(&observed) {
        return Vec::new();
    }
    let (scan, observations) = (bound.observations(), from_rows.combinations(&observed, rows));
    let (mut model, axis) = (bound.model.clone(), bound.model.graph.axis(forecasts.prediction));
    let mut parameters = Vec::new();
    for (input, node) in bound.model.graph.inputs(&[forecasts.prediction]) {
        if let Input::Parameter(id) = input {
            let has_one_row = star.broadcasts(model.graph.axis(node), axis);
            parameters.push((id.index(), has_one_row.then(|| model.graph.broadcast(node, axis))));
        }
    }
    parameters.sort_unstable();
    let at_rows = |node, state: &State| -> Vec<f64> {
        let evaluator = Evaluator::new(&scan, Inputs { model: &model, ..bound.inputs(state) }, &[node]);
        let evaluated = evaluator.evaluate(Some(table), &observations);
        let place = |row| evaluated.rows.iter().position(|other| other == row);
        rows.iter().map(|row| place(row).map_or(f64::NAN, |place| evaluated.columns[0][place])).collect()
    };

    let values = |rows: &ParameterRows| ParameterRows { value: rows.value.clone(), ..ParameterRows::default() };
    let mut state = State { parameters: start.parameters.iter().map(values).collect() };
    let begin =
        |(&row, at_start)| Breakdown { row: bound.dataset.tables.show_row(table, row), at_start, steps: Vec::new() };
    let mut breakdowns: Vec<_> = rows.iter().zip(at_rows(forecasts.prediction, &state)).map(begin).collect();
    for (id, node) in parameters {
        state.parameters[id].value.clone_from(&fitted.parameters[id].value);
        let values = node.map(|node| [start, fitted].map(|state| at_rows(node, state)));
        let parameter = model.qualified(model.parameters[id].table, &model.parameters[id].name);
        for (place, prediction) in at_rows(forecasts.prediction, &state).into_iter().enumerate() {
            let values = values.as_ref().map(|[start, fitted]| [start[place], fitted[place]]);
            breakdowns[place].steps.push(Contribution { parameter: parameter.clone(), values, prediction });
        }
    }
    breakdowns
}
