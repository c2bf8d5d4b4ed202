use std::path::Path;

use super::*;
use crate::error::Result;

const JOB: &str = r#"
model = "model.adsl"
vars = { data = "feed", since = 2025-01-31 }
tables.Items = { path = "${data}/items.csv", key = [" Item "] }
tables.Week = { path = "s3://shop/${since}/weeks", key = ["week"] }
tables.Sales = { cross = ["ITEMS", "week"], path = "/sales.csv", fill = { Units = 0 } }
"#;

fn load(overrides: &[&str]) -> Result<Job> {
    let overrides: Vec<String> = overrides.iter().map(|&text| text.to_owned()).collect();
    Job::parse(JOB, Path::new("/jobs/demand.toml"), Overrides { keys: overrides, ..Overrides::default() })
}

#[test]
fn paths_and_names_are_resolved() {
    let job = load(&[]).unwrap();
    assert_eq!((job.name.as_str(), job.store.as_str()), ("demand", "/jobs/store"));
    assert_eq!(job.model, Path::new("/jobs/model.adsl"));
    let paths: Vec<_> = job.tables.values().map(|table| table.path.as_deref().unwrap()).collect();
    assert_eq!(paths, ["/jobs/feed/items.csv", "/sales.csv", "s3://shop/2025-01-31/weeks"]);
    let sales = &job.tables["Sales"];
    assert_eq!(sales.cross.as_ref().unwrap(), &["Items", "Week"]);
    assert_eq!(sales.key, ["item", "week"]);
    assert_eq!(sales.fill["units"], Scalar::Integer(0));
}

#[test]
fn an_override_is_toml_or_else_text() {
    let job = load(&["train.epochs=3", "train.rate=1", "vars.data=/a=b", "evaluate.holdout=Week.week >= 9"]).unwrap();
    assert_eq!((job.train.epochs, job.train.rate), (Some(3), 1.0));
    assert_eq!(job.tables["Items"].path.as_deref(), Some("/a=b/items.csv"));
    assert_eq!(job.evaluate.unwrap().holdout.as_deref(), Some("Week.week >= 9"));
    assert_eq!(load(&["tables.items.key=['sku']"]).unwrap().tables["Sales"].key, ["sku", "week"]);
}

#[test]
fn a_job_survives_json() {
    let job = load(&["vars.x=1.0", "evaluate.time=Week.week", "evaluate.horizon=4"]).unwrap();
    assert_eq!(serde_json::from_str::<Job>(&serde_json::to_string(&job).unwrap()).unwrap(), job);
}

#[test]
fn a_password_is_never_shown() {
    for (url, valid) in [
        ("postgresql://me:sesame@db/shop?sslmode=require", true),
        ("postgresql://db/shop?user=me&password=sesame", true),
        ("postgresql://me:${word}@db/${data}", true),
        ("postgresql://me:12#sesame@db/shop", false),
        ("postgresql://me:12/sesame@db/shop", false),
        ("postgresql://me:12?sesame@db/shop", false),
        ("host=db password=sesame", false),
    ] {
        let word = if url.contains("${word}") { "vars.word=sesame" } else { "vars.word=x" };
        let job = load(&[&format!("tables.Db.postgres={url}"), "tables.Db.query=select 1", word]);
        let shown = format!("{job:?} {}", serde_json::to_string(&job).unwrap());
        assert!(job.is_ok() == valid && !shown.contains("sesame"), "{shown}");
        assert!(job.is_err() || job.unwrap().vars.contains_key("data"));
    }
}

#[test]
fn each_mistake_is_named() {
    for (assignment, expected) in [
        ("train.epocs=3", "unknown key `train.epocs`; did you mean `epochs`?"),
        ("tables.Items.kye=[]", "unknown key `tables.Items.kye`; did you mean `key`?"),
        ("train.optimizer=adan", "`train.optimizer` cannot be `adan`; did you mean `adam`?"),
        ("tables.Items.key=item", "expected a list in [brackets]"),
        ("train.rate=0", "`train.rate` must be a number above 0"),
        ("train.batch=0", "`train.batch`"),
        ("train", "KEY=VALUE"),
        ("model.x=1", "`model` is a value"),
        ("publish.keep=0", "`publish.keep` must be 1 or more"),
        ("publish.max_wape=0.4", "needs an [evaluate] section"),
        ("evaluate.refit=false", "either `holdout` or `time`"),
        ("evaluate.time=Week.week", "needs a `horizon`"),
        ("store=${date}", "[vars] has no `date`; did you mean `data`?"),
        ("tables.Store.by=Itemz", "did you mean `Items`?"),
        ("tables.Store.by=Items", "`by` needs `key`"),
        ("tables.Store.by=Store", "made from each other: Store → Store"),
        ("tables.Store.key=['store']", "where its rows come from"),
        ("tables.Week.key=['item']", "both have a column `item`"),
        ("tables.Week.key=[]", "Week needs a `key`"),
        ("tables.Week.key=['run']", "cannot be named `run`"),
        ("tables.Week.sql=select 1", "only one of `path`, `sql`"),
        ("tables.Week.query=select 1", "`postgres` and `query` go together"),
        ("tables.Sales.key=['item']", "keyed by both its sides"),
        ("tables.Scalar.path=x.csv", "bare parameters"),
        ("tables.Items.references.week=['a', 'b']", "one column for each of its key: week"),
        ("tables.Items.encoding=klingon", "no known `encoding`"),
        ("tables={ a = { path = 'a' }, A = { path = 'b' } }", "`a` is there twice"),
    ] {
        let message = load(&[assignment]).unwrap_err().to_string();
        assert!(message.contains(expected), "{assignment}: {message}");
    }
}
