//! Small runs with known contents, for the tests of whatever reads a store.

use std::sync::Arc;

use adsl_runs::store::{Draft, FORMAT, Kind, LockedStore};
use arrow::array::{ArrayRef, Float32Array, Int64Array, RecordBatch, StringArray};
use serde_json::json;

/// Keeps a run in which every parameter and output is a multiple of `value`.
pub async fn keep_run(store: &LockedStore, value: f32) -> String {
    let multiples = |factors: &[f32]| Arc::new(Float32Array::from_iter_values(factors.iter().map(|f| f * value))) as _;
    let stores: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
    let items: ArrayRef = Arc::new(StringArray::from(vec!["007", "=1+1", "tea"]));
    let tables = [
        (Kind::Parameters, "Store", vec![("store", stores.clone()), ("factor", multiples(&[1.0, 2.0, 3.0]))]),
        (Kind::Parameters, "Items", vec![("item", items.clone()), ("level", multiples(&[10.0, 20.0, 30.0]))]),
        (Kind::Parameters, "scalar", vec![("trend", multiples(&[1.0]))]),
        (Kind::Outputs, "Sales", vec![("item", items), ("store", stores), ("mean", multiples(&[4.0, 5.0, 6.0]))]),
        (Kind::State, "scalar", vec![("trend.m", multiples(&[0.5]))]),
    ];
    let draft = store.draft().await.unwrap();
    for (kind, name, columns) in tables {
        write_table(&draft, kind, name, columns).await;
    }
    let manifest = json!({"format": FORMAT, "run": draft.id(), "observations": 3, "loss": [9, value]});
    draft.commit(&manifest).await.unwrap()
}

pub async fn publish_run(store: &LockedStore, value: f32) -> String {
    let run = keep_run(store, value).await;
    store.promote(&run).await.unwrap();
    run
}

/// Publishes a run that has one table.
pub async fn publish_table<const N: usize>(
    store: &LockedStore,
    kind: Kind,
    name: &str,
    columns: [(&str, ArrayRef); N],
) -> String {
    let draft = store.draft().await.unwrap();
    write_table(&draft, kind, name, columns.into()).await;
    let run = draft.commit(&json!({"format": FORMAT})).await.unwrap();
    store.promote(&run).await.unwrap();
    run
}

async fn write_table(draft: &Draft<'_>, kind: Kind, name: &str, columns: Vec<(&str, ArrayRef)>) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = draft.table(kind, name).await.unwrap();
    writer.write(&batch).await.unwrap();
    writer.finish().await.unwrap();
}
