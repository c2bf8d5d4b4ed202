//! The cases in `tests/cases`, whose expected results were computed with JAX, and one set of bits for every way to run.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use arrow::util::display::array_value_to_string;
use serde_json::Value;

use crate::support::{Trained, Trial, repository};

const TOLERANCE: f64 = 3e-4;

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn is_close(found: f64, expected: f64) -> bool {
    (found - expected).abs() <= TOLERANCE * expected.abs().max(1.0)
}

/// An object may have more keys than are expected.
fn agrees(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (_, Value::Object(expected)) => expected.iter().all(|(key, expected)| agrees(&found[key], expected)),
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| agrees(a, b))
        }
        _ => found.as_f64().zip(expected.as_f64()).map_or(found == expected, |(a, b)| is_close(a, b)),
    }
}

/// Floating-point columns are values. The others are keys, and are compared as text.
fn compare_table(trained: &Trained, name: &str, expected: &Path) {
    let table = trained.table(name);
    let expected: Vec<HashMap<String, String>> =
        csv::Reader::from_path(expected).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!(table.num_rows(), expected.len(), "{name}");
    let cell = |column: &str, row| array_value_to_string(&table[column], row).unwrap();
    for cells in expected {
        let (values, keys): (Vec<_>, Vec<_>) =
            cells.iter().partition(|(column, _)| table[column.as_str()].data_type().is_floating());
        let row = (0..table.num_rows()).find(|&row| keys.iter().all(|(column, key)| cell(column, row) == **key));
        for (column, value) in values {
            let found = cell(column, row.unwrap_or_else(|| panic!("{name} has no row {keys:?}")));
            assert!(
                is_close(found.parse().unwrap(), value.parse().unwrap()),
                "{name} {keys:?} {column}: {found}, not {value}"
            );
        }
    }
}

/// Replaces each CSV file by a folder of `parts` files, over which its rows are dealt in reverse.
fn rearrange(trial: &Trial, parts: usize) {
    for file in entries(&trial.path("")).iter().filter(|path| path.extension().is_some_and(|ending| ending == "csv")) {
        let files = if file.is_dir() { entries(file) } else { vec![file.clone()] };
        let texts: Vec<String> = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        let mut rows: Vec<&str> = texts.iter().flat_map(|text| text.lines().skip(1)).collect();
        rows.reverse();
        fs::remove_file(file).or_else(|_| fs::remove_dir_all(file)).unwrap();
        fs::create_dir(file).unwrap();
        for part in 0..parts {
            let lines = texts[0].lines().take(1).chain(rows.iter().copied().skip(part).step_by(parts));
            fs::write(file.join(format!("{part}.csv")), Vec::from_iter(lines).join("\n")).unwrap();
        }
    }
}

/// Trains in every way that must give the same bits, and returns the first run.
fn train_every_way(trial: &Trial, outputs: &[String]) -> Trained {
    let train = |threads: &str, simd: Option<&str>| {
        trial.run(trial.command(&["--threads", threads]).envs(simd.map(|simd| ("ADSL_SIMD", simd))))
    };
    let first = train("1", None);
    let compare = |way: &str, other: Trained| {
        for key in ["fingerprint", "loss", "objective", "metrics"] {
            assert_eq!(first.manifest[key], other.manifest[key], "{key} of {} with {way}", first.manifest["name"]);
        }
        assert!(outputs.iter().all(|name| first.table(name) == other.table(name)), "outputs with {way}");
    };
    compare("2 threads", train("2", None));
    compare("5 threads", train("5", None));
    compare("no vectors", train("2", Some("scalar")));
    compare("AVX2, if the CPU has it", train("2", Some("avx2")));
    let on_disk = ["--memory", "0B"];
    compare("tables and shards on disk", trial.run(&mut trial.command(&on_disk)));
    rearrange(trial, 1);
    compare("rows reversed, on disk", trial.run(&mut trial.command(&on_disk)));
    compare("rows reversed", train("2", None));
    rearrange(trial, 3);
    compare("rows over three files", train("2", None));
    first
}

