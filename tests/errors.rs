//! Bad models and bad data are refused with exit code 2, a message that names the cause and the fix, and no run.

use crate::support::Trial;

/// Each case is some lines of a model of `tests/shop`, and phrases of its error.
fn refuses(cases: &[(&str, &[&str])]) {
    for (lines, phrases) in cases {
        Trial::shop(&format!("observe Items; param p = 1; {lines}; minimize p^2")).is_refused(phrases);
    }
}

#[test]
fn syntax_errors_point_at_the_text() {
    refuses(&[
        ("«minimise» p", &["model.adsl:3:1", "did you mean `minimize`?"]),
        ("x = p *«*» 2", &["write `a^b`"]),
        ("x = 1 < p «<» 2", &["comparisons do not chain"]),
        ("x = «(»p + 1", &["never closed"]),
        ("x = if p «=» 1 then 2 else 3", &["write `==`"]),
        ("x = if p > 1 then 2; «else» 3", &["to continue a statement"]),
        ("x = Items.store == «'»s1'", &["unexpected `'`", "double quotes"]),
        ("param q = 1 in [0«,» 1]", &["[0 .. 1]"]),
        ("x = «1e999»", &["too large"]),
        (&format!("x = {}1{}", "(".repeat(5000), ")".repeat(5000)), &["nested more than"]),
    ]);
}

#[test]
fn an_unknown_name_gets_a_suggestion() {
    refuses(&[
        ("x = «Itms».price", &["no table `Itms`", "did you mean `Items`?"]),
        ("x = «Items.prcie»", &["did you mean `price`?"]),
        ("x = «price»", &["did you mean `Items.price`?"]),
        ("x = «Items.size»", &["did you mean `Store.size`?"]),
        ("x = «loglik.poison»(p, 1)", &["did you mean `loglik.poisson`?"]),
        ("x = «mean»(Orders.quantity)", &["write `avg(x)`"]),
        ("x = Items.organic == «true»", &["write 1 for true"]),
        ("x = «y»; y = 1", &["define it before it is used"]),
        ("scan Week {; step = Week.week; }; x = «step»", &["only inside its scan"]),
    ]);
}

#[test]
fn definitions_are_checked() {
    refuses(&[
        ("x = 1; «X» = 2", &["already defined"]),
        ("«Items.price» = 2", &["already a column"]),
        ("param «run» = 2", &["cannot be named `run`"]),
        ("x = «exp(1, 2)»", &["takes 1 argument, not 2"]),
        ("def f(x) = «f(x)»; y = f(1)", &["calls itself"]),
        ("param q = 1 in [«2» .. 0]", &["above its upper bound"]),
        ("param q = 1 in [«p» ..]", &["plain number"]),
        ("param Store.q = «Items.price»", &["one start value for each row of Store", "avg("]),
        ("observe «Store»", &["only one table"]),
        ("x = «Items.store» + 1", &["this is text", "only be compared"]),
        ("x = Items.launch > «\"2024-01-01\"»", &["write `date(\"2024-01-01\")`"]),
        ("x = date(«\"2025-02-30\"»)", &["not a date"]),
        ("minimize «quantile.poisson(p, 0.5)»", &["can only be an output", "pinball"]),
    ]);
    Trial::shop("param p = 1; minimize p").is_refused(&["`observe Table`"]);
    Trial::shop("observe Items; param p = 1").is_refused(&["no loss"]);
}

