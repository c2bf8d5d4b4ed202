//! Each parameter table: its values, what moved since the last run, and the keys that came and went.

use adsl_core::ir::ParameterId;
use adsl_engine::evaluate::ParameterTable;
use adsl_engine::fit::{Fitted, Fitting};
use adsl_engine::parameters::PreviousTable;
use arrow::array::{Array, Float64Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use maud::{Markup, html};

use super::chart::{Chart, Mark};
use super::figures::{count, number, percent, signed};
use crate::manifest::Manifest;

/// A table of more rows is summarised.
const WHOLE_TABLE: usize = 24;
const LISTED: usize = 5;
const LISTED_KEYS: usize = 20;
const BINS: usize = 30;

struct Column<'a> {
    name: &'a str,
    values: &'a [f64],
    errors: Option<&'a [f64]>,
    bounds: [f64; 2],
    previous: Option<Float64Array>,
}

pub(super) fn section(Fitted { fit, previous, .. }: &Fitted, manifest: &Manifest) -> Markup {
    html! {
        section #parameters {
            h2 { "Parameters" }
            @if let Some(run) = previous.as_ref().and_then(|previous| previous.run.as_ref()) { p.note { "Changes are since run " (run) "." } }
            @if let Some(infer) = &manifest.infer {
                p.note {
                    "After ± stands one standard error (" (format!("{:?}", infer.asked.errors).to_lowercase())
                    @if let Some(cluster) = &infer.asked.cluster { ", by " code { (cluster) } } ")."
                    @for (name, noise) in &infer.estimated { " Those of " code { (name) } " are estimates, within about " (percent(*noise)) "." }
                }
            }
            @for (place, (parameters, keys)) in fit.summary.parameter_tables.iter().zip(&fit.keys).enumerate() {
                (table(fit, parameters, keys, previous.as_ref().map(|run| &run.tables[place]), manifest))
            }
        }
    }
}

fn table(
    fit: &Fitting,
    table: &ParameterTable,
    keys: &RecordBatch,
    before: Option<&PreviousTable>,
    manifest: &Manifest,
) -> Markup {
    let columns: Vec<Column> = table.parameters.iter().map(|(id, name)| column(fit, *id, name, before)).collect();
    html! {
        h3 { (table.name) @if table.table.is_some() { " " span.note { (count(keys.num_rows())) " rows" } } }
        @if let Some((before, changes)) = before.zip(manifest.keys.get(&table.name)) {
            (key_list("New keys", changes.new, keys, before.new_rows()))
            @if let Some(Ok(missing)) = before.parameters.as_ref().map(|matched| matched.absent()) {
                (key_list("Missing keys", changes.missing, &missing_keys(&missing, keys), 0..missing.num_rows()))
            }
            @if changes.returned > 0 { p { b { "Keys that returned: " (count(changes.returned)) } } }
        }
        @for column in &columns {
            @let bound = (0..keys.num_rows()).filter(|&row| column.bounds.contains(&column.values[row]));
            (key_list(&format!("On a bound of {}", column.name), bound.clone().count(), keys, bound))
        }
        @if keys.num_rows() <= WHOLE_TABLE { (whole(keys, &columns)) }
        @else { @for column in &columns { (summary(keys, column)) } }
    }
}

fn column<'a>(fit: &'a Fitting, id: ParameterId, name: &'a str, before: Option<&PreviousTable>) -> Column<'a> {
    let trained = fit.summary.trained.iter().find(|trained| trained.id == id);
    Column {
        name,
        values: &fit.state[id.index()].value,
        errors: fit.findings.parameters[id.index()].errors.as_deref(),
        bounds: trained.map_or([f64::NEG_INFINITY, f64::INFINITY], |trained| [trained.low, trained.high]),
        previous: before.and_then(|before| before.values(name)),
    }
}

