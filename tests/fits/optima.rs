//! Optima that are known by construction, and that are hard to reach.

use super::{normals, of_range, of_rows};

/// In each four values of `t`, this is orthogonal to 1, t and t².
const NOISE: &str = "case t % 4 when 0 then -1.0 when 1 then 3 when 2 then -3 else 1 end";

#[test]
fn polynomials_in_raw_dates() {
    let model = "param a = 0; param b = 0; param c = 0 # → 0.1
                 minimize (a + b * R.day + c * R.day^2 - R.y)^2";
    let columns = format!("20000 + t as day, 100 + 0.1 * (t - 30) * (t - 30) + {NOISE} as y");
    let trained = of_range(60, 1, &columns, model).holds().assert_healthy();
    assert!((trained.number("/objective") - 300.0).abs() < 1e-5);

    let cubic = "param a = 0; param b = 0; param c = 0; param d = 0 # → 0.5
                 minimize (a + b * R.day + c * R.day^2 + d * R.day^3 - R.y)^2";
    of_range(400, 1, "20000.0 + t as day, 0.5 * t * t * t + t % 2 as y", cubic).holds_within(1e-4).assert_healthy();

    let by_group = "param G.a = 0; param b = 0; param c = 0 # → 0.1
                    minimize (G.a + b * R.day + c * R.day^2 - R.y)^2";
    of_range(180, 3, &columns.replace("100 +", "100 * g +"), by_group).holds_within(1e-5).assert_healthy();
}

#[test]
fn billions_keep_their_last_digits() {
    let model = "param G.level = 0 # → 1234567892 2469135784; minimize (G.level - R.y)^2";
    let trained = of_range(8, 2, &format!("1234567892 * (g + 1) + {NOISE} as y"), model).holds_within(1e-14);
    assert!((trained.assert_healthy().number("/objective") - 40.0).abs() < 1e-9);
}

#[test]
fn counts_in_the_billions_have_a_likelihood_below_one() {
    let model = "param level = log(avg(R.y)) # → 21.416413; param dispersion = 2 in [1.01 ..]
                 minimize -loglik.negbin(exp(level), dispersion, R.y)";
    let trial = of_range(60, 1, &format!("2e9 + 1e5 * ({NOISE}) as y"), model);
    let trained = trial.holds().assert_healthy();
    // So many counts are normal, with a variance of 5e10.
    trained.is_near("dispersion", 25.0, 1e-2);
    assert!((trained.number("/objective") - 30.0 * (1.0 + (std::f64::consts::TAU * 5e10).ln())).abs() < 1e-2);
}

#[test]
fn small_series_beside_huge_ones() {
    let columns = "exp(1 + 9.5 * g + 0.03 * t) as y";
    for (start, growth) in
        [("0", "G.growth = 0 # → 0.03 0.03 0.03"), ("log(avg(R.y))", "growth = 0 # → 0.03"), ("25", "G.growth = 0")]
    {
        let name = growth.split(' ').next().unwrap();
        let model = format!(
            "param G.level = {start} # → 1 10.5 20; param {growth}; minimize (exp(G.level + {name} * R.t) - R.y)^2"
        );
        of_range(60, 3, columns, &model).holds().assert_healthy();
    }
}

#[test]
fn a_count_that_grows_with_a_column_in_the_thousands() {
    let model =
        "param a = 0 # → 1; param b = 0 # → 0.002; minimize -loglik.poisson(exp(a + b * R.x), exp(1 + R.x / 500))";
    of_range(200, 1, "20 * i as x", model).holds().assert_healthy();
}

#[test]
fn epochs_that_diverge_are_dropped() {
    let model = "param G.a = 1; param b = 0 # → 0.002; minimize (G.a * exp(b * R.x) - (1 + R.g) * exp(R.x / 500))^2";
    let trained = of_range(200, 2, "20 * i as x", model).holds().assert_healthy();
    assert!(trained.log.contains("the epochs diverged"), "{}", trained.log);
}

