//! What a fit says when a parameter has no best value, or many, or was never trained.

use std::fs;

use super::{of_range, of_rows};
use crate::support::Trial;

#[test]
fn separation_runs_off_to_infinity() {
    let trial = of_range(20, 1, "t > 9 as y", "param a = 0; param b = 0; minimize -loglik.bernoulli(a + b * R.t, R.y)");
    let trained = trial.fit().warns(&["`a` runs off to infinity", "`b` runs off to infinity"]);
    assert_eq!(trained.manifest["converged"], false);
    let report = fs::read_to_string(
        trial.path(&format!("store/runs/{}/report.html", trained.manifest["run"].as_str().unwrap())),
    );
    assert!(report.unwrap().contains("<code>a</code> runs off to infinity"));
}

#[test]
fn a_group_without_sales_runs_off_and_the_rest_is_fitted() {
    let model = "param G.level = 0; param b = 0 # → 0.1; minimize -loglik.poisson(exp(G.level + b * R.t), R.y)";
    of_range(40, 4, "g * exp(0.1 * t) as y", model).holds().warns(&["`G.level` runs off to infinity in 1 row (g = 0)"]);
}

/// Only together can the two lower the mean of the zeros, and leave all others as they are.
#[test]
fn parameters_of_two_tables_run_off_together() {
    let model = "param G.level = 0; param b = 0; minimize -loglik.poisson(exp(G.level + b * R.x), R.y)";
    let columns = "case when g = 0 and t < 5 then 1 else 0 end + (g = 0)::int as x, case when g = 0 and t < 5 then 0 else 1 + t % 3 end as y";
    of_range(40, 4, columns, model)
        .fit()
        .warns(&["`b` runs off to infinity", "`G.level` runs off to infinity in 1 row (g = 0)"]);
}

#[test]
fn a_series_that_fits_exactly_does_not_stop_the_others() {
    let columns =
        "case g when 0 then 42 when 1 then 0.1 * t else 5 * t + (t in (0, 3))::int - (t in (1, 2))::int end as y";
    for (bounds, loss) in [
        ("", "-loglik.normal(fit, exp(G.s), R.y)"),
        ("in [0 ..]", "-loglik.normal(fit, G.s, R.y)"),
        ("", "((R.y - fit) / exp(G.s))^2 / 2 + G.s"),
    ] {
        let model = format!(
            "param G.level = avg(R.y); param G.slope = 0 # → 0 0.1 5; param G.s = 2 {bounds}
             fit = G.level + G.slope * R.t; minimize {loss}"
        );
        of_range(24, 3, columns, &model).holds().warns(&["`G.s` runs off to infinity in 2 rows (g = 0; g = 1)"]);
    }
    let shared = "param G.level = avg(R.y); param slope = 0 # → 5; param G.s = 2
                  minimize -loglik.normal(G.level + slope * R.t, exp(G.s), R.y)";
    let rows = [(0, 7, 0.0, 1.0), (1, 0, 0.0, 1.0), (1, 1, 0.0, 4.0), (1, 2, 0.0, 9.0), (1, 3, 0.0, 16.0)];
    of_rows(&rows, shared).holds().warns(&["`G.s` runs off to infinity in 1 row (g = 0)"]);
}

#[test]
fn a_bare_parameter_that_others_make_up_for_is_not_identified_but_an_intercept_may_be() {
    let fit =
        |model: &str| of_range(60, 5, "g * g as size, 2.0 * t + 1 as twice, sin(i::double) + t as y", model).fit();
    fit("param G.a = 0; param b = 0; param c = 0; minimize (G.a + b * R.size + c * R.t - R.y)^2")
        .warns(&["`b` is not identified"]);
    let twins = fit("param a = 0; param b = 0; param c = 0; minimize (a + b * R.t + c * R.twice - R.y)^2");
    twins.warns(&["`b` is not identified", "`c` is not identified"]);
    fit("param a = 1; param b = 2; minimize (a * b * R.t - R.y)^2").warns(&["`a` is not identified"]);
    fit("param base = 0; param G.a = 0; param T.b = 0; minimize (base + G.a + T.b - R.y)^2").assert_healthy();
    fit("param base = 1; param G.a = 1; param c = 0; minimize (base * G.a * exp(c * R.t) - R.y)^2").assert_healthy();
}

#[test]
fn a_scale_that_is_learned_by_a_penalty_ends_on_its_bound() {
    let model =
        "param G.u = 0; param sd = 0.5 in [0.001 ..]; minimize (G.u - R.y)^2 / 2; penalize -loglik.normal(0, sd, G.u)";
    of_range(60, 30, "sin(i::double) as y", model)
        .fit()
        .warns(&["the learned scale `sd` ends on its bound", "write `prior`"]);
}