impl Column<'_> {
    fn moved(&self, row: usize) -> Option<f64> {
        let previous = self.previous.as_ref().filter(|previous| previous.is_valid(row))?;
        // A smaller move is rounding.
        Some(self.values[row] - previous.value(row)).filter(|moved| moved.abs() > 1e-6 * self.values[row].abs())
    }

    fn cell(&self, row: usize) -> Markup {
        let error = self.errors.map(|errors| errors[row]).filter(|error| error.is_finite());
        html! { td { (number(self.values[row])) @if let Some(error) = error { " ± " (number(error)) } @if let Some(moved) = self.moved(row) { " " span.note { "(" (signed(moved)) ")" } } } }
    }

    /// The few rows with the highest `score`, highest first.
    fn top(&self, score: impl Fn(usize) -> Option<f64>) -> Vec<usize> {
        let mut top: Vec<(f64, usize)> = Vec::new();
        for (score, row) in (0..self.values.len()).filter_map(|row| Some((score(row)?, row))) {
            if top.get(LISTED - 1).is_none_or(|last| score > last.0) {
                top.insert(top.partition_point(|other| other.0 >= score), (score, row));
                top.truncate(LISTED);
            }
        }
        top.into_iter().map(|(_, row)| row).collect()
    }

    fn histogram(&self) -> Vec<(f64, f64)> {
        let [low, high] = [f64::min, f64::max].map(|pick| self.values.iter().copied().fold(f64::NAN, pick));
        let width = if high > low { (high - low) / BINS as f64 } else { low.abs().max(1.0) / 1000.0 };
        let mut counts = [0.0; BINS];
        self.values.iter().for_each(|value| counts[(((value - low) / width) as usize).min(BINS - 1)] += 1.0);
        let edge = |bin: usize| low + bin as f64 * width;
        let bar = |bin: usize| {
            [(edge(bin), 0.0), (edge(bin), counts[bin]), (edge(bin + 1), counts[bin]), (edge(bin + 1), 0.0)]
        };
        (0..BINS).flat_map(bar).collect()
    }
}

fn missing_keys(missing: &RecordBatch, keys: &RecordBatch) -> RecordBatch {
    let places = keys.schema_ref().fields().iter().filter_map(|key| missing.schema_ref().index_of(key.name()).ok());
    missing.project(&places.collect::<Vec<_>>()).expect("the columns exist")
}

fn show_key(keys: &RecordBatch, row: usize) -> String {
    let cells = keys.columns().iter().map(|key| array_value_to_string(key, row).unwrap_or_default());
    cells.collect::<Vec<_>>().join(", ")
}

fn key_names(keys: &RecordBatch) -> String {
    keys.schema_ref().fields().iter().map(|key| key.name().as_str()).collect::<Vec<_>>().join(", ")
}

fn key_list(what: &str, all: usize, keys: &RecordBatch, rows: impl Iterator<Item = usize>) -> Markup {
    html! {
        @if all > 0 {
            p.keys {
                b { (what) ": " (count(all)) }
                @for row in rows.take(LISTED_KEYS).filter(|_| keys.num_columns() > 0) { " " code { (show_key(keys, row)) } }
                @if all > LISTED_KEYS { " …" }
            }
        }
    }
}

fn whole(keys: &RecordBatch, columns: &[Column]) -> Markup {
    html! {
        div.scroll {
            table.narrow {
                tr { th { (key_names(keys)) } @for column in columns { th { (column.name) } } }
                @for row in 0..keys.num_rows() {
                    tr { td { (show_key(keys, row)) } @for column in columns { (column.cell(row)) } }
                }
            }
        }
    }
}

fn summary(keys: &RecordBatch, column: &Column) -> Markup {
    let lists = [
        ("Highest", column.top(|row| Some(column.values[row]))),
        ("Lowest", column.top(|row| Some(-column.values[row]))),
        ("Largest moves", column.top(|row| column.moved(row).map(f64::abs))),
    ];
    html! {
        div.grid.four {
            (Chart::new(format!("Rows by {}", column.name), vec![Mark::Area("bars", column.histogram())]).render())
            @for (caption, rows) in lists.iter().filter(|(_, rows)| !rows.is_empty()) {
                table {
                    caption { (caption) }
                    tr { th { (key_names(keys)) } th { (column.name) } }
                    @for &row in rows { tr { td { (show_key(keys, row)) } (column.cell(row)) } }
                }
            }
        }
    }
}
