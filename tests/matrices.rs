//! Features in long form, and weights that all observations share.

use crate::support::{Run, Trained, Trial};

pub const NETWORK: &str = "observe Case; target Case.y
    param First.w = random.normal(0, 0.3); param Unit.bias = 0; param Second.w = random.normal(0, 0.3)
    Unit.activity = tanh(Unit.bias + sum(X.x * First.w by Unit))
    Class.score = sum(Unit.activity * Second.w by Class)
    predict Case.expected = sum(Class.class * exp(Class.score - logsumexp(Class.score)))
    minimize logsumexp(Class.score) - sum((Class.class == Case.y) * Class.score)
    penalize First.w^2; penalize Second.w^2";

const SOFTMAX: &str = "observe Case; target Case.y; param Direct.w = 0
    Class.score = sum(X.x * Direct.w by Class)
    predict Case.expected = sum(Class.class * exp(Class.score - logsumexp(Class.score)))
    minimize logsumexp(Class.score) - sum((Class.class == Case.y) * Class.score)";

const FEATURES: usize = 17;

/// Unless it `is_complete`, the table lacks one row, whose value would be zero.
pub fn features(model: &str, is_complete: bool) -> Trial {
    features_of(model, 203, is_complete)
}

fn features_of(model: &str, cases: usize, is_complete: bool) -> Trial {
    let tables = "
        Case = { path = 'cases.csv', key = ['case'] }
        X = { path = 'x.csv', key = ['case', 'feature'] }
        Feature = { by = 'X', key = ['feature'] }
        Unit = { sql = 'select value as unit from generate_series(1, 19)', key = ['unit'] }
        Class = { sql = 'select value as class from generate_series(0, 3)', key = ['class'] }
        First = { cross = ['Feature', 'Unit'] }
        Second = { cross = ['Class', 'Unit'] }
        Direct = { cross = ['Feature', 'Class'] }";
    let x = |case: usize, feature: usize| ((case * (feature + 3) * (feature + 7) + feature * case * case) as f64).sin();
    let class =
        |case| usize::from(x(case, 0) + x(case, 3) * x(case, 4) > 0.0) + 2 * usize::from(x(case, 1) > x(case, 99));
    let cells =
        (0..cases).flat_map(|case| (0..FEATURES).map(move |feature| (case, feature))).skip(usize::from(!is_complete));
    let cells = String::from_iter(cells.map(|(case, feature)| format!("{case},f{feature},{}\n", x(case, feature))));
    let labels = String::from_iter((0..cases).map(|case| format!("{case},{}\n", class(case))));
    Trial::new(tables, model)
        .file("x.csv", &format!("case,feature,x\n{cells}"))
        .file("cases.csv", &format!("case,y\n{labels}"))
}

fn explains(trials: &[Trial; 2], words: &str) -> [bool; 2] {
    trials.each_ref().map(|trial| trial.command(&["explain"]).run().succeeds().contains(words))
}

#[track_caller]
fn assert_alike(fits: &[Trained; 2], table: &str, column: &str, tolerance: f64) {
    let [dense, ragged] = fits.each_ref().map(|fit| fit.column(table, column));
    assert!(!dense.is_empty() && dense.len() == ragged.len());
    for (dense, ragged) in dense.into_iter().zip(ragged) {
        assert!((dense.unwrap() - ragged.unwrap()).abs() <= tolerance, "{table}.{column}: {dense:?} and {ragged:?}");
    }
}

#[test]
fn a_complete_table_gives_the_steps_of_a_ragged_one() {
    let trials = [true, false].map(|is_complete| {
        let unpenalized = NETWORK.split("penalize").next().unwrap();
        features(unpenalized, is_complete).train_with("epochs=5 batch=50 shards=1 estimator=plain precision=f64")
    });
    assert_eq!(explains(&trials, "Case × Feature"), [true, false]);
    trials[0].command(&["check", "--gradient"]).run().succeeds();
    let fits = trials.each_ref().map(|trial| trial.run(&mut trial.command(&[])));
    assert_alike(&fits, "parameters/first", "w", 1e-9);
    assert_alike(&fits, "parameters/second", "w", 1e-9);
    assert_alike(&fits, "outputs/case", "expected", 1e-9);
}

#[test]
fn a_complete_table_gives_the_optimum_and_the_errors_of_a_ragged_one() {
    let trial = |is_complete| {
        features(&format!("{SOFTMAX}; prior Direct.w ~ normal(0, 2)"), is_complete).set("infer.errors=model")
    };
    let trials = [true, false].map(trial);
    assert_eq!(explains(&trials, "by matrix products"), [true, false]);
    let fits = trials.each_ref().map(|trial| trial.run(&mut trial.command(&[])));
    assert!(fits.iter().all(|fit| fit.manifest["converged"] == true));
    assert_alike(&fits, "parameters/direct", "w", 1e-4);
    assert_alike(&fits, "parameters/direct", "w_se", 1e-4);
}

#[test]
fn explain_says_what_keeps_a_layer_from_matrix_products() {
    let obstacles = |model: &str, is_complete| {
        let plan = features(model, is_complete).command(&["explain"]).run().succeeds();
        Vec::from_iter(plan.lines().filter_map(|line| Some(line.strip_prefix("  no matrix products for ")?.to_owned())))
    };
    assert_eq!(obstacles(NETWORK, true), [""; 0]);
    assert_eq!(obstacles(NETWORK, false), ["First.w, as each observation looks up its own rows of Feature, through X"]);
    assert_eq!(
        obstacles(&NETWORK.replace("X.x * First.w", "tanh(X.x * First.w)"), true),
        [
            "First.w, as the loss does more with it than a few sums and products",
            "Second.w, as another matrix cannot have them"
        ]
    );
    assert_eq!(obstacles(&format!("{SOFTMAX}; param First.w = 1; penalize First.w^2"), true), [""; 0]);
    let recurrent =
        "\nscan Class { keep rank = 0; rank = rank + Class.score; Class.rank = rank }\nminimize Class.rank^2";
    assert_eq!(obstacles(&format!("{SOFTMAX}{recurrent}"), true), ["Direct.w, as the loss has a scan or a solver"]);
}

#[test]
fn matrix_products_have_one_set_of_bits() {
    let trial =
        features(NETWORK, true).train_with("epochs=3 shards=3 finish=30").set("evaluate.holdout=Case.case >= 180");
    let fingerprint =
        |flags: &[&str], simd| trial.run(trial.command(flags).env("ADSL_SIMD", simd)).manifest["fingerprint"].clone();
    assert_eq!(fingerprint(&["--threads", "3"], ""), fingerprint(&["--threads", "1", "--memory", "1MiB"], "scalar"));
}

#[test]
fn a_large_network_stops_early_and_says_so_unless_it_is_asked_to_go_on() {
    let trial = features_of(NETWORK, 900, true);
    let early = trial.run(&mut trial.command(&[]));
    assert!(early.manifest["converged"] == false && early.manifest["warnings"].to_string().contains("near an optimum"));
    let whole = trial.run(&mut trial.command(&["--set", "train.finish=5000"]));
    assert!(whole.manifest["converged"] == true && 1.5 * early.number("/passes") < whole.number("/passes"));
    assert!(early.number("/objective") < 1.02 * whole.number("/objective"));
}