#[test]
fn equal_starts_and_zeros_leave_their_saddles() {
    for start in ["0", "0.1"] {
        let parameters = ["G.a", "G.b", "T.a", "T.b"].map(|name| format!("param {name} = {start}")).join("; ");
        let model = format!("{parameters}; minimize (G.a * T.a + G.b * T.b - R.y)^2");
        let trial = of_range(80, 8, "sin(g + 2.0 * t) as y", &model);
        assert!(trial.fit().assert_healthy().number("/objective") < 1e-12, "the table has rank 2");
    }
    let model = "param a = 0; output size = abs(a) # → 2 2; minimize (a^2 - 4)^2";
    of_range(2, 1, "0 as y", model).holds().assert_healthy();
}

#[test]
fn an_abs_penalty_gives_exact_zeros() {
    let model = "param G.b = 0.3 # → -1.5 -0.5 0 0 0.5; minimize (G.b - R.y)^2 / 2; penalize abs(G.b)";
    let trial = of_range(5, 5, "g - 2.5 as y", model);
    let trained = trial.holds_within(1e-12).assert_healthy();
    assert_eq!(trained.values("g.b")[2..4], [0.0, 0.0]);

    // The intercept is the median of the groups' means, from which each is shrunk by a half.
    let model = "param base = 0 # → 4; param G.b = 0 # → -3.5 -2.5 0 4.5 11.5
                 minimize (base + G.b - R.y)^2 / 2; penalize 2 * abs(G.b)";
    let trial = of_range(20, 5, &format!("g * g + {NOISE} as y"), model);
    assert_eq!(trial.holds().assert_healthy().values("g.b")[2], 0.0);
}

#[test]
fn quantiles_of_any_size_lie_on_their_observations() {
    for start in ["0", "avg(R.y)"] {
        let model = format!("param G.q = {start} # → 9 9000 9000000; minimize pinball(0.9, G.q, R.y)");
        of_range(33, 3, "t * power(1000.0, g) as y", &model).holds_within(1e-9).assert_healthy();
    }
}

/// A regression quantile passes through as many observations as it has parameters, so all pairs can be tried.
#[test]
fn a_quantile_regression_is_the_best_line_through_two_points() {
    let mut draw = normals(1);
    let rows = Vec::from_iter(
        (0..70).map(|i| (0, i, 100.0 + 30.0 * draw(), 1e4 * draw())).map(|(g, t, x, e)| (g, t, x, 2500.0 * x + e)),
    );
    let loss =
        |(a, b): (f64, f64)| rows.iter().map(|row| row.3 - a - b * row.2).map(|d| (0.9 * d).max(-0.1 * d)).sum::<f64>();
    let lines =
        rows.iter().flat_map(|p| rows.iter().filter(move |q| q.2 > p.2).map(move |q| (p, (q.3 - p.3) / (q.2 - p.2))));
    let best = lines.map(|(p, b)| (p.3 - b * p.2, b)).min_by(|a, b| loss(*a).total_cmp(&loss(*b))).unwrap();
    let model =
        format!("param a = 0 # → {}; param b = 0 # → {}; minimize pinball(0.9, a + b * R.x, R.y)", best.0, best.1);
    let trained = of_rows(&rows, &model).holds_within(1e-8).assert_healthy();
    assert!((trained.number("/objective") / loss(best) - 1.0).abs() < 1e-10);
}

#[test]
fn kinks_that_the_optimum_is_clear_of_change_nothing() {
    let model = "param G.mean = 1 # → 5 15; minimize -loglik.poisson(max(G.mean, 0.001), R.y)";
    of_range(8, 2, &format!("5 + 10 * g + {NOISE} as y"), model).holds_within(1e-8).assert_healthy();
    let huber = "param m = 0 # → 0.25; r = R.y - m; minimize if abs(r) < 1 then r^2 / 2 else abs(r) - 0.5";
    of_range(5, 1, "case when t = 4 then 1000 else 0 end as y", huber).holds().assert_healthy();
}
