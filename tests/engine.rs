//! The engine as a library, through its public interface alone.

use std::sync::{Arc, Mutex};

use adsl_engine::{Builder, CancellationToken, Engine, Error, Explanation, Parameters, Phase};
use arrow::array::{ArrayRef, AsArray, Date32Array, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use crate::support::{Run, Trial};

const JOB: &str = "
    tables.Sales = { key = ['day', 'shop'] }
    tables.Shop = { by = 'Sales', key = ['shop'] }";
const MODEL: &str = "
    observe Sales
    target Sales.units
    param Shop.level = 1
    predict Sales.mean = Shop.level
    minimize (Sales.mean - Sales.units)^2";

fn sales(rows: &[(i64, &str, Option<f64>)]) -> RecordBatch {
    RecordBatch::try_from_iter([
        ("day", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef),
        ("Shop", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)))),
        ("units", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.2)))),
    ])
    .unwrap()
}

/// Shop a sells 2, 4 and 9, and shop b 10 each day.
fn shops() -> Builder {
    let a = sales(&[(1, "a", Some(2.0)), (2, "a", Some(4.0)), (3, "a", Some(9.0))]);
    let b = sales(&[(1, "b", Some(10.0)), (2, "b", Some(10.0)), (3, "b", Some(10.0))]);
    Engine::builder(JOB, MODEL).table("sales", [b]).table("Sales", [a])
}

fn levels(rows: &[(&str, f64)]) -> Result<Parameters, Error> {
    let table = RecordBatch::try_from_iter([
        ("shop", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef),
        ("level", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.1)))),
    ]);
    Parameters::from_tables([("Shop", table.unwrap())])
}

fn rounded(table: &RecordBatch, column: &str) -> Vec<f64> {
    table[column].as_primitive::<Float64Type>().values().iter().map(|value| (value * 1e3).round() / 1e3).collect()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, phrase: &str) {
    let error = outcome.err().expect("it should be refused");
    assert!(matches!(&error, Error::Invalid(message) if message.contains(phrase)), "{error:?}");
}

#[test]
fn a_fit_has_the_bits_and_the_tables_of_the_command_line() {
    for (case, table) in [("seasonal-cross", "sales"), ("smoothing-scan", "sales")] {
        let trial = Trial::copy_of(&format!("tests/cases/{case}"));
        let run = trial.run(&mut trial.command(&[]));
        let engine = Engine::builder_from_file(trial.path("job.toml")).threads(3).memory(0).build().unwrap();
        let fit = engine.fit().unwrap();
        assert_eq!(run.manifest["fingerprint"], fit.fingerprint);
        assert_eq!(run.manifest["metrics"], serde_json::to_value(&fit.metrics).unwrap());
        assert_eq!(run.table(&format!("outputs/{table}")), fit.outputs.table(table).unwrap());
        assert!(fit.parameters.tables().all(|(name, rows)| run.table(&format!("parameters/{name}")) == *rows));
        let parts = [engine.explain(Explanation::Plan), engine.explain_workers(std::num::NonZeroUsize::MIN)];
        assert_eq!(trial.command(&["explain"]).run().succeeds(), parts.map(Result::unwrap).join("\n"));
    }
}

#[test]
fn record_batches_give_the_bits_of_a_file() {
    let tables = "Sales = { path = 's.csv', key = ['day', 'shop'] }\nShop = { by = 'Sales', key = ['shop'] }";
    let trial = Trial::new(tables, MODEL).csv(&[("s", "day,shop,units 1,a,2 2,a,4 3,a,9 1,b,10 2,b,10 3,b,10")]);
    let fit = shops().build().unwrap().fit().unwrap();
    assert_eq!(rounded(fit.parameters.table("Shop").unwrap(), "level"), [5.0, 10.0]);
    assert_eq!((fit.observations, fit.converged), (6, Some(true)));
    assert_eq!(trial.run(&mut trial.command(&[])).manifest["fingerprint"], fit.fingerprint);
}

