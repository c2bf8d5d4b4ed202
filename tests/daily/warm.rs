use serde_json::json;

use super::{MODEL, ROLLING, Shop};

const WARM: &str = "retrain.warm_start=true";
/// Publishes the start values.
const IDLE: [&str; 2] = [WARM, "train.epochs=0"];

#[test]
fn two_warm_epochs_are_one_run_of_two() {
    for optimizer in ["train.optimizer=adam", "train.optimizer=momentum", "train.optimizer=adagrad"] {
        let shop = Shop::new(&[("a", "2 4 6"), ("b", "7 9 8")]);
        let train = |more: &[&str]| {
            let settings = [optimizer, "train.schedule=constant", "train.shuffle=false", "train.batch=2"];
            shop.train(&[&settings, more].concat())["fingerprint"].clone()
        };
        let (both, first) = (train(&["train.epochs=2"]), train(&["train.epochs=1"]));
        assert_ne!(first, both);
        assert_eq!(train(&["train.epochs=1", WARM]), both);
    }
}

#[test]
fn an_absent_key_keeps_its_value_for_the_day_it_returns() {
    let shop = Shop::new(&[("7", "2 4"), ("x", "7 9")]);
    assert_eq!(shop.train(&[WARM])["warm_start"], json!(null));
    // Without `x`, the keys are read as integers.
    shop.sell(&[("5", "1 1"), ("7", "0 1")]);
    assert_eq!(shop.train(&IDLE)["keys"], json!({"items": {"new": 1, "returned": 0, "missing": 1}}));
    assert_eq!(shop.levels(), "5,1.0 7,3.0");
    shop.train(&IDLE);
    shop.sell(&[("7", "1 1"), ("x", "1 1")]);
    assert_eq!(shop.train(&IDLE)["keys"], json!({"items": {"new": 0, "returned": 1, "missing": 1}}));
    assert_eq!(shop.levels(), "7,3.0 x,8.0");
}

#[test]
fn a_changed_model_keeps_the_parameters_that_match() {
    let shop = Shop::new(&[("a", "2 4"), ("b", "7 9")]);
    shop.write("model.adsl", &format!("{MODEL}param old = 0\npenalize old^2"));
    let first = shop.train(&[]);
    shop.write(
        "model.adsl",
        &format!("{}param young = 0\npenalize young^2", MODEL.replace("= 1\n", "= 1 in [.. 5]\n")),
    );
    let expected = json!({"from": first["run"], "kept": ["items.level"], "new": ["young"], "dropped": ["old"]});
    assert_eq!(shop.train(&IDLE)["warm_start"], expected);
    assert_eq!(shop.levels(), "a,3.0 b,5.0");
}

#[test]
fn a_warm_start_goes_straight_to_the_finish_and_its_folds_start_cold() {
    let shop = Shop::new(&[("a", "2 4 6 8 7"), ("b", "9 8 9 9 8")]);
    shop.train(&ROLLING);
    shop.sell(&[("a", "2 4 6 8 7 3"), ("b", "9 8 9 9 8 11")]);
    let warm = shop.train(&[&ROLLING[..], &[WARM]].concat());
    assert_eq!(shop.levels(), "a,5.0 b,9.0");
    let cold = shop.train(&ROLLING);
    assert_eq!((&warm["settings"]["epochs"], &warm["metrics"]), (&json!(0), &cold["metrics"]));
    let first_objective = |run: &serde_json::Value| run["objectives"][0].as_f64().unwrap();
    assert!(3.0 * first_objective(&warm) <= first_objective(&cold));
}