#[test]
fn values_stay_on_their_tables() {
    refuses(&[
        ("x = «Orders.quantity»", &["each row of Orders", "sum(…)"]),
        ("Store.x = «Items.price»", &["assigned to Store", "`sql`"]),
        ("x = «Customer.age»", &["if Items refers to Customer", "`references`"]),
        ("x = «sum(Items.price)»", &["single value", "`sql`"]),
        ("x = «sum(Orders.quantity by Store)»", &["by Store", "`sql`"]),
        ("x = sum(«Orders.quantity * Week.week»)", &["no table has both", "`cross`"]),
        ("minimize «p * Customer.age»", &["every row of Customer", "`references`"]),
        ("Week.x = Week.week * Items.price; output «Week.y» = Week.x", &["differs by observation"]),
        ("scan «Store» {; keep x = 0; }", &["only one row of Store"]),
        ("scan Week {; keep x = 0; x = «sum(x * Week.week)»; }", &["cannot read the scan's state"]),
        ("param Store.q = 1; penalize Store.q^2 + «p^2»", &["terms of different tables"]),
        ("k = 2; penalize «k» * p^2", &["a penalty cannot read `k`"]),
    ]);
}

#[test]
fn a_holdout_cannot_leak() {
    refuses(&[
        ("target Sales.units; predict Sales.f = «avg(Sales.units)»", &["a prediction must be known", "`a ?? b`"]),
        ("predict Sales.f = «Sales.units»; target Sales.units", &["a prediction must be known"]),
        ("target Sales.units; scan Week {; keep x = 0; x = «Sales.units»; }", &["state must be known"]),
        ("target Sales.units where «Week.week > p»", &["can read only data"]),
        ("target Sales.units where Week.week > 99", &["no row of Items has a known target"]),
    ]);
    let held_out = |model, condition| Trial::shop(model).set(&format!("evaluate.holdout={condition}"));
    let model = "observe Items; target Sales.units; param p = 1; predict Sales.f = p; minimize (p - Sales.units)^2";
    held_out(model, "Week.wek > 2").is_refused(&["evaluate.holdout", "did you mean `week`?"]);
    held_out(model, "Week.week > 99").is_refused(&["no known target"]);
    held_out("observe Items; target Sales.units; minimize 0", "Week.week > 2").is_refused(&["no `predict`"]);
}

#[test]
fn data_outside_a_domain_are_named() {
    refuses(&[
        (
            "minimize -loglik.poisson(p, «Orders.quantity - 3»)",
            &["this value of Orders.quantity", "cannot be negative", "table Orders for 2 rows (order = 1; order = 2)"],
        ),
        ("minimize -loglik.bernoulli(p, «Store.size»)", &["Store.size must be between 0 and 1", "2 rows (store = s1;"]),
        ("minimize -loglik.normal(p, «Items.price - 2», 1)", &["above zero", "1 row (item = a)"]),
        ("minimize -loglik.poisson(«Items.price - 3», p)", &["at least zero", "1 row (item = a)"]),
        ("minimize -loglik.negbin(p, «Items.price - 1», 1)", &["above 1", "1 row (item = a)"]),
        ("minimize -loglik.negbin(p, «0.5», 1)", &["`dispersion` must be above 1"]),
        ("minimize pinball(«90», p, 1)", &["between 0 and 1"]),
    ]);
    let guarded = "observe Items; param p = 1 # → 2; k = Items.price - 4; minimize if k > 0 then -loglik.poisson(p, 2 * k) else 0";
    Trial::shop(guarded).holds_within(1e-4);
}

#[test]
fn what_stops_being_finite_is_traced_to_its_line() {
    refuses(&[
        ("minimize p * «log(Items.price - 2)»", &["the loss is not finite", "item = a of Items", "model.adsl:3"]),
        ("minimize «(p - 1)^0.5»", &["the gradient of `p` is not finite"]),
        ("param «Store.q» = log(Store.size - 10)", &["start value", "1 row (store = s1)"]),
        ("output «x» = 1 / (Items.price - 4)", &["the output `x`", "1 row (item = b)"]),
    ]);
    let diverging = Trial::shop("observe Items; param p = 1; minimize (p * Items.price - 1)^2");
    diverging.train_with("optimizer=sgd rate=100 epochs=500").is_refused(&["not finite", "lower `rate`"]);
}