#[test]
fn a_kink_that_is_written_with_if_is_not_called_converged() {
    let model = "param a = 0; param b = 0; d = R.y - a - b * R.t; minimize if d > 0 then 0.9 * d else -0.1 * d";
    let trained = of_range(50, 1, "3 * t + 10 * sin(i::double) as y", model).fit().warns(&["passes"]);
    assert_eq!(trained.manifest["converged"], false);
}

#[test]
fn an_untrained_row_ends_at_the_minimum_of_its_penalties() {
    let model = "target R.y where R.g < 2
                 param G.a = random.normal(0, 1) # → 0.5 1.5 2
                 param G.b = 3 # → 0 0 0
                 param G.c = 3 in [1 ..] # → 1 1 1
                 predict R.p = G.a
                 minimize (G.a - R.y)^2
                 penalize (G.a - G.g)^2 + abs(G.b) + exp(G.c)";
    of_range(3, 3, "g + 1.0 as y", model).holds().assert_healthy();
}

#[test]
fn an_output_that_reads_an_untrained_row_is_named() {
    let model = |effect: &str| {
        format!("target R.y where R.g < 3; param G.level = 0; predict R.p = {effect}; minimize (G.level - R.y)^2")
    };
    let fit = |effect| of_range(8, 4, "1.0 as y", &model(effect)).fit();
    fit("exp(G.level)").warns(&["an output reads `G.level` where it was never trained in 1 row (g = 3)"]);
    fit("G.level * (R.g < 3)").assert_healthy();

    // Every observation loads the last week, but none knows its sales.
    let weeks =
        "observe Items; target Sales.units where Week.week < 10; param Week.level = 1; predict Sales.p = Week.level
                 minimize (Sales.p - Sales.units)^2";
    Trial::shop(weeks).fit().warns(&["`Week.level` where it was never trained in 1 row (week = 10)"]);
}

#[test]
fn a_warm_start_carries_over_only_what_was_trained() {
    let model = |start: u32, known: &str| {
        format!(
            "observe R\ntarget R.y where {known}\nparam G.level = {start}\npredict R.p = G.level\nminimize (R.p - R.y)^2"
        )
    };
    let mut trial = of_range(3, 3, "g + 1.0 as y", "").set("retrain.warm_start=true");
    for (start, known, expected) in
        [(10, "R.g < 2", [1.0, 2.0, 10.0]), (500, "R.g < 1", [1.0, 2.0, 500.0]), (7, "R.g < 1", [1.0, 2.0, 7.0])]
    {
        trial = trial.file("model.adsl", &model(start, known));
        let levels = trial.fit().warns(&["never trained in 1 row (g = 2)"]).values("g.level");
        assert!(levels.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9), "{levels:?}");
    }
}

#[test]
fn a_negative_sd_gives_no_quantile() {
    let model = "target R.y where R.t < 10; param a = 20; param b = -1; param spread = 0.1 in [0.01 ..]
                 predict R.fit = a + b * R.t
                 output «R.p90» = quantile.normal(R.fit, spread * R.fit, 0.9)
                 minimize -loglik.normal(R.fit, spread * R.fit, R.y)";
    of_range(23, 1, "20.5 - t + 0.01 * (t % 2) as y", model).is_refused(&["2 rows (i = 21; i = 22)", "`sd`"]);
}

#[test]
fn a_saturated_curve_is_named_unless_it_is_right() {
    let model = "param G.cap = 1; param G.k = 0.1; param G.middle = 0
                 minimize (G.cap * sigmoid(G.k * (R.t - G.middle)) - R.y)^2";
    let trial =
        of_range(600, 20, "power(1.8, g) / (1 + exp(-0.7 * (t - 14))) * (1 + 0.01 * sin(i::double)) as y", model);
    let trained = trial.fit();
    let wrong = trained.values("g.middle").into_iter().filter(|middle| (middle - 14.0).abs() > 0.5).count();
    assert_eq!(wrong == 0, trained.manifest["converged"] == true, "{wrong} are wrong:\n{}", trained.log);

    // All observations are far to the left of the start, where the curve is flat.
    let flat = "param a = 1; param b = 1000; minimize (a + exp(-(R.t - b)^2) - R.y)^2";
    assert_eq!(
        of_range(9, 1, "exp(-1.0 * (t - 4) * (t - 4)) as y", flat).fit().warns(&["`b`"]).manifest["converged"],
        false
    );
}

#[test]
fn a_factor_beside_a_prior_and_a_missing_minus_are_explained() {
    let fit = |model| of_range(40, 8, "g + sin(i::double) as y", model).fit();
    fit("param G.z = 0; param sd = 1; prior G.z ~ normal(0, 1); minimize (sd * G.z - R.y)^2")
        .warns(&["`normal(0, sd)`"]);
    fit("param a = 0; minimize loglik.normal(a, 1, R.y)").warns(&["is a minus missing"]);
}
