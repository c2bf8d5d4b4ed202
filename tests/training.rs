//! Gradients, steps, merges and the defaults, against results worked out by hand.

use crate::support::{Trained, Trial};

/// One step on all observations, which moves a parameter by minus its mean gradient.
pub const ONE_STEP: &str = "epochs=1 batch=100 optimizer=sgd rate=1 schedule=constant";

#[track_caller]
fn trains(settings: &str, lines: &str) -> Trained {
    Trial::shop(&format!("observe Items; {lines}")).train_with(ONE_STEP).train_with(settings).holds_within(1e-5)
}

#[test]
fn slopes_at_kinks_are_as_stated() {
    for precision in ["precision=f32", "precision=f64"] {
        trains(
            precision,
            "param a = 0     # → 0
             param b = 1     # → -1
             param c = 1     # → -2
             param d = 1.5   # → -1.5
             param e = 2     # → 2
             param f = 2.5   # → 1.796843
             minimize abs(a) + relu(a) + 2 * max(b, c) + 3 * min(c, b)
             minimize round(d) + floor(d) + ceil(d) + (0 * Items.price)^e + lgamma(f)",
        );
    }
}

#[test]
fn unknown_rows_and_branches_not_taken_add_nothing() {
    trains(
        "",
        "target Sales.units
         param a = -1   # → -4
         param b = 1    # → -2.625
         minimize if a > 0 then sqrt(a) else 3 * a
         minimize if Sales.units > 0 then log(b * Sales.units) + b / Sales.units else 0",
    );
}

#[test]
fn gradients_flow_through_aggregates_and_scans() {
    trains(
        "",
        "param Week.a = 1       # → -0.5 0.5 0.5 0.5
         param Week.b = 0       # → -16 -15 -13 -10
         param Week.c = 0       # → -1 -2 -4 -8
         param start = 1        # → -15
         param growth = 2       # → -4
         param Customer.d = 0   # → -8 -2 0
         minimize max(Week.a) + avg(Week.a) + logsumexp(Week.a)
         minimize sum(cumsum(Week.b) * Week.week)
         scan Week desc {
           keep x = start
           x = 2 * x + Week.c
         }
         minimize x
         scan Orders {
           keep y = 1
           y = growth * y + Customer.d
           minimize y
         }",
    );
}

#[test]
fn rates_and_bounds_belong_to_each_parameter() {
    trains(
        "",
        "param a = 1 rate 0                  # → 1
         param b = 1 rate 0.25               # → 0.75
         param c = 1 in [0.5 ..]             # → 0.5
         param d = 5 in [.. 2] rate 0.5      # → 1.5
         minimize a + b + c + d",
    );
}

/// One item at a time: a and b are in store s1, with gradients −2 and −4, and c is in s2, with −5.
#[test]
fn each_optimizer_and_estimator_takes_its_steps() {
    for (settings, expected) in [
        ("optimizer=sgd", "6 5 0"),
        ("optimizer=sgd schedule=linear", "4.666667 1.666667 0"),
        ("optimizer=momentum", "7.8 5 0"),
        ("optimizer=momentum estimator=plain", "13.02 5 0"),
        ("optimizer=adagrad", "1.894427 1 0"),
        ("optimizer=adam", "1.965182 1 0"),
        ("optimizer=sgd batch=2", "3 5 0"),
        ("optimizer=sgd batch=3 estimator=plain", "2 1.666667 0"),
    ] {
        let lines = format!("param Store.p = 0 # → {expected}; minimize -Store.p * Items.price");
        trains(&format!("batch=1 shuffle=false {settings}"), &lines);
    }
}

/// The loss is linear, so a merge weighted by reach gives what one shard would, wherever the items lie.
#[test]
fn shards_merge_values_and_optimizer_state_by_reach() {
    let trained = trains(
        "shards=2 epochs=2 optimizer=momentum",
        "param p = 0         # → 10.63333
         param Store.p = 0   # → 8.7 14.5 0
         minimize -(p + Store.p) * Items.price",
    );
    assert_eq!(trained.number("/settings/shards"), 2.0);
    assert!((trained.number("/loss/1") + (121.0 / 3.0 + 18.0 + 25.0) / 3.0).abs() < 1e-4);
}

#[test]
fn the_finish_finds_the_optimum_within_the_bounds() {
    let trained = trains(
        "epochs=0 finish=100",
        "param Store.p = 0 in [.. 4]   # → 3 4 0
         minimize (Store.p - Items.price)^2",
    );
    assert!((trained.number("/objective") - 3.0).abs() < 1e-6);
    assert_eq!(trained.manifest["converged"], true);
}

#[test]
fn there_is_no_finish_with_given_epochs_or_with_rounding() {
    let rounded = Trial::shop("observe Items; param p = 0; minimize (round(p) - Items.price)^2");
    let counted = Trial::shop("observe Items; param p = 0; minimize (p - Items.price)^2").train_with("epochs=2");
    for trial in [rounded, counted] {
        assert!(trial.run(&mut trial.command(&[])).manifest.get("objective").is_none());
    }
}

