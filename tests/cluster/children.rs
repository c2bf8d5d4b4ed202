//! Facts that lack the observed table's key are divided with the rest.

use std::fs;

use super::site::{FINGERPRINT, Site};
use crate::support::Run;

const ORDERS: u64 = 6000;
const LINES: u64 = 20_000;
const OPTIONS: u64 = 30_000;
const FEES: u64 = 9000;

/// Each table has only the key of the one above it, and none is in that order.
const JOB: &str = r#"
model = "model.adsl"

[tables]
Orders = { sql = "select value as order_id, value % 5 as tip from range(6000)", key = ["order_id"] }
Lines = { sql = "select 'L' || value as line, value * 7 % 6000 as order_id from range(20000)", key = ["line"] }
Options = { sql = "select value as option_id, 'L' || (value * 13 % 20000) as line, value % 4 as cost from range(30000)", key = ["option_id"] }
Fees = { sql = "select value * 3 as option_id, value % 3 as fee from range(9000)" }
"#;

const MODEL: &str = "
observe Orders
param rate = 0
output Orders.costs = sum(Options.cost)
output Orders.fees = sum(Fees.fee)
minimize (rate * (sum(Options.cost) + sum(Fees.fee)) - Orders.tip)^2
";

fn site() -> Site {
    Site::of(JOB, MODEL, &FINGERPRINT)
}

#[test]
fn each_row_follows_its_parent_to_one_worker() {
    let site = site();
    let order_of = |option: u64| (option * 13 % LINES * 7 % ORDERS) as usize;
    let mut sums = vec![[0; 2]; ORDERS as usize];
    (0..OPTIONS).for_each(|option| sums[order_of(option)][0] += option % 4);
    (0..FEES).for_each(|fee| sums[order_of(fee * 3)][1] += fee % 3);
    let outputs =
        || fs::read(&site.files(&format!("runs/{}/outputs", site.manifest()["run"].as_str().unwrap()))[0]).unwrap();

    let (fingerprint, embedded) = (site.undisturbed(), outputs());
    let mut query = crate::support::coordinator();
    let query = query.args(["query", "--format", "csv", "--config"]).arg(site.path("job.toml"));
    let found = query.arg("select costs::int, fees::int from outputs.orders order by order_id").run().succeeds();
    assert!(found.lines().skip(1).eq(sums.iter().map(|[costs, fees]| format!("{costs},{fees}"))), "{found}");

    site.embedded().args(["--memory", "0B"]).run().says(&["table Fees does not fit"]);
    assert!(outputs() == embedded, "from disk");
    let _workers = site.workers(3);
    site.coordinator(3).run().succeeds();
    assert!(site.manifest()["fingerprint"] == fingerprint && outputs() == embedded);
    let workers = site.manifest()["workers"].as_array().unwrap().clone();
    let (held, all) = (workers.iter().map(|it| it["rows_held"].as_u64().unwrap()), ORDERS + LINES + OPTIONS + FEES);
    assert!(held.clone().sum::<u64>() == all && held.max().unwrap() < all / 2, "{workers:?}");
}

#[test]
fn their_flaws_are_shown_as_on_one_machine() {
    for (from, to, phrase) in [
        ("from range(20000)", "from range(19998)", "table Options: (line) has no match in Lines for "),
        ("value * 3 as", "value * 3 + 3009 as", "has no match in Options for 3 rows (option_id = 30000; "),
        ("value as option_id", "value % 29998 as option_id", "2 duplicate keys (option_id = 0; option_id = 1)"),
        ("'L' || (value * 13 % 20000)", "nullif('L' || (value % 20000), 'L19999')", "for 1 row (line = null)"),
    ] {
        let site = site();
        site.edit("job.toml", from, to);
        let _workers = site.workers(3);
        site.assert_fails_alike(phrase);
    }
}

#[test]
fn a_table_with_its_grandparents_key_too_is_not_divided_and_the_coordinator_says_so() {
    let site = site();
    site.edit("job.toml", "value % 4 as cost", "value % 4 as cost, value * 13 % 20000 * 7 % 6000 as order_id");
    let (fingerprint, _workers) = (site.undisturbed(), site.workers(2));
    site.coordinator(2).run().says(&["table Options cannot be divided", "keep only the nearest"]);
    assert_eq!(site.manifest()["fingerprint"], fingerprint);
}