#[test]
fn a_backtest_hides_its_targets_and_the_final_fit_has_them() {
    let engine = shops().set("evaluate.time=Sales.day").set("evaluate.horizon=1").build().unwrap();
    let fit = engine.fit().unwrap();
    let metrics = engine.backtest().unwrap();
    // Shop a's forecast for day 3 is 3.
    assert!((metrics.all.wape - 6.0 / 19.0).abs() < 1e-4, "{metrics:?}");
    assert_eq!(fit.metrics.unwrap().all.wape, metrics.all.wape);
    assert_eq!(rounded(&fit.outputs.table("Sales").unwrap(), "mean"), [5.0, 10.0, 5.0, 10.0, 5.0, 10.0]);
    assert_refused(shops().build().unwrap().backtest(), "[evaluate]");
}

#[test]
fn a_warm_start_begins_where_a_fit_ended() {
    let engine = shops().build().unwrap();
    let cold = engine.fit().unwrap();
    let warm = engine.fit_from(&cold.parameters).unwrap();
    let one_pass = shops().set("train.epochs=0").set("train.finish=1").build().unwrap();
    assert_eq!(one_pass.fit_from(&cold.parameters).unwrap().objective, cold.objective);
    assert_eq!(rounded(warm.parameters.table("shop").unwrap(), "level"), [5.0, 10.0]);

    let unmoved = shops().set("train.epochs=0").build().unwrap().fit_from(&levels(&[("b", 7.0), ("z", 3.0)]).unwrap());
    let unmoved = unmoved.unwrap();
    assert_eq!(rounded(unmoved.parameters.table("shop").unwrap(), "level"), [1.0, 7.0]);
    assert_eq!(unmoved.warnings, ["keys of `shop` that are new since the earlier fit, and take start values: 1"]);
    assert!(warm.warnings.is_empty());
    assert!(engine.fit_from(&Parameters::default()).unwrap().warnings[0].contains("no values for `shop.level`"));
}

#[test]
fn a_prediction_matches_keys_and_needs_no_target() {
    let fit = shops().build().unwrap().fit().unwrap();
    let tomorrow = Engine::builder(JOB, MODEL).table("Sales", [sales(&[(4, "b", None), (4, "new", None)])]);
    let tomorrow = tomorrow.build().unwrap();
    let saved = Parameters::from_tables(fit.parameters.tables().map(|(name, rows)| (name, rows.clone()))).unwrap();
    for parameters in [&fit.parameters, &saved] {
        let outputs = tomorrow.predict(parameters).unwrap();
        assert_eq!(rounded(&outputs.table("sales").unwrap(), "mean"), [10.0, 1.0]);
        assert!(outputs.warnings()[0].ends_with("take start values: 1"));
    }
    assert_refused(tomorrow.predict(&Parameters::default()), "no values for `shop.level`");
    assert_refused(tomorrow.predict(&levels(&[("b", 1.0), ("b", 2.0)]).unwrap()), "several rows for one key");
    assert_refused(levels(&[("a", 1.0), ("b", f64::NAN)]), "in row 2");
}

#[test]
fn saved_parameters_match_as_a_data_frame_gives_them_back_or_are_refused() {
    let days: ArrayRef = Arc::new(Date32Array::from(vec![20_000, 20_001]));
    let engine =
        Engine::builder("tables.Day.key = ['day']", "observe Day\nparam Day.a = 0\noutput b = Day.a\nminimize 0");
    let engine = engine.table("Day", RecordBatch::try_from_iter([("day", days.clone())])).build().unwrap();
    let predict = |columns: Vec<(&str, ArrayRef)>| {
        engine.predict(&Parameters::from_tables([("day", RecordBatch::try_from_iter(columns).unwrap())])?)?.table("day")
    };
    let values: ArrayRef = Arc::new(Float64Array::from(vec![3.0, 4.0]));
    for kind in [DataType::Date64, DataType::Timestamp(TimeUnit::Nanosecond, None), DataType::Utf8] {
        let outputs = predict(vec![("Day", cast(&days, &kind).unwrap()), ("A", values.clone())]);
        assert_eq!(rounded(&outputs.unwrap(), "b"), [3.0, 4.0], "{kind}");
    }
    let integers = cast(&values, &DataType::Int64).unwrap();
    assert_refused(predict(vec![("day", days.clone()), ("a", integers)]), "must have the key (day)");
    let holed = Arc::new(Date32Array::from(vec![Some(20_000), None]));
    assert_refused(predict(vec![("day", holed), ("a", values)]), "`day` is null");
}

