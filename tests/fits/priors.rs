//! `prior`, against closed forms and simulations.

use super::{normals, of_range, of_rows};
use crate::support::Trial;

const ONE_WAY: &str = "param mean = 0; param G.u = 0; param sd = 1 in [0 ..]; param sd_g = 1 in [0 ..]
                       prior G.u ~ normal(mean, sd_g); minimize -loglik.normal(G.u, sd, R.y)";

#[test]
fn with_constant_arguments_it_is_a_penalty() {
    let fit = |prior: &str| of_range(12, 3, "i as y", &format!("param G.u = 0; minimize (G.u - R.y)^2; {prior}")).fit();
    let [prior, penalty] = ["prior G.u ~ normal(G.g, 2)", "penalize -loglik.normal(G.g, 2, G.u)"].map(fit);
    assert_eq!(prior.manifest["fingerprint"], penalty.manifest["fingerprint"]);
}

/// With equal groups, the maximum of the marginal likelihood has a closed form.
#[test]
fn scales_are_those_of_the_analysis_of_variance_from_any_start() {
    let (groups, each, mut draw) = (12, 5, normals(2));
    let effects = Vec::from_iter((0..groups).map(|_| 100.0 + 3.0 * draw()));
    let rows = Vec::from_iter((0..groups * each).map(|i| (i / each, i % each, 0.0, effects[i / each] + 2.0 * draw())));
    let means = Vec::from_iter(rows.chunks(each).map(|rows| rows.iter().map(|row| row.3).sum::<f64>() / each as f64));
    let mean = means.iter().sum::<f64>() / groups as f64;
    let within = rows.iter().map(|row| (row.3 - means[row.0]).powi(2)).sum::<f64>() / (groups * (each - 1)) as f64;
    let between = means.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / groups as f64;
    for start in ["1", "0.01", "50"] {
        let trial = of_rows(&rows, &ONE_WAY.replace("sd_g = 1", &format!("sd_g = {start}"))).set("infer.errors=model");
        let trained = trial.fit().assert_healthy();
        trained.is_near("sd", within.sqrt(), 1e-3);
        trained.is_near("sd_g", (between - within / each as f64).sqrt(), 1e-3);
        trained.is_near("mean_se", (between / groups as f64).sqrt(), 1e-3);
        trained.is_near("sd_se", (within / (2 * groups * (each - 1)) as f64).sqrt(), 1e-2);
    }
}

#[test]
fn a_scale_that_the_data_do_not_show_ends_on_its_bound() {
    of_range(40, 4, "sin(t::double) as y", ONE_WAY).fit().warns(&["the learned scale `sd_g` ends on its bound"]);
}

/// Laplace's approximation for one effect in each group can be written out, and searched on a grid.
#[test]
fn a_logistic_scale_minimises_laplaces_approximation() {
    let mut draw = normals(3);
    let wins = Vec::from_iter((0..60).map(|_| (2.0 + 1.5 * draw()).round().clamp(0.0, 4.0)));
    let rows = Vec::from_iter((0..240).map(|i| (i / 4, i % 4, 0.0, f64::from(((i % 4) as f64) < wins[i / 4]))));
    let marginal = |sd: f64| -> f64 {
        let of_group = |&wins: &f64| {
            let chance = |u: f64| 1.0 / (1.0 + (-u).exp());
            let curvature = |u: f64| 4.0 * chance(u) * (1.0 - chance(u)) + sd.powi(-2);
            let u = (0..50).fold(0.0, |u, _| u - (4.0 * chance(u) - wins + u / sd / sd) / curvature(u));
            4.0 * u.exp().ln_1p() - wins * u + (u / sd).powi(2) / 2.0 + sd.ln() + curvature(u).ln() / 2.0
        };
        wins.iter().map(of_group).sum()
    };
    let best =
        (500..3000).map(|step| f64::from(step) / 1000.0).min_by(|a, b| marginal(*a).total_cmp(&marginal(*b))).unwrap();
    let model =
        "param G.u = 0; param log_sd = 0; prior G.u ~ normal(0, exp(log_sd)); minimize -loglik.bernoulli(G.u, R.y)";
    assert!((of_rows(&rows, model).fit().assert_healthy().values("log_sd")[0].exp() - best).abs() < 1e-3, "{best}");
}

