//! NIST's nonlinear regressions, against their certified values.

use std::fs;

use serde_json::Value;

use crate::support::{Trial, repository};

fn problems() -> impl Iterator<Item = (String, Value)> {
    let all: Value = serde_json::from_slice(&fs::read(repository("tests/nist/certified.json")).unwrap()).unwrap();
    all.as_object().unwrap().clone().into_iter()
}

#[test]
fn both_starts_of_all_27_reach_four_digits_of_every_parameter() {
    assert_eq!(problems().count(), 27);
    for ((name, problem), model) in problems().flat_map(|problem| ["model", "start2"].map(|it| (problem.clone(), it))) {
        let trial = Trial::copy_of(&format!("tests/nist/{name}")).set(&format!("model={model}.adsl"));
        let trained = trial.fit().assert_healthy();
        for (place, certified) in problem["certified"].as_array().unwrap().iter().enumerate() {
            let found = trained.values(&format!("b{}", place + 1))[0];
            assert!(
                (found / certified.as_f64().unwrap() - 1.0).abs() < 1e-4,
                "{name} from {model}: {found}, not {certified}"
            );
        }
    }
}

#[test]
fn a_start_at_the_optimum_stays_there() {
    let model = "observe D
        param b1 = 0.16657666537     # → 0.16657666537
        param b2 = 0.0051653291286   # → 0.0051653291286
        param b3 = 0.012150007096    # → 0.012150007096
        minimize (exp(-b1 * D.x) / (b2 + b3 * D.x) - D.y)^2";
    let data = fs::read_to_string(repository("tests/nist/Chwirut2/data.csv")).unwrap();
    let trained = Trial::new("D = { path = 'd.csv' }", model).file("d.csv", &data).holds_within(1e-8).assert_healthy();
    assert!((trained.number("/objective") - 513.048_029_41).abs() < 1e-7);
}
