//! `check` and `explain`.

use crate::support::{Run, Trial};

const MODEL: &str = "
    observe Items
    target Sales.units
    param Store.level = 1
    param Season.lift = 0
    param Customer.pull = 0
    predict Sales.mean = Store.level * exp(Season.lift + log(Week.week) + sum(Customer.pull * Orders.quantity))
    minimize (Sales.mean - Sales.units)^2";

#[test]
fn check_reads_the_rows_and_writes_nothing() {
    let trial = Trial::shop(MODEL);
    assert_eq!(
        trial.command(&["check"]).run().succeeds(),
        "ok: 2 observations to train on, 10 parameter values to fit\n"
    );
    assert!(!trial.path("store").exists());
    let stray = trial.csv(&[("customers", "customer u1")]);
    stray.command(&["check"]).run().fails(2, &["no match in Customer for 2 rows"]);
}

#[test]
fn explain_gives_the_class_of_each_table_in_use() {
    let printed = Trial::shop(MODEL).command(&["explain"]).run().succeeds();
    let classes: Vec<String> = (printed.lines().skip(2).take_while(|line| !line.is_empty()))
        .map(|line| Vec::from_iter(line.split_whitespace().take(3)).join(" "))
        .collect();
    assert_eq!(
        classes.join(", "),
        "Items observation 3, Family upstream 2, Store upstream 3, Season upstream-cross 4, \
         Sales observation-cross 12, Orders downstream 4, Customer lookup 3, Phase full 2, Week full 4"
    );
    assert!(printed.contains("2 training observations in 1 shard"), "{printed}");
}

#[test]
fn explain_prints_the_adsl_programs_with_data_terms_staged() {
    let printed = Trial::shop(MODEL).command(&["explain", "--adsl"]).run().succeeds();
    let (staging, rest) = printed.split_once("# Loss").unwrap();
    let (loss, adjoint) = rest.split_once("# Adjoint").unwrap();
    assert!(staging.contains("log") && !staging.contains("exp"), "{staging}");
    assert!(loss.contains("exp") && adjoint.contains("Customer.pull"), "{rest}");
}
