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
    let found = query(&site, "select costs::int, fees::int from outputs.orders order by order_id");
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

/// Options have the key of their order too, as `order` computes it.
fn with_grandparents_key(order: &str) -> Site {
    let site = site();
    site.edit("job.toml", "value % 4 as cost", &format!("value % 4 as cost, {order} as order_id"));
    site
}

fn assert_divided(site: &Site) {
    let fingerprint = site.undisturbed();
    let held = || {
        Vec::from_iter(
            site.manifest()["workers"].as_array().unwrap().iter().map(|it| it["rows_held"].as_u64().unwrap()),
        )
    };
    let (all, _workers) = (held()[0], site.workers(3));
    site.coordinator(3).run().succeeds();
    assert_eq!(site.manifest()["fingerprint"], fingerprint);
    assert!(held().into_iter().all(|rows| rows < all / 2), "{:?} of {all}", held());
}

fn query(site: &Site, sql: &str) -> String {
    let mut query = crate::support::coordinator();
    query.args(["query", "--format", "csv", "--config"]).arg(site.path("job.toml")).arg(sql).run().succeeds()
}

#[test]
fn a_table_may_have_its_grandparents_key_too() {
    let (plain, both) = (site(), with_grandparents_key("value * 13 % 20000 * 7 % 6000"));
    plain.undisturbed();
    assert_divided(&both);
    let sql = "select * from outputs.orders order by order_id";
    assert_eq!(query(&both, sql), query(&plain, sql));
}

#[test]
fn a_parent_that_is_missing_is_told_from_one_of_another_order() {
    let missing = with_grandparents_key("value * 13 % 20000 * 7 % 6000");
    missing.edit("job.toml", "from range(20000)", "from range(19998)");
    let astray = with_grandparents_key("case when value < 7 then 5999 - value else value * 13 % 20000 * 7 % 6000 end");
    for (site, phrase) in
        [(missing, "(line) has no match in Lines for "), (astray, "could be read in two ways, which disagree")]
    {
        let _workers = site.workers(3);
        site.assert_fails_alike(phrase);
    }
}

/// Each line has a cell for each of three days, of which the source has some. A cell names a rate, or has rate 0.
fn with_cross_of_lines(fill: &str) -> Site {
    let site = site();
    let tables = format!(
        r#"Day = {{ sql = "select value as day from range(3)", key = ["day"] }}
Rate = {{ sql = "select value as rate_id, value + 1 as factor from range(4)", key = ["rate_id"] }}
Cell = {{ cross = ["Lines", "Day"], key = ["line", "day"], fill = {{ hours = 1{fill} }}, sql = "select 'L' || value as line, value % 3 as day, value % 4 as rate_id, 2 as hours from range(20000)" }}
Fees ="#
    );
    site.edit("job.toml", "Fees =", &tables);
    site.edit("model.adsl", "minimize", "output Orders.work = sum(Cell.hours * Rate.factor)\nminimize");
    site
}

#[test]
fn a_cross_follows_its_lower_side_and_may_refer_to_a_dimension() {
    let site = with_cross_of_lines(", rate_id = 0");
    assert_divided(&site);
    let mut work = vec![0; ORDERS as usize];
    (0..LINES).for_each(|line| work[(line * 7 % ORDERS) as usize] += 2 * (line % 4 + 1) + 2);
    let found = query(&site, "select work::int from outputs.orders order by order_id");
    assert!(found.lines().skip(1).eq(work.iter().map(u64::to_string)), "{found}");

    let unfilled = with_cross_of_lines("");
    let _workers = unfilled.workers(3);
    unfilled.assert_fails_alike("table Cell: (rate_id) has no match in Rate for 40000 rows (rate_id = null)");
}
