//! `init`, and the example that it writes.

use std::fs;

use serde_json::Value;

use crate::support::{Run, coordinator};

#[test]
fn the_example_trains_and_forecasts_the_next_weeks() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| coordinator().current_dir(&folder).args(arguments).run().succeeds();
    assert!(run(&["init", "new/shop"]).contains("--config new/shop/job.toml"));
    let manifest: Value = serde_json::from_str(&run(&["--config", "new/shop/job.toml", "--json"])).unwrap();
    assert_eq!(manifest["converged"], true);

    let future = "select count(*) as n from outputs.sales where week > '2025-06-23' and p10 < mean and mean < p90";
    assert_eq!(run(&["query", "--store", "new/shop/store", "--format", "csv", future]), "n\n48\n");
}

#[test]
fn no_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.adsl"), "mine").unwrap();
    coordinator().arg("init").arg(folder.path()).run().fails(2, &["model.adsl exists already"]);
    assert_eq!(fs::read_to_string(folder.path().join("model.adsl")).unwrap(), "mine");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
