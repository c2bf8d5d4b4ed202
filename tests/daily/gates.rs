use std::fs::{self, File};

use parquet::file::reader::SerializedFileReader;
use serde_json::Value;

use super::{ROLLING, Shop};
use crate::support::Run;

const HONEST: [(&str, &str); 2] = [("a", "5 5 6 5 6 5"), ("b", "9 8 9 9 8 9")];

#[test]
fn a_corrupted_feed_exits_3_and_leaves_latest_alone() {
    let shop = Shop::new(&HONEST);
    let published = shop.train(&ROLLING)["run"].clone();
    let feeds = [
        ([("a", "5 5 6 5 600 500"), ("b", "9 8 9 9 800 900")], "publish.max_wape=0.3", "above `max_wape`"),
        ([("a", "5 5 6 5 9 5"), ("b", "9 8 9 9 8 5")], "publish.max_wape_increase=0.1", "the WAPE rose"),
        ([("a", "5 5 6 5 6"), ("b", "-")], "name=cut", "fell from 12 rows to 5"),
        ([("a", "0 0 0 0 0 0"), ("b", "0 0 0 0 0 0")], "name=zeros", "fell from 12 values other than zero to 0"),
        (HONEST, "publish.require_new_data=true", "as it was in the latest run"),
    ];
    let mut refused = Value::Null;
    for (sales, setting, reason) in feeds {
        shop.sell(&sales);
        let outcome = shop.command(&["--json"], &[&ROLLING[..], &[setting, "publish.keep=1"]].concat()).run();
        refused = serde_json::from_str(&outcome.stdout).unwrap();
        outcome.fails(3, &[reason]);
        assert!(refused["refused"][0].as_str().unwrap().contains(reason));
        assert_eq!(shop.latest(), published);
    }
    shop.sell(&[]);
    shop.command(&[], &ROLLING).run().fails(2, &["Sales"]);
    assert_eq!(shop.latest(), published);

    assert_eq!(fs::read_dir(shop.0.path().join("store/runs")).unwrap().count(), 2);
    shop.command(&["promote", refused["run"].as_str().unwrap()], &[]).run().succeeds();
    assert_eq!(shop.latest(), refused["run"]);
}

#[test]
fn a_feed_that_ends_long_ago_is_refused() {
    let shop = Shop::new(&HONEST);
    let settings = [ROLLING[0], "evaluate.horizon=1", "publish.max_age_days=10"];
    shop.command(&[], &settings).run().fails(2, &["a column of dates"]);
    let ends = |days_ago| {
        let day = |before: u64| chrono::Utc::now().date_naive() - chrono::Days::new(before);
        shop.write("sales.csv", &format!("item,week,units\na,{},5\na,{},6\n", day(days_ago + 7), day(days_ago)));
        shop.command(&[], &settings).run()
    };
    ends(12).fails(3, &["more than `max_age_days` = 10"]);
    ends(8).succeeds();
}

#[test]
fn a_second_run_at_once_exits_4_and_a_crash_blocks_nobody() {
    let shop = Shop::new(&HONEST);
    let endless = shop.command(&[], &["train.epochs=4000000000"]).start();
    endless.wait_for("fitting");
    shop.command(&[], &[]).run().fails(4, &["another run holds the store"]);
    drop(endless);
    assert_eq!(shop.train(&[])["run"], shop.latest());
}

#[test]
fn a_reader_never_sees_half_a_run() {
    let shop = Shop::new(&HONEST);
    shop.train(&[]);
    let assert_whole = |run: std::path::PathBuf| {
        serde_json::from_slice::<Value>(&fs::read(run.join("manifest.json")).unwrap()).unwrap();
        assert!(fs::read_to_string(run.join("report.html")).unwrap().ends_with("</html>"));
        for table in ["parameters/items.parquet", "state/items.parquet", "outputs/sales.parquet"] {
            SerializedFileReader::new(File::open(run.join(table)).unwrap()).unwrap();
        }
    };
    let runs = shop.0.path().join("store/runs");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..4).for_each(|_| drop(shop.train(&[]))));
        while !writer.is_finished() {
            assert_whole(runs.join(shop.latest().as_str().unwrap()));
            fs::read_dir(&runs).unwrap().for_each(|run| assert_whole(run.unwrap().path()));
        }
    });
    assert_eq!(fs::read_dir(&runs).unwrap().count(), 5);
}