#[test]
fn a_parameter_that_is_idle_or_still_moving_gets_a_warning() {
    let trained =
        trains("optimizer=adam rate=0.1 epochs=3", "param idle = 7 # → 7; param far = 0 # → 0.3; minimize -far");
    assert!(trained.log.contains("does not depend on `idle`") && trained.log.contains("`far` was still moving"));
}

/// A model of one table, made of `columns` of the integers `i` below `rows`, with no `[train]` section.
fn by_default(rows: usize, columns: &str, model: &str) -> Trial {
    let tables = format!(
        "R = {{ sql = 'select i, i % 2 as g, {columns} from (select value as i from range({rows}))', key = ['i'] }}
         G = {{ by = 'R', key = ['g'] }}
         Unit = {{ sql = 'select value as u from range(8)', key = ['u'] }}"
    );
    Trial::new(&tables, &format!("observe R; {model}"))
}

#[test]
fn defaults_fit_badly_scaled_columns() {
    let model = "param base = 0      # → -20000000
                 param income = 0    # → 2
                 param trace = 0     # → 400000000
                 param year = 0      # → 10000
                 y = -2e7 + 2 * R.income + 4e8 * R.trace + 1e4 * R.year
                 minimize (base + income * R.income + trace * R.trace + year * R.year - y)^2";
    let columns = "1e5 + 1e3 * (i * i % 97) as income, 1e-5 * (i % 13) as trace, 2015 + i % 10 as year";
    by_default(300, columns, model).holds_within(1e-4);
}

#[test]
fn defaults_fit_a_quantile_far_from_its_start() {
    let model = "param G.q = 0 # → 900 1800; minimize pinball(0.9, G.q, R.y)";
    by_default(220, "100 * (i % 11) * (1 + i % 2) as y", model).holds_within(1e-3);
}

/// The optimum is SciPy's.
#[test]
fn defaults_fit_a_negative_binomial() {
    let model = "param G.mean = 1 in [0.01 ..]         # → 17.15007 66.14993
                 param dispersion = 2 in [1.01 ..]     # → 33.81514
                 minimize -loglik.negbin(G.mean, dispersion, R.y)";
    let trained = by_default(60, "i * i % 23 * (1 + i % 2 * 9) as y", model).holds_within(1e-4);
    assert!((trained.number("/objective") - 264.748_92).abs() < 1e-4);
}

#[test]
fn defaults_fit_a_small_network() {
    let model = "param Unit.w = sin(3 * Unit.u + 1); param Unit.b = cos(5 * Unit.u); param Unit.v = 0
                 minimize (sum(Unit.v * tanh(Unit.w * R.x + Unit.b)) - sin(2 * R.x))^2";
    let trial = by_default(120, "i / 20.0 - 3 as x", model);
    assert!(trial.run(&mut trial.command(&[])).number("/objective") < 120.0 * 1e-4);
}

#[test]
fn the_finish_alone_fits_what_the_epochs_would_overflow() {
    let model = "param a = 0 # → 1; param b = 0 # → 0.002
                 minimize -loglik.poisson(exp(a + b * R.x), exp(1 + R.x / 500))";
    by_default(200, "5 * i as x", model).train_with("epochs=0 finish=2000").holds_within(1e-4);
}

#[test]
fn a_parameter_two_broadcasts_away_trains_with_the_finish_and_with_random_paths() {
    let model = |phases: &str| {
        format!(
            "observe Items
             param Phase.p = 0   {phases}
             param Week.w = 1 in [1 .. 1]
             param Grid.m = 2 in [2 .. 2]
             minimize sum((Week.w + Phase.p + Grid.m)^2)"
        )
    };
    let trial = |phases| Trial::shop(&model(phases)).set("tables.Grid.cross=['Factor', 'Week']");
    trial("# → -3 -3").train_with("epochs=0 finish=20").holds_within(1e-5);
    for paths in ["rad", "spad"] {
        trial("# → -0.1 -0.1").train_with(&format!("epochs=1 batch=100 rate=0.1 paths={paths}")).holds_within(1e-5);
    }
}

#[test]
fn a_short_last_batch_does_not_pull_a_small_fit_its_way() {
    for seed in 0..3 {
        Trial::new("T.sql = 'select value as y from range(17)'", "observe T; param m = 0 # → 8; minimize (m - T.y)^2")
            .train_with(&format!("epochs=1000 seed={seed}"))
            .holds_within(0.03);
    }
}

#[test]
fn an_instruction_set_that_the_cpu_lacks_is_named_in_a_warning() {
    let trial = Trial::shop("observe Items; param level = 0; minimize (level - Items.price)^2");
    let log = |name| trial.run(trial.command(&[]).env("ADSL_SIMD", name)).log;
    assert!(log("sse").contains("ADSL_SIMD is \"sse\"") && !log("scalar").contains("ADSL_SIMD"));
}
