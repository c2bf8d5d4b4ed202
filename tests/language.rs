//! What each construct of the model language computes, on the tables in `tests/shop`.
//!
//! Items a, b and c cost 2, 4 and 5. In weeks 1, 2, 3 and 10, a sold 1 2 3 6, b sold 4 ? 0 ?, and c has no record.
//! Values of special functions are SciPy's.

use crate::support::{Run, Trained, Trial};

#[track_caller]
fn computes(lines: &str) -> Trained {
    Trial::shop(&format!("observe Items; {lines}; minimize 0")).train_with("epochs=0").holds()
}

#[test]
fn operators_bind_in_order() {
    computes(
        "output a = -2^2 + 2^3^2 + 2^-1                      # → 508.5 508.5 508.5
         output b = 1 - 2 - 3 + 12 / 2 / 3                   # → -2 -2 -2
         output c = not Items.price == 2 and 0 or Items.price > 4   # → 0 0 1
         output d = if Items.price > 2 then 1 else 2 + 3     # → 5 1 1
         output e = (-Items.price)^3                         # → -8 -64 -125
         output f = (Items.price <= 4) + (Items.price != 4) * 10 + (Items.price >= 5) * 100   # → 11 1 110
         output g = Items.price and 7                        # → 1 1 1
         output h = 1_000 * 1.5e-3 + .5                      # → 2 2 2",
    );
}

#[test]
fn a_statement_goes_on_after_an_operator_or_inside_brackets() {
    computes(
        "a = 1 +    # a comment
           Items.price
         b = max(a,
           4
         )
         output c = b   # → 4 5 6",
    );
}

#[test]
fn keywords_are_names_elsewhere_and_letter_case_does_not_count() {
    computes(
        "param rate = 1 rate 0.1   # → 1
         param in = 2 in [0 ..]; keep = 3; scan = 4; by = 5; target = 6
         output output = rate + in + keep + scan + by + TARGET   # → 21 21 21
         output Cost = ITEMS.`unit cost`   # → 1 1.5 3",
    );
}

#[test]
fn functions_have_their_values() {
    computes(
        "x = Items.price
         output a = exp(x)          # → 7.389056 54.59815 148.4132
         output b = log(x)          # → 0.6931472 1.386294 1.609438
         output c = log1p(x)        # → 1.098612 1.609438 1.791759
         output d = expm1(x)        # → 6.389056 53.59815 147.4132
         output e = sqrt(x)         # → 1.414214 2 2.236068
         output f = sin(x)          # → 0.9092974 -0.7568025 -0.9589243
         output g = cos(x)          # → -0.4161468 -0.6536436 0.2836622
         output h = tanh(x)         # → 0.9640276 0.9993293 0.9999092
         output i = sigmoid(x)      # → 0.8807971 0.9820138 0.9933071
         output j = softplus(x)     # → 2.126928 4.01815 5.006715
         output k = lgamma(x + 0.5) # → 0.2846829 2.453737 3.957814
         output l = relu(x - 3)     # → 0 1 2
         output m = abs(x - 3)      # → 1 1 2
         output n = min(x, 3) + 10 * max(x, 3)   # → 32 43 53
         output o = round(x / 2)    # → 1 2 3
         output p = round(-x / 2)   # → -1 -2 -3
         output q = floor(-x / 2)   # → -1 -2 -3
         output r = ceil(x / 2)     # → 1 2 3
         output s = softplus(400 * x) + sigmoid(-400 * x)   # → 800 1600 2000
         output t = 1e20 * (log1p(1e-20 * x) + expm1(1e-20 * x))   # → 4 8 10",
    );
}