#[test]
fn bad_rows_are_counted_and_shown() {
    let tables = "A = { path = 'a.csv', key = ['a'] }\nB = { path = 'b.csv', key = ['b'] }";
    let cases: [(&str, &str, &[&str]); 8] = [
        ("a,x 1,1 1,2 2,3", "b,a 1,1", &["table A", "key (a)", "it has 1 duplicate key (a = 1)"]),
        ("a,x 1,1", "b,a 1,1 2,5 3,6", &["table B", "(a) has no match in A for 2 rows (a = 5; a = 6)"]),
        ("a,x 1,1", "b,a 1,1 2,", &["table B", "no match in A for 1 row (a = null)"]),
        ("a,x 7,1", "b,a 1,007", &["no match in A for 1 row (a = 007)"]),
        ("a,x 1,1 ,2", "b,a 1,1", &["table A", "the key (a) is null in 1 row"]),
        ("a,x 1,1 2,", "b,a 1,1", &["table A", "`x` is null in 1 row (a = 2)", "fill"]),
        ("a,x 1,0.5 2,NaN 3,inf", "b,a 1,1", &["table A", "`x` is NaN or infinite in 2 rows (a = 2; a = 3)"]),
        ("a,x", "b,a 1,1", &["table A has no rows"]),
    ];
    for (a, b, phrases) in cases {
        Trial::new(tables, "observe B; param p = 0; minimize (p - A.x)^2")
            .csv(&[("a", a), ("b", b)])
            .is_refused(phrases);
    }
    let sales = |rows| Trial::shop("observe Items; minimize Sales.units").csv(&[("sales", rows)]);
    sales("item,week,units a,1,1").is_refused(&["table Sales", "`units` is null or absent in 11 rows"]);
    sales("item,week,units a,1,1 a,1,2").is_refused(&["table Sales", "1 duplicate key (item = a, week = 1)"]);
    sales("item,week,units a,4,1").is_refused(&["table Sales", "no match in Week for 1 row (week = 4)"]);
    let keyless = Trial::new("A = { path = 'a.csv' }", "observe A; param «A.p» = 0; minimize A.p^2");
    keyless.csv(&[("a", "run 1")]).is_refused(&["column `run`"]);
}

#[test]
fn a_relation_with_two_readings_is_refused() {
    let tables = "A = { path = 'a.csv', key = ['id'] }\nB = { path = 'b.csv', key = ['id'] }";
    let both_id = Trial::new(tables, "observe B; minimize A.x").csv(&[("a", "id,x 1,10"), ("b", "id,a 1,1")]);
    both_id.is_refused(&["two ways", "both keyed by (id)", "references"]);

    // A sale's shop and its customer are in different regions.
    let tables = "Region = { path = 'regions.csv', key = ['region'] }
                  Shop = { path = 'shops.csv', key = ['shop'] }
                  Customer = { path = 'customers.csv', key = ['customer'] }
                  Sales = { path = 'sales.csv', key = ['sale'] }";
    let two_paths = |model, sales| {
        let (shops, customers) = ("shop,region,size 1,1,5", "customer,region 1,1 2,2");
        let rows = [("regions", "region,tax 1,10 2,20"), ("shops", shops), ("customers", customers), ("sales", sales)];
        Trial::new(tables, model).csv(&rows)
    };
    let phrases = ["table Sales", "relation to Region could be read in two ways", "1 row (sale = 2)"];
    let model = "observe Sales; output tax = Region.tax # → 10 20; minimize 0";
    two_paths(model, "sale,shop,customer 1,1,1 2,1,2").is_refused(&phrases);
    two_paths("observe Sales; minimize Region.tax * Shop.size", "sale,shop,region 1,1,1 2,1,2").is_refused(&phrases);
    two_paths(model, "sale,shop,customer 1,1,1 2,1,2").set("tables.Customer.references.Region=['region']").holds();
}
