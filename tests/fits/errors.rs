//! `[infer]`, against closed forms and simulations; and the scores of chances.

use super::{normals, of_range, of_rows};
use crate::support::{Run, Trained, Trial};

/// Asserts that the 95% intervals of a parameter's rows cover the `truth` 93 to 97% of the time.
#[track_caller]
pub fn assert_coverage(trained: &Trained, name: &str, truth: &[f64]) {
    let (values, errors) = (trained.values(name), trained.values(&format!("{name}_se")));
    let covered = (0..truth.len()).filter(|&row| (values[row] - truth[row]).abs() < 1.96 * errors[row]).count();
    let share = covered as f64 / truth.len() as f64;
    println!("the intervals of {name} cover {share}");
    assert!((0.93..=0.97).contains(&share), "{name}: {share}");
}

fn with_errors(trial: Trial, kind: &str) -> Trial {
    let trial = trial.set(&format!("infer.errors={kind}"));
    if kind == "clustered" { trial.set("infer.cluster=R.t") } else { trial }
}

/// With the groups' means taken out, a slope is that of one column.
#[test]
fn a_slope_beside_fixed_effects_has_the_textbooks_errors() {
    let mut draw = normals(5);
    let rows = Vec::from_iter(
        (0..200).map(|i| (i / 10, i % 7, draw(), draw())).map(|(g, t, x, e)| (g, t, x, g as f64 + 2.0 * x + x * e)),
    );
    let centred = |of: fn(&(usize, usize, f64, f64)) -> f64| {
        Vec::from_iter(rows.iter().map(|row| of(row) - rows[row.0 * 10..][..10].iter().map(of).sum::<f64>() / 10.0))
    };
    let (x, y) = (centred(|row| row.2), centred(|row| row.3));
    let squares: f64 = x.iter().map(|x| x * x).sum();
    let slope = x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>() / squares;
    let sandwich = |clusters: usize| {
        let score =
            |cluster: usize| (cluster..200).step_by(clusters).map(|i| x[i] * (y[i] - slope * x[i])).sum::<f64>();
        (0..clusters).map(|cluster| score(cluster).powi(2)).sum::<f64>().sqrt() / squares
    };
    let model = "param base = 0; param G.a = 0; param b = 0; minimize -loglik.normal(base + G.a + b * R.x, 1, R.y)";
    for (kind, expected) in [("model", squares.sqrt().recip()), ("robust", sandwich(200)), ("clustered", sandwich(7))] {
        let trial = with_errors(of_rows(&rows, model), kind);
        let trained = trial.fit().assert_healthy();
        trained.is_near("b", slope, 1e-7);
        trained.is_near("b_se", expected, 1e-6);
        assert!(
            trained.values("g.a_se").iter().chain(&trained.values("base_se")).all(|error| error.is_nan()),
            "not identified"
        );
        let found = trial.command(&["query", "--format", "csv", "select b_se from parameters.scalar"]).run().succeeds();
        assert_eq!(found.lines().nth(1).unwrap().parse(), Ok(trained.values("b_se")[0]));
    }
}

#[test]
fn intervals_cover_the_truth_when_the_errors_allow_for_the_noise() {
    let mut draw = normals(6);
    let truth = Vec::from_iter((0..2000).map(|_| draw()));
    for kind in ["model", "robust", "clustered"] {
        let mut rows = Vec::new();
        for (g, cluster) in (0..truth.len()).flat_map(|g| (0..40).map(move |cluster| (g, g * 40 + cluster))) {
            let shock = draw();
            for x in [draw(), draw()].map(|x| 2.0 + x) {
                let noise = match kind {
                    "model" => draw(),
                    "robust" => x * draw(),
                    _ => 2.0 * shock + draw(),
                };
                rows.push((g, cluster, x, truth[g] * x + noise));
            }
        }
        let trial = with_errors(of_rows(&rows, "param G.b = 0; minimize -loglik.normal(G.b * R.x, 1, R.y)"), kind);
        let trained = trial.fit().assert_healthy();
        assert_coverage(&trained, "g.b", &truth);
        assert_eq!(trained.manifest["infer"]["estimated"]["G.b"].is_null(), kind == "model");
    }
}