#[test]
fn likelihoods_and_quantiles_have_their_values() {
    computes(
        "x = Items.price
         output a = loglik.normal(1, 2, x)      # → -1.737086 -2.737086 -3.612086
         output b = loglik.poisson(3, x)        # → -1.495923 -1.783605 -2.29443
         output c = loglik.negbin(3, 2.5, x)    # → -1.75562 -2.266446 -2.59495
         output d = loglik.bernoulli(x - 3, Items.organic)   # → -1.313262 -1.313262 -0.126928
         output e = pinball(0.9, 3, x)          # → 0.1 0.9 1.8
         output f = quantile.normal(x, 2, 0.9)  # → 4.563103 6.563103 7.563103
         output g = quantile.poisson(x, 0.9)    # → 4 7 8
         output h = quantile.negbin(x, 3, 0.9)  # → 5 9 10
         output i = quantile.poisson(1e6 * x, 0.9) - 1e6 * x   # → 1812 2563 2866
         output j = quantile.negbin(1000 * x, 50, 0.01)        # → 1338 3033 3910
         output k = quantile.poisson(0 * x, 0.9) + loglik.poisson(0 * x, 0) + loglik.negbin(0 * x, 2, 0)   # → 0 0 0",
    );
}

#[test]
fn a_def_works_on_any_table() {
    computes(
        "def twice(x) = 2 * x
         def total(x, rows) = twice(x) + sum(rows)
         output a = total(Items.price, Orders.quantity)   # → 11 16 10
         output Store.b = twice(Store.size)               # → 20 40 60",
    );
}

#[test]
fn integers_text_and_dates_compare_exactly() {
    computes(
        r#"output a = Items.barcode == 9007199254740993       # → 0 1 0
           output b = Items.barcode < 9007199254740993        # → 1 0 1
           output c = Items.barcode == -9223372036854775808   # → 0 0 1
           output d = Items.barcode - 1 == 9007199254740992   # → 0 1 0
           output e = Items.store == "s1"                     # → 1 1 0
           output f = Store.region != "North"                 # → 1 1 1
           output g = Items.store == Store.store              # → 1 1 1
           output h = Items.launch                            # → 10 19782 20119
           output i = Items.launch >= date("2024-02-29")      # → 0 1 1
           output j = Items.organic                           # → 1 0 1"#,
    );
}

#[test]
fn unknown_spreads_until_something_stands_in() {
    let trained = computes(
        "target Sales.units
         output Sales.a = 0 * Sales.units         # → 0 0 0 0  0 null 0 null  null null null null
         output Sales.b = Sales.units > 1 or 1    # → 1 1 1 1  1 null 1 null  null null null null
         output Sales.c = Sales.units + 1 ?? -1   # → 2 3 4 7  5 -1 1 -1  -1 -1 -1 -1
         output Sales.d = if Week.week == 1 then Sales.units else 7   # → 1 7 7 7  4 7 7 7  null 7 7 7
         output Sales.e = Sales.units ?? avg(Sales.units) ?? 9        # → 1 2 3 6  4 2 0 2  9 9 9 9
         output Sales.f = cumsum(Sales.units)     # → 1 3 6 12  4 4 4 4  0 0 0 0",
    );
    assert_eq!(trained.number("/observations"), 2.0);
}

#[test]
fn a_target_is_unknown_outside_its_where_and_in_the_holdout_but_not_where_filled() {
    let model = "observe Items; target Sales.units where Week.week != 2; minimize 0
                 param Items.level = avg(Sales.units)    # → 2 2 0
                 predict Sales.seen = Sales.units ?? -1  # → 1 -1 3 -1  4 -1 0 -1  0 -1 0 -1";
    let trial = Trial::shop(model).train_with("epochs=0").set("tables.Sales.fill.units=0");
    let trained = trial.set("evaluate.holdout=Week.week >= 10").set("evaluate.refit=false").holds();
    // The errors are −7, −1 and −1.
    assert_eq!(["wape", "bias", "mae"].map(|name| trained.number(&format!("/metrics/{name}"))), [1.5, -1.5, 3.0]);
}

#[test]
fn aggregates_skip_unknown_rows() {
    computes(
        "target Sales.units
         output a = sum(Sales.units)         # → 12 4 0
         output b = count(Sales.units)       # → 4 2 0
         output c = avg(Sales.units)         # → 3 2 null
         output d = min(Sales.units + 1)     # → 2 1 null
         output e = max(-1 - Sales.units)    # → -2 -1 null
         output f = logsumexp(Sales.units)   # → 6.072172 4.01815 null
         output Sales.g = avg(Sales.units by Phase)     # → 2 4 2 4  2 null 2 null  null null null null
         output Sales.h = count(Sales.units by Phase)   # → 2 2 2 2  2 0 2 0  0 0 0 0
         output i = count(max(Sales.units by Phase))    # → 2 1 0",
    );
}

