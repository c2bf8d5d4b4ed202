//! `init`, and the example that it writes.

use std::fs;

use serde_json::Value;

use crate::support::{Run, coordinator, examples, repository};

#[test]
fn the_example_trains_and_forecasts_as_the_tutorial_says() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| coordinator().current_dir(&folder).args(arguments).run().succeeds();
    assert!(run(&["init", "new/shop"]).contains("--config new/shop/job.toml"));
    let manifest: Value = serde_json::from_str(&run(&["--config", "new/shop/job.toml", "--json"])).unwrap();
    assert_eq!(manifest["converged"], true);

    let future = "select count(*) as n from outputs.sales where week > '2025-06-23' and p10 < mean and mean < p90";
    assert_eq!(run(&["query", "--store", "new/shop/store", "--format", "csv", future]), "n\n48\n");
    for (sql, printed) in examples("docs/tutorial.md", "sql") {
        assert_eq!(run(&["query", "--config", "new/shop/job.toml", &sql]), printed);
    }
}

#[test]
fn the_tutorial_quotes_the_example() {
    let read = |path| fs::read_to_string(repository(path)).unwrap();
    let tutorial = read("docs/tutorial.md");
    for (fence, file) in [("```toml\n", "configs/retail/job.toml"), ("```adsl\n", "configs/retail/model.adsl")] {
        let quotes: Vec<_> = tutorial.split(fence).skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!quotes.is_empty());
        quotes.iter().for_each(|quote| assert!(read(file).contains(quote), "{file} lacks:\n{quote}"));
    }
}

#[test]
fn no_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.adsl"), "mine").unwrap();
    coordinator().arg("init").arg(folder.path()).run().fails(2, &["model.adsl exists already"]);
    assert_eq!(fs::read_to_string(folder.path().join("model.adsl")).unwrap(), "mine");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