#[test]
fn every_case_gives_its_expected_results_however_it_is_run() {
    let cases = entries(&repository("tests/cases"));
    assert!(cases.len() >= 10);
    for case in cases {
        let trial = Trial::copy_of(case.to_str().unwrap());
        let tables = |kind: &str| -> Vec<String> {
            let files = entries(&case.join("expected").join(kind));
            files.iter().map(|file| format!("{kind}/{}", file.file_stem().unwrap().display())).collect()
        };
        let trained = train_every_way(&trial, &tables("outputs"));
        let expected: Value = serde_json::from_slice(&fs::read(case.join("expected/manifest.json")).unwrap()).unwrap();
        assert!(agrees(&trained.manifest, &expected), "{}\nis not\n{expected}", trained.manifest);
        for name in [tables("parameters"), tables("outputs")].concat() {
            compare_table(&trained, &name, &case.join(format!("expected/{name}.csv")));
        }
    }
}

#[test]
fn shards_rounds_and_a_finish_give_one_fingerprint() {
    let tables = "
        Items = { path = 'items.csv', key = ['item'] }
        Store = { by = 'Items', key = ['store'] }
        Week = { by = 'Sold', key = ['week'] }
        Sold = { path = 'sales.csv' }
        Sales = { cross = ['Items', 'Week'], sql = 'select * from Sold', fill = { units = 0 } }
        Reviews = { path = 'reviews.csv' }
        Critic = { by = 'Reviews', key = ['critic'] }";
    let model = "
        observe Items
        target Sales.units
        param Store.level = log(avg(Sales.units) + 0.1)
        param Items.level = 0
        param Week.lift = 0
        param Critic.weight = 0
        param gain = 0.2 in [0 .. 0.9]
        param dispersion = 2 in [1.1 ..]
        scan Week {
          keep level = exp(Store.level + Items.level + tanh(avg(Critic.weight * Reviews.stars)))
          predict Sales.mean = level * exp(Week.lift)
          level = level + gain * ((Sales.units / exp(Week.lift) ?? level) - level)
        }
        minimize -loglik.negbin(Sales.mean, dispersion, Sales.units)
        penalize Items.level^2
        penalize Critic.weight^2";
    let noise = |row: u64, below: u64| (row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % 1009 % below;
    let rows = |header: &str, count, row: &dyn Fn(u64) -> String| {
        [header.to_owned()].into_iter().chain((0..count).map(row)).collect::<Vec<_>>().join(" ")
    };
    let items = rows("item,store", 700, &|i| format!("i{i},{}", noise(i, 40).min(noise(i + 700, 40))));
    let sales = rows("item,week,units", 9000, &|i| format!("i{},{},{}", i % 700, i / 700, noise(i, 3 + i % 7)));
    let reviews = rows("item,critic,stars", 2000, &|i| format!("i{},{},{}", noise(i, 700), i % 53, noise(i * i, 5)));
    for precision in ["precision=f32", "precision=f64"] {
        let trial = Trial::new(tables, model)
            .csv(&[("items", &items), ("sales", &sales), ("reviews", &reviews)])
            .train_with("epochs=3 batch=20 shards=4 rounds=3 finish=20")
            .train_with(precision)
            .set("evaluate.holdout=Week.week >= 11")
            .set("evaluate.refit=false");
        let trained = train_every_way(&trial, &["outputs/sales".to_owned()]);
        assert_eq!([trained.number("/settings/shards"), trained.number("/settings/rounds")], [4.0, 3.0]);
        assert!(trained.number("/objective") < 700.0 * trained.number("/loss/2"));
        let reseeded = trial.set("train.seed=1");
        assert_ne!(reseeded.run(&mut reseeded.command(&[])).manifest["fingerprint"], trained.manifest["fingerprint"]);
    }
}