#[test]
fn an_aggregate_of_no_rows_is_zero() {
    computes(
        "output a = sum(Orders.quantity)     # → 7 8 0
         output b = count(Orders.customer)   # → 3 1 0
         output c = avg(Orders.quantity)     # → 2.333333 8 0
         output d = min(Orders.quantity)     # → 1 8 0
         output e = max(-Orders.quantity)    # → -1 -8 0
         output f = logsumexp(1000 * Orders.quantity)     # → 4000 8000 0
         output Orders.g = max(-Lines.amount by Orders)   # → -10 0 -30 -40",
    );
}

#[test]
fn scans_visit_rows_in_key_order() {
    computes(
        "target Sales.units
         scan Week desc {
           keep a = 0
           keep b = 1
           output Sales.before = a   # → 7 20 1 0  13 40 1 0  16 50 1 0
           next = a + Week.week * Items.price
           a = b
           b = next
         }
         output last_a = a           # → 24 48 60
         output last_b = b           # → 9 17 21
         scan Sales {
           keep seen = 0
           seen = Sales.units ?? seen
           Sales.carried = seen
         }
         scan Week desc {
           keep rest = seen
           rest = rest + Sales.carried
           output Sales.rest = rest  # → 18 17 15 12  8 4 0 0  0 0 0 0
         }",
    );
}

#[test]
fn scans_and_running_sums_go_over_downstream_rows() {
    computes(
        "scan Orders desc {
           keep a = Items.price
           a = 2 * a + Orders.quantity + Customer.age + sum(Lines.amount by Orders)
           output Orders.after = a   # → 437 188 68 156
         }
         output last = a             # → 437 156 5
         output Lines.so_far = cumsum(Lines.amount)   # → 10 30 60 40 90",
    );
}

#[test]
fn start_values_aggregate_over_all_observations() {
    computes(
        "target Sales.units
         param Items.a = avg(Sales.units)      # → 3 2 2.5
         param Region.b = sum(Sales.units)     # → 16 0
         param c = avg(Sales.units)            # → 2.666667
         param Week.d = max(Sales.units) in [3 .. 5]   # → 4 3 3 5
         param Season.e = avg(Sales.units)     # → 2 4 2 2.666667
         param Customer.f = avg(Orders.quantity)       # → 2.5 5 0
         param Family.g = count(Items.price)   # → 2 1
         param Store.h = Store.size / 10       # → 1 2 3
         param Items.i = Items.a - Store.h     # → 2 1 0.5
         param Items.j = avg((Sales.units - avg(Sales.units))^2)   # → 3.5 4 3.75
         param Items.k = log(sum(Sales.units)) in [-5 ..]          # → 2.484907 1.386294 -5",
    );
}

#[test]
fn fill_covers_empty_cells_and_absent_pairs() {
    let model = r#"observe Items; minimize 0
                   output a = sum(Sales.units)                 # → 12 5 2
                   output b = sum(Reviews.note == "none")      # → 1 0 0"#;
    let trial = Trial::shop(model).set("tables.Sales.fill.units=0.5").set("tables.Reviews.fill.note=none");
    trial.train_with("epochs=0").holds();
}

#[test]
fn fill_covers_nans_and_infinities_for_the_model_and_for_sql() {
    let tables = "A = { path = 'a.csv', key = ['a'], fill = { x = 7 } }";
    let trial = Trial::new(tables, "observe A; minimize 0; output y = A.x  # → 1.5 7 7 7 7");
    let trial = trial.csv(&[("a", "a,x 1,1.5 2, 3,NaN 4,inf 5,-inf")]).train_with("epochs=0");
    trial.holds();
    let total = trial.command(&["query", "--format", "csv", "select sum(x) as total from A"]).run().succeeds();
    assert_eq!(total, "total\n29.5\n");
}