#[test]
fn crossed_effects_give_their_scales_back_and_intervals_that_cover() {
    let mut draw = normals(4);
    let (of_g, of_t) = (Vec::from_iter((0..3000).map(|_| 0.5 * draw())), Vec::from_iter((0..401).map(|_| draw())));
    let row = |i: usize| (i / 6, i * i % 1009 % 401, 0.0, 0.0);
    let rows = Vec::from_iter((0..18_000).map(row).map(|(g, t, x, _)| (g, t, x, 7.0 + of_g[g] + of_t[t] + draw())));
    let model = "param mean = 0; param G.u = 0; param T.v = 0; param sd = 1 in [0 ..]; param sd_g = 1 in [0 ..]; param sd_t = 2 in [0 ..]
                 prior G.u ~ normal(0, sd_g); prior T.v ~ normal(0, sd_t); minimize -loglik.normal(mean + G.u + T.v, sd, R.y)";
    let trial = of_rows(&rows, model).set("infer.errors=model");
    let trained = trial.fit().assert_healthy();
    for (name, truth) in [("sd", 1.0), ("sd_g", 0.5), ("sd_t", 1.0), ("mean", 7.0)] {
        assert!((trained.values(name)[0] - truth).abs() < 3.0 * trained.values(&format!("{name}_se"))[0], "{name}");
    }
    super::errors::assert_coverage(&trained, "g.u", &of_g);
    assert!(trained.number("/infer/estimated/G.u") < 0.02);
}

#[test]
fn the_football_example_ranks_teams_and_scores_its_chances() {
    let trial = Trial::copy_of("configs/football");
    let trained = trial.fit().assert_healthy();
    assert!(trained.number("/metrics/auc") > 0.8 && trained.number("/metrics/log_loss") < 0.5, "{}", trained.log);
    assert!((0.01..0.05).contains(&trained.values("home_advantage_se")[0]));
}

#[test]
fn a_prior_that_makes_no_sense_is_refused() {
    for (line, phrase) in [
        ("prior «R.y» ~ normal(0, 1)", "is no parameter"),
        ("G.twice = 2 * G.u; prior «G.twice» ~ normal(0, 1)", "is no parameter"),
        ("prior G.u ~ normal(0, «free»)", "can be negative"),
        ("prior G.u ~ normal(0, «sd - 1»)", "can be negative"),
        ("prior G.u ~ normal(0, «-1»)", "above zero"),
        ("prior G.u ~ normal(«R.y», 1)", "varies by the rows of R"),
        ("prior G.u ~ normal(«G.u / 2», 1)", "itself"),
        ("prior G.u ~ «laplace(0, 1)»", "normal(mean, sd)"),
        ("prior G.u ~ normal(0, 1); prior «G.u» ~ normal(0, 2)", "already"),
        ("prior G.u ~ normal(0, sd); minimize «round(G.u)»", "draws or rounds"),
    ] {
        let model = format!("param G.u = 0; param free = 1; param sd = 1 in [0 ..]; minimize (G.u - R.y)^2; {line}");
        of_range(6, 2, "i as y", &model).is_refused(&[phrase]);
    }
    of_range(6, 2, "i as y", ONE_WAY).set("train.finish=0").is_refused(&["`train.finish` cannot be 0"]);
}

/// Each coefficient has one observation of variance 1, so their marginal variance is that and the prior's.
#[test]
fn bare_parameters_may_share_a_learned_scale() {
    let model = "param a = 0; param b = 0; param sd = 1 in [0 ..] # → 3.39116
                 prior a ~ normal(0, sd); prior b ~ normal(0, sd); minimize -loglik.normal(if R.i then a else b, 1, R.y)";
    of_range(2, 1, "3 + i as y", model).holds_within(1e-3).assert_healthy();
}
