//! The `runs` table: one row per kept run, drawn from its manifest.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use serde_json::Value;

const METRICS: [&str; 5] = ["wape", "naive_wape", "bias", "rmse", "mae"];

/// What a manifest does not state is null.
pub fn runs_table(manifests: &[(String, Value)], latest: Option<&str>) -> RecordBatch {
    let ids = || manifests.iter().map(|(run, _)| run.as_str());
    let each = || manifests.iter().map(|(_, manifest)| manifest);
    let numbers =
        |pick: &dyn Fn(&Value) -> Option<f64>| Arc::new(Float64Array::from_iter(each().map(pick))) as ArrayRef;

    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("run", Arc::new(StringArray::from_iter_values(ids()))),
        ("latest", Arc::new(BooleanArray::from_iter(ids().map(|run| Some(Some(run) == latest))))),
        ("refused", Arc::new(BooleanArray::from_iter(each().map(|manifest| Some(manifest["refused"][0].is_string()))))),
        ("fingerprint", Arc::new(StringArray::from_iter(each().map(|manifest| manifest["fingerprint"].as_str())))),
        ("observations", Arc::new(Int64Array::from_iter(each().map(|manifest| manifest["observations"].as_i64())))),
        ("loss", numbers(&|manifest| manifest["loss"].as_array()?.last()?.as_f64())),
        ("objective", numbers(&|manifest| manifest["objective"].as_f64())),
    ];
    columns.extend(METRICS.map(|metric| (metric, numbers(&|manifest| manifest["metrics"][metric].as_f64()))));
    columns.push(("seconds", numbers(&|manifest| manifest["seconds"]["total"].as_f64())));
    columns.push(("manifest", Arc::new(StringArray::from_iter_values(each().map(Value::to_string)))));
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true)))
        .expect("every column has a row per run")
}
