use serde_json::{Value, json};

use super::{JOB, MODEL, ROLLING, Shop};
use crate::support::Run;

const SALES: [(&str, &str); 2] = [("a", "2 4 6 8 7 3 ?"), ("b", "10 10 - - 12 8 ?")];

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-4, "{found} is not {expected}");
}

#[test]
fn rolling_metrics_are_those_worked_out_by_hand() {
    let metrics = &Shop::new(&SALES).train(&ROLLING)["metrics"];
    // From week 3, `a` is forecast 3. From week 5 it is forecast 5, and `b` 10.
    let errors = [-3.0_f64, -5.0, -2.0, 2.0, -2.0, 2.0];
    assert_eq!(metrics["rows"], 6);
    assert_near(&metrics["wape"], 16.0 / 44.0);
    assert_near(&metrics["bias"], -8.0 / 44.0);
    assert_near(&metrics["mae"], 16.0 / 6.0);
    assert_near(&metrics["rmse"], (errors.iter().map(|error| error * error).sum::<f64>() / 6.0).sqrt());
    // The naive forecasts are 3, then 7, and 0 for `b`, which has no rows in weeks 3 and 4.
    assert_near(&metrics["naive_wape"], (3.0 + 5.0 + 0.0 + 4.0 + 12.0 + 8.0) / 44.0);
    assert_near(&metrics["coverage"]["p84"], 2.0 / 6.0);
    assert_near(&metrics["pinball"]["p84"], (0.841_344_746 * 8.0 + 0.158_655_254 * 6.0) / 6.0);

    assert_eq!([&metrics["folds"][0]["origin"], &metrics["folds"][1]["origin"]], [3.0, 5.0]);
    assert_near(&metrics["folds"][0]["wape"], 8.0 / 14.0);
    assert_near(&metrics["steps"][0]["wape"], 7.0 / 25.0);
    assert_near(&metrics["steps"][1]["coverage"]["p84"], 2.0 / 3.0);
}

#[test]
fn series_are_found_however_time_is_written() {
    let calendar = "[tables.Week]\nsql = 'select distinct week, 10 * week as tick from Sales'\nkey = ['week']";
    let keyless = JOB.replace("key = [\"item\", \"week\"]\n", "");
    for (job, time) in [(format!("{JOB}{calendar}"), "Week.tick"), (keyless, "Sales.week")] {
        let shop = Shop::new(&SALES);
        shop.write("job.toml", &job);
        let manifest = shop.train(&[&format!("evaluate.time={time}"), ROLLING[1], ROLLING[2]]);
        assert_near(&manifest["metrics"]["naive_wape"], 32.0 / 44.0);
    }
}

#[test]
fn changing_held_out_targets_changes_no_forecast() {
    // The target enters by every door: a start value, an aggregate, a scan and the loss.
    let model = "
        observe Items
        target Sales.units
        param Items.level = avg(Sales.units)
        param gain = 0.3 in [0 .. 1]
        scan Sales {
            keep smooth = Items.level
            Sales.before = smooth
            smooth = smooth + gain * ((Sales.units ?? smooth) - smooth)
        }
        predict Sales.mean = Sales.before + 0.01 * sum(Sales.units)
        minimize (Sales.mean - Sales.units)^2";
    let shop = Shop::new(&SALES);
    shop.write("model.adsl", model);
    let settings = [&ROLLING[..], &["evaluate.refit=false", "retrain.warm_start=true"]].concat();
    let run = || (shop.train(&settings), shop.query("select * from outputs.sales order by 1, 2", &[]));
    let (before, forecasts) = run();
    shop.sell(&[("a", "2 4 6 8 70 1 ?"), ("b", "10 10 - - 2 800 ?")]);
    let (after, changed_forecasts) = run();
    assert_eq!((forecasts, &before["fingerprint"]), (changed_forecasts, &after["fingerprint"]));
    assert_eq!(before["metrics"]["folds"][0], after["metrics"]["folds"][0]);
    assert_ne!(before["metrics"]["wape"], after["metrics"]["wape"]);
}

#[test]
fn a_backtest_longer_than_the_data_is_refused_before_training() {
    let settings = [ROLLING[0], "evaluate.horizon=3", "evaluate.folds=2"];
    Shop::new(&SALES).command(&["check"], &settings).run().fails(2, &["holds out 6 times", "have 6 times"]);
}

#[test]
fn a_feature_made_from_the_target_is_warned_of() {
    let shop = Shop::new(&SALES);
    let items = "sql = 'select item, avg(units) as usual, length(item) as letters from Sales group by 1'";
    shop.write("job.toml", &JOB.replace("by = \"Sales\"", items));
    let warnings = |feature: &str| {
        shop.write("model.adsl", &MODEL.replace("= Items.level", &format!("= Items.level * {feature}")));
        shop.train(&[])["warnings"].clone()
    };
    assert_eq!(warnings("Items.letters"), json!([]));
    assert!(warnings("Items.usual")[0].as_str().unwrap().contains("`Items.usual` from the target `Sales.units`"));
}