#[test]
fn progress_comes_for_each_round_and_iteration() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let notes = seen.clone();
    let builder = shops().set("train.epochs=3").set("train.finish=50");
    builder.on_progress(move |progress| notes.lock().unwrap().push(*progress)).build().unwrap().fit().unwrap();
    let seen = Vec::from_iter(seen.lock().unwrap().iter().map(|p| (p.phase, p.done, p.total, p.has_ended)));
    let epochs = [1, 2, 3].map(|done| (Phase::Epochs, done, 3, false));
    let [first, iterations @ .., ended] = &seen[3..] else { panic!("{seen:?}") };
    assert_eq!((&seen[..3], first), (&epochs[..], &(Phase::Finish, 1, 50, false)));
    assert!(iterations.is_sorted_by(|a, b| a.1 < b.1) && iterations.iter().all(|iteration| !iteration.3));
    assert_eq!(*ended, (Phase::Finish, iterations[iterations.len() - 1].1, 50, true));
}

#[test]
fn a_progress_callback_may_call_an_engine_and_a_short_fit_says_so() {
    let other = shops().build().unwrap();
    let short = shops().set("train.epochs=2").on_progress(move |_| assert_eq!(other.check().unwrap().observations, 6));
    assert!(short.build().unwrap().fit().unwrap().warnings[0].contains("still moving"));
}

#[test]
fn a_cancelled_fit_runs_no_further_round() {
    let (token, rounds) = (CancellationToken::new(), Arc::new(Mutex::new(0)));
    let (stop, counted) = (token.clone(), rounds.clone());
    let engine = shops().set("train.epochs=1000000").cancel_with(token).on_progress(move |progress| {
        *counted.lock().unwrap() = progress.done;
        if progress.done == 5 {
            stop.cancel();
        }
    });
    let engine = engine.build().unwrap();
    assert!(matches!(engine.fit(), Err(Error::Cancelled(_))));
    assert_eq!(*rounds.lock().unwrap(), 5);
    assert!(matches!(engine.check(), Err(Error::Cancelled(_))));
}

#[tokio::test]
async fn fits_run_side_by_side_and_inside_a_runtime() {
    let engine = shops().set("train.epochs=500").set("evaluate.holdout=Sales.day == 3").build().unwrap();
    let fingerprint = engine.fit().unwrap().fingerprint;
    std::thread::scope(|scope| {
        let fits = [(); 3].map(|()| scope.spawn(|| engine.fit().unwrap().fingerprint));
        assert!(fits.into_iter().all(|fit| fit.join().unwrap() == fingerprint));
    });
}

#[test]
fn bad_input_names_its_cause() {
    let fit = |builder: Builder| builder.build().and_then(|engine| engine.fit());
    assert_refused(fit(shops().table("Sale", [])), "did you mean `Sales`");
    assert_refused(fit(Engine::builder(JOB, MODEL).table("Sales", [])), "no record batch");
    assert_refused(fit(shops().set("train.epoch=1")), "epochs");
    let rows = sales(&[(1, "a", Some(2.0))]);
    let narrow = rows.project(&[0, 1]).unwrap();
    assert_refused(fit(Engine::builder(JOB, MODEL).table("Sales", [narrow.clone()])), "units");
    assert_refused(fit(Engine::builder(JOB, MODEL).table("Sales", [rows, narrow])), "record batch 2");
    let unknown = sales(&[(4, "a", Some(f64::NAN))]);
    assert_refused(fit(shops().table("Sales", [unknown])), "make a target that is not known null");
    assert_refused(fit(Engine::builder(MODEL, JOB)), "the job's text");
    assert_refused(fit(shops()).unwrap().outputs.table("Shop"), "no outputs in `Shop`");
}