#[test]
fn a_bound_a_zero_and_a_kink_have_no_error() {
    let fit = |model: &str| with_errors(of_range(12, 3, "4.0 * g + t % 2 as y", model), "model");
    let bounded = fit("param G.a = 0 in [.. 6]; minimize (G.a - R.y)^2 / 2; penalize 3 * abs(G.a)");
    assert_eq!(bounded.fit().column("parameters/g", "a_se"), [None, Some(0.5), None]);
    let median = fit("param q = 0; minimize pinball(0.3, q, R.y)");
    assert!(median.fit().warns(&["lies on a kink"]).values("q_se")[0].is_nan());
}

#[test]
fn errors_do_not_trouble_a_warm_start_or_a_prediction() {
    let model = "target R.y; param base = 0; param G.a = 0; predict R.p = base + G.a; minimize (R.p - R.y)^2";
    let trial = with_errors(of_range(12, 3, "i as y", model), "robust").set("retrain.warm_start=true");
    trial.fit();
    assert_eq!(trial.fit().assert_healthy().manifest["warm_start"]["dropped"], serde_json::json!([]));
    trial.command(&["predict", "--out", "again"]).run().succeeds();
}

#[test]
fn errors_that_cannot_be_had_are_refused() {
    let shop =
        |loss: &str| Trial::shop(&format!("observe Items; param a = 0; minimize {loss}")).set("infer.errors=clustered");
    let clustered = |loss, cluster: &str| shop(loss).set(&format!("infer.cluster={cluster}"));
    clustered("a^2", "Orders.quantity").is_refused(&["`infer.cluster` varies within a row of Items", "^^^"]);
    clustered("a^2", "Items.shop").is_refused(&["infer.cluster", "^^^"]);
    clustered("(a - 1)^2", "Items.price > 0").is_refused(&["is the same for all observations"]);
    clustered("«round(a)»", "Items.store").is_refused(&["`[infer]` needs the curvature", "draws or rounds"]);
    clustered("(a - «random.normal(0, 1)»)^2", "Items.store").is_refused(&["draws or rounds"]);
    clustered("a^2; param a_se = 0", "Items.store").is_refused(&["`a_se`, and that name is taken"]);
    shop("a^2").is_refused(&["need `infer.cluster`"]);
}

#[test]
fn zeros_and_ones_are_scored_by_log_loss_and_auc() {
    // The held-out chances are 0.2, 0.4, 0.4 and 0.8, and the outcomes 0, 0, 1 and 1.
    let model = "target R.y; param a = 0; predict R.p = R.chance; minimize (a - R.y)^2";
    let fit = |outcome: &str| {
        let columns = format!("[0.5, 0.2, 0.4, 0.4, 0.8][i + 1] as chance, {outcome} as y");
        of_range(5, 1, &columns, model).set("evaluate.holdout=R.i > 0").fit()
    };
    let trained = fit("i > 2");
    assert_eq!(trained.number("/metrics/auc"), 0.875);
    assert!((trained.number("/metrics/log_loss") + (0.8_f64 * 0.6 * 0.4 * 0.8).ln() / 4.0).abs() < 1e-12);
    assert!(["auc", "log_loss"].iter().all(|name| fit("i").manifest["metrics"].get(name).is_none()));
}

#[test]
fn erf_tan_atan_and_atan2_have_their_values_and_slopes() {
    let model = "R.x = R.i - 1.0
                 output R.e = erf(R.x)                             # → -0.8427008 0 0.8427008
                 output R.de = derivative(R.e, R.x)                # → 0.4151075 1.1283792 0.4151075
                 output R.tangent = tan(R.x)                       # → -1.5574077 0 1.5574077
                 output R.a = atan(R.x)                            # → -0.7853982 0 0.7853982
                 output R.above = atan2(2, R.x)                    # → 2.0344439 1.5707963 1.1071487
                 output R.turn = derivative(R.above, R.x)          # → -0.4 -0.5 -0.4
                 output R.behind = atan2(R.x, -2)                  # → -2.6779450 3.1415927 2.6779450
                 output R.origin = atan2(R.x, R.x)                 # → -2.3561945 0 0.7853982
                 minimize 0";
    of_range(3, 1, "0 as y", model).holds();
}

#[test]
fn a_row_with_one_cluster_has_no_error() {
    let trial = of_range(
        30,
        3,
        "case when g = 0 then -1 else t end as c, sin(i::double) as y",
        "param G.a = 0; minimize (G.a - R.y)^2",
    );
    let trial = trial.set("infer.errors=clustered").set("infer.cluster=R.c");
    assert!(matches!(trial.fit().column("parameters/g", "a_se")[..], [None, Some(0.1..), Some(0.1..)]));
}
